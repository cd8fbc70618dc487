"""The host's calls of cuBLAS, CUB, Thrust and cuRAND: what they read and write, and in which stream."""
