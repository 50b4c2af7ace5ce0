"""Principal component pursuit."""

import numpy as np
from numpy.typing import ArrayLike

from .. import options
from .convex import soft
from .problem import as_rows

_CONVERGED = 1e-7
_GROWTH = 1.2


def robust_pca(
    matrix: ArrayLike, *, penalty: float | None = None, iterations: int = 500
) -> tuple[np.ndarray, np.ndarray]:
    """Split a matrix into one of low rank and a sparse one.

    Minimises ``|L|_* + penalty |S|_1`` subject to ``L + S = matrix``, by the inexact augmented Lagrangian method.

    Parameters
    ----------
    matrix : array_like
    penalty : float, optional
        The default is one over the square root of the longer side.
    iterations : int
        The most steps.

    Returns
    -------
    low_rank, sparse : numpy.ndarray

    References
    ----------
    Candès, Li, Ma and Wright, "Robust principal component analysis?", Journal of the ACM 58(3), 2011.

    Examples
    --------
    >>> matrix = np.ones((20, 20))
    >>> matrix[3, 4] = 9
    >>> float(fd.sparse.robust_pca(matrix)[1][3, 4].round(3))
    8.0
    """
    rows, peak = as_rows("matrix", matrix)
    weight = max(rows.shape) ** -0.5 if penalty is None else options.real("penalty", penalty, above=True)
    steps, target = options.given(iterations=iterations)["iterations"], rows / np.float64(peak or 1)
    low_rank = sparse = dual = np.zeros(rows.shape)
    cut = float(np.linalg.norm(target, 2))
    for _ in range(steps if peak else 0):
        left, values, right = np.linalg.svd(target - sparse + cut * dual, full_matrices=False)
        low_rank = left * soft(values, cut) @ right
        sparse = soft(target - low_rank + cut * dual, weight * cut)
        misfit = target - low_rank - sparse
        if abs(misfit).max() < _CONVERGED:
            break
        dual, cut = dual + misfit / cut, cut / _GROWTH
    return low_rank * peak, sparse * peak
