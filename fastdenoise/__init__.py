"""The classical image denoisers, as fast parallel kernels behind one API."""

from .methods import METHODS, bm3d
from .metrics import psnr, ssim
from .noise import NoiseModel, estimate_sigma
from .presets import denoise

__all__ = ["METHODS", "NoiseModel", "bm3d", "denoise", "estimate_sigma", "psnr", "ssim"]
