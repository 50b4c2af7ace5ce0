"""Python sides of the shared engines: they lay out memory and launch kernels."""
