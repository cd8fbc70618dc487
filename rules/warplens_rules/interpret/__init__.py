"""The interpreter: runs the tree for any number of lanes. A mode subclasses its machine."""
