"""Methods that shrink the bands of a fixed multiscale transform."""
