"""What the interpreter does at an unknown value, a loop and a load."""
