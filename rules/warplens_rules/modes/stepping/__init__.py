"""The exact mode, one statement at a time, for the debugger."""
