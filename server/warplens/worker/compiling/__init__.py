"""NVRTC, nvcc and pycuda as compilers."""
