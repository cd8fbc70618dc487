"""Chooses what a proof has to cover, and says what it rests on."""
