"""Whole numbers as polynomials over atoms, tests on them, and their text for z3."""
