"""Rules about code that is well ordered and in bounds, and still does not do what it was written to do."""
