"""The classical image denoisers, as fast parallel kernels behind one API."""

from . import sparse
from .boosting import BOOSTERS, bregman, diffusion, mc_sure, sos, twicing, whiten_residual
from .methods import METHODS, bm3d, ksvd, nlm
from .metrics import psnr, ssim
from .noise import NoiseModel, estimate_sigma
from .presets import denoise

__all__ = [
    "BOOSTERS",
    "METHODS",
    "NoiseModel",
    "bm3d",
    "bregman",
    "denoise",
    "diffusion",
    "estimate_sigma",
    "ksvd",
    "mc_sure",
    "nlm",
    "psnr",
    "sos",
    "sparse",
    "ssim",
    "twicing",
    "whiten_residual",
]
