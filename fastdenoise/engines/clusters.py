"""K-means on our own matrix product, so that its result does not depend on the thread count."""

import numpy as np
import scipy

from ..arrays.sampling import scatter
from .algebra import matmul

_ROUNDS = 8


def k_means(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``count`` centres, and each row's label. The first centres are rows of small to large norm."""
    order = np.argsort(energies := np.einsum("ij,ij->i", rows, rows), kind="stable")
    shares = np.cumsum(np.sqrt(energies[order]), dtype=float)
    centres = rows[order[np.searchsorted(shares, scatter(1 << 20, count) / (1 << 20) * shares[-1])]]
    for _ in range(_ROUNDS):
        scores = matmul(rows, centres.T) - (centres**2).sum(1) / 2
        nearest = scores.argmax(1)
        sizes = np.bincount(nearest)
        labels = (np.cumsum(sizes > 0) - 1)[nearest]
        shares = (1 / sizes[nearest]).astype(np.float32)
        centres = scipy.sparse.csc_array((shares, labels, np.arange(len(rows) + 1))) @ rows
    return centres, labels
