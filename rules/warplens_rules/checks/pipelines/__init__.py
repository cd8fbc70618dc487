"""Rules about asynchronous copies, the barriers that report them, and tensor cores."""
