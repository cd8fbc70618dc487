"""The compiles behind the open documents."""
