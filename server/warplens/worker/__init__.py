"""Child processes, and the only code that sees pycuda, NVRTC or nvcc."""
