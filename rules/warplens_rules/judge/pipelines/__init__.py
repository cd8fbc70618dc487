"""Judges asynchronous copies and products: whether they have landed, and whether they see what was stored."""
