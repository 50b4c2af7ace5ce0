"""What `policy` needs from Numba's internals: the code cache, the parallel loop and linking."""
