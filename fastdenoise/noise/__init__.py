"""Models of noise, and their estimation from one image."""

from .estimate import estimate_sigma
from .model import NoiseModel, Sigma

__all__ = ["NoiseModel", "Sigma", "estimate_sigma"]
