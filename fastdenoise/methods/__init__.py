"""The denoising methods, in folders by family."""

from collections.abc import Callable

import numpy as np

from .collaborative.bm3d import bm3d

METHODS: dict[str, Callable[..., np.ndarray]] = {method.__name__: method for method in (bm3d,)}
"""Every method by name. Each is called as ``method(image, sigma=None, **options)``."""
