"""The line index, the preprocessor and the parsers."""
