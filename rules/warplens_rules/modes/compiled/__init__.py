"""Runs the PTX that a compiler made of a kernel, on the lanes and the judge of the exact mode."""
