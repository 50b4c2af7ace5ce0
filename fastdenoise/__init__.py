"""The classical image denoisers, as fast parallel kernels behind one API."""

from . import sparse
from .batch import denoise_files
from .boosting import BOOSTERS, bregman, diffusion, mc_sure, sos, twicing, whiten_residual
from .methods import METHODS, bm3d, epll, group_sparse_variational, ksvd, lpg_pca, ncsr, nlm, patch_pca, wnnm
from .methods.statistical.mixture import fit_mixture
from .metrics import psnr, ssim
from .noise import NoiseModel, estimate_noise, estimate_sigma
from .presets import denoise

__all__ = [
    "BOOSTERS",
    "METHODS",
    "NoiseModel",
    "bm3d",
    "bregman",
    "denoise",
    "denoise_files",
    "diffusion",
    "epll",
    "estimate_noise",
    "estimate_sigma",
    "fit_mixture",
    "group_sparse_variational",
    "ksvd",
    "lpg_pca",
    "mc_sure",
    "ncsr",
    "nlm",
    "patch_pca",
    "psnr",
    "sos",
    "sparse",
    "ssim",
    "twicing",
    "whiten_residual",
    "wnnm",
]
