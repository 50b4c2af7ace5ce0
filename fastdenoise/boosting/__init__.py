"""Boosters: they improve any denoiser ``f(image, sigma)`` by calling it several times."""

from collections.abc import Callable

import numpy as np

from .feedback import bregman, diffusion, twicing, whiten_residual
from .laplacian import laplacian_regularize
from .spatial import saif
from .strengthen import sos
from .sure import mc_sure

_ALL: tuple[Callable[..., np.ndarray], ...] = (
    sos,
    twicing,
    bregman,
    diffusion,
    whiten_residual,
    laplacian_regularize,
    saif,
)
BOOSTERS = {booster.__name__: booster for booster in _ALL}
"""Every booster by name. Each is called as ``booster(image, sigma=None, denoiser=f, **options)``."""

__all__ = [
    "BOOSTERS",
    "bregman",
    "diffusion",
    "laplacian_regularize",
    "mc_sure",
    "saif",
    "sos",
    "twicing",
    "whiten_residual",
]
