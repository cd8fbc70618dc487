"""Numbers, lanes and memory: what code computes with."""
