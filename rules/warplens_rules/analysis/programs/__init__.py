"""The GPU behind a whole program that runs on the CPU: memory and modules that outlast each launch."""
