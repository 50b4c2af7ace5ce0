"""Models of noise, their estimation from one image, and the transforms that make it even and white."""

from .estimate import estimate_noise, estimate_sigma
from .model import KINDS, Kind, NoiseModel, Sigma

__all__ = ["KINDS", "Kind", "NoiseModel", "Sigma", "estimate_noise", "estimate_sigma"]
