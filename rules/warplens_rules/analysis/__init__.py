"""Chooses launches, keeps their runs, and gives the facts to the rules and the server."""
