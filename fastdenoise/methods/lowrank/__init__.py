"""Methods that take a group of similar patches for a matrix of low rank."""
