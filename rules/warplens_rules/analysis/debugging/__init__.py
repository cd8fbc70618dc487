"""What the debugger and the explanation of a run need from an analysis."""
