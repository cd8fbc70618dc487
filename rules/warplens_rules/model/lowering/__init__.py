"""From tree-sitter's nodes to the tree."""
