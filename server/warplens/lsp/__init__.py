"""The language server's handlers, and the only code that sees pygls."""
