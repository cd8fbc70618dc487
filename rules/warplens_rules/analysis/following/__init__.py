"""Finds what a function rests on that no call leads to: its instantiations, and the code that sets it up."""
