"""Tells CUDA from plain C++ in files whose names don't."""

_MARKS = ("__global__", "__device__", "<<<", "cudaLaunch", "cudaMalloc", "cudaMemcpy")


def holds_cuda(text: str) -> bool:
    return any(mark in text for mark in _MARKS)
