"""Follows host code to its launches, and samples what it can't know."""
