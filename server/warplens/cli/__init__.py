"""The `warplens` command."""

from warplens.cli.entry import main

__all__ = ["main"]
