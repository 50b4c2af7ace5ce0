"""Dense algebra on our own threads, with results that do not depend on how many there are."""

import math

import numpy as np

import fastdenoise_kernels as kernels

from .canvas import aligned_zeros, padded_copy


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a @ b`` in float32."""
    right = padded_copy(b, 1, kernels.product.WIDTH)
    out = aligned_zeros((len(a), right.shape[1]))
    tiles = math.ceil(len(a) / kernels.product.ROWS_PER_TILE)
    kernels.product.multiply(tiles, np.require(a, np.float32, ["C", "A", "W"]), right, out)
    return out[:, : b.shape[1]]
