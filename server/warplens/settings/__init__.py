"""The settings, and what is installed on this machine."""
