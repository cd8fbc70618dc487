"""The runtime's and the libraries' functions on the host."""
