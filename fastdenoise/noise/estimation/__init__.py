"""Estimating a noise model from noisy pixels alone."""
