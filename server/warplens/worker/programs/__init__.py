"""Runs a whole program with no GPU: its host code natively, and its launches in the simulation."""
