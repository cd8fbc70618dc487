"""Turns summaries into questions for z3, and its answers into models."""
