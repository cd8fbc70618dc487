"""The debug adapter: the Debug Adapter Protocol over the stepping mode."""
