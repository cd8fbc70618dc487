"""The primitives that compute a number from numbers."""
