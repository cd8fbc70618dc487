"""Runs one thread whose position, arguments and loads are terms, and so stands for all of them."""
