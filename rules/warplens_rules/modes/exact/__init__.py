"""Runs all blocks of a launch on real data."""
