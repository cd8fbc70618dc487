"""A project's files and build flags, and their analysis as its settings say."""
