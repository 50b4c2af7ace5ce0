"""Methods that evolve the image, or minimise an energy of its gradient."""
