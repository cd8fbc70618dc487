"""Looks for sizes and data that break a kernel, replays them, and says what each fault is worth."""
