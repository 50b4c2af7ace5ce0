"""The denoising methods, in folders by family."""

from collections.abc import Callable

import numpy as np

from .averaging.nlm import nlm
from .collaborative.bm3d import bm3d
from .dictionary.ksvd import ksvd

_ALL: tuple[Callable[..., np.ndarray], ...] = (
    bm3d,
    ksvd,
    nlm,
)
METHODS = {method.__name__: method for method in _ALL}
"""Every method by name. Each is called as ``method(image, sigma=None, **options)``."""
