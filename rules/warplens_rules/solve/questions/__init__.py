"""What has to be impossible for a kernel to be free of a fault."""
