"""Methods that code patches sparsely over a dictionary."""
