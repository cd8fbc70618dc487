"""Data formats that both the evaluators and a run on the GPU have to know."""
