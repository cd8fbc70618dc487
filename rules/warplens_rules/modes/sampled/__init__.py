"""Runs some blocks of a launch, with loaded data unknown."""
