"""The instructions of PTX. Each is defined once, for inline assembly in every mode and for compiled code."""
