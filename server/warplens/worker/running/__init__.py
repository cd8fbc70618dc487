"""Runs on the GPU, under the sanitizer and on the CPU."""
