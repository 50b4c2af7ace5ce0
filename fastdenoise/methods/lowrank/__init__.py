"""Methods that model a group of similar patches as a matrix of low rank."""
