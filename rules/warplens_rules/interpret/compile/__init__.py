"""Compiles the tree to closures, once for all instantiations and all modes."""
