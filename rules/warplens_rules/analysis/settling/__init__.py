"""Runs a small launch exactly, where a sampled one leaves open how threads wait for each other."""
