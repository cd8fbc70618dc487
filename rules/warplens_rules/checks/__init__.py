"""One file per rule, grouped by family."""
