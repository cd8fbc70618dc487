"""What the features that run kernels share."""
