"""Rules for PyTorch extensions."""
