"""The functions of the CUDA runtime, as a program on the CPU gets them."""
