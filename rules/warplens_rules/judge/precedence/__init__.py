"""What puts one thread's access before another's, beyond the barriers that are counted."""
