"""The primitives that only device code has."""
