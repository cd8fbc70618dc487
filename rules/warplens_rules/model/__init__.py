"""The typed IR, and the only code that sees tree-sitter nodes."""
