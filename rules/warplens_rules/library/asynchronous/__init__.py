"""Copies that go on while their threads do, and the groups and barriers by which threads wait for them."""
