"""Dense algebra on our own threads, with results that do not depend on how many there are."""

import math

import numpy as np

import fastdenoise_kernels as kernels

from .canvas import aligned_zeros, padded_copy


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a @ b`` in float32."""
    right = padded_copy(b, 1, kernels.algebra.product.WIDTH)
    out = aligned_zeros((len(a), right.shape[1]))
    tiles = math.ceil(len(a) / kernels.algebra.product.ROWS_PER_TILE)
    kernels.algebra.product.multiply(tiles, np.require(a, np.float32, ["C", "A"]), right, out)
    return out[:, : b.shape[1]]


def eigh(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, largest first, and eigenvectors, as rows, of ``(count, n, n)`` covariance matrices."""
    vectors = np.array(matrices, np.float32, order="C")
    values = np.empty(vectors.shape[:2], np.float32)
    kernels.algebra.eigen.decompose_all(math.ceil(len(vectors) / kernels.simd.LANES), vectors, values)
    order = np.arange(len(values))[:, None], np.argsort(-values, axis=1, kind="stable")
    return values[order], vectors[order]
