"""Directives, includes and macros."""
