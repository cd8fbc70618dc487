"""One file per feature. The server calls `register(server)` in each file that has one."""
