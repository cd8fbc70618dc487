"""Runs launches from the PTX that a compiler made of their kernel. Whoever calls has started the compiler."""
