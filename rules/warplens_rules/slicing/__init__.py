"""One kernel and what it needs, as source text."""
