"""Finds faults in what a run did. It alone knows what happens before what."""
