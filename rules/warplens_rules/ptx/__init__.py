"""Reads PTX, inline or compiled, and runs it on lanes."""
