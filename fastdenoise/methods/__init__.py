"""The denoising methods, in folders by family."""

from collections.abc import Callable

import numpy as np

from .averaging.nlm import nlm
from .collaborative.bm3d import bm3d
from .dictionary.ksvd import ksvd
from .dictionary.ncsr import ncsr
from .lowrank.group_sparse_variational import group_sparse_variational
from .lowrank.wnnm import wnnm
from .pca.lpg_pca import lpg_pca
from .pca.patch_pca import patch_pca
from .statistical.epll import epll

_ALL: tuple[Callable[..., np.ndarray], ...] = (
    bm3d,
    epll,
    group_sparse_variational,
    ksvd,
    lpg_pca,
    ncsr,
    nlm,
    patch_pca,
    wnnm,
)
METHODS = {method.__name__: method for method in _ALL}
"""Every method by name. Each is called as ``method(image, sigma=None, **options)``."""
