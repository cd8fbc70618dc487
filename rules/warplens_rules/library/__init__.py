"""What the headers that are not read would define: CUDA's built-ins and the libraries' models."""
