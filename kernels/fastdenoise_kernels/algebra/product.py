"""A register-blocked matrix product, for one matrix applied to many vectors."""

from collections.abc import Sequence

import numpy as np

from ..policy import Queue, claim, inline, kernel, routine
from ..signatures import Float32_2D, Writable
from ..simd import LANES, REGISTERS, Vec, accumulate, load, splat, store, total, traced, zero_vectors
from .matrices import four_from

ROWS, VECTORS = 4, REGISTERS // 8  # the block of the result that is summed in registers
WIDTH = VECTORS * LANES
"""The width of a right-hand matrix must be a multiple of this."""
ROWS_PER_TILE = 64
_BLOCK = ROWS * VECTORS


@traced
def _add_outer(
    block: Sequence[Vec], a: np.ndarray, b: np.ndarray, rows: Sequence[int], at: Sequence[int]
) -> list[Vec]:
    k, column = at
    right = [load(b, (k, column + j * LANES)) for j in range(VECTORS)]
    return [
        block[i * VECTORS + j] + right[j] * a[row, k] for i, row in enumerate(rows) for j in range(VECTORS)
    ]


@traced
def _store_block(out: np.ndarray, rows: Sequence[int], column: int, block: Sequence[Vec]) -> None:
    for i, row in enumerate(rows):
        for j in range(VECTORS):
            store(out, (row, column + j * LANES), block[i * VECTORS + j])


@routine
def product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """``out[:len(a)] = a[:, :len(b)] @ b``."""
    for column in range(0, b.shape[1], WIDTH):
        for top in range(0, len(a), ROWS):
            rows, block = four_from(top, len(a)), zero_vectors(_BLOCK)
            for k in range(len(b)):
                block = _add_outer(block, a, b, rows, (k, column))
            _store_block(out, rows, column, block)


@inline
def add_multiple(target: np.ndarray, row: int, source: np.ndarray, source_row: int, factor: float) -> None:
    """``target[row] += factor * source[source_row]``. As in `dot`, a row's length is a multiple of ``LANES``."""
    for at in range(0, target.shape[1], LANES):
        accumulate(target, (row, at), load(source, (source_row, at)) * factor)


@inline
def dot(a: np.ndarray, row: int, b: np.ndarray, other_row: int) -> float:
    products = splat(0.0)
    for at in range(0, a.shape[1], LANES):
        products += load(a, (row, at)) * load(b, (other_row, at))
    return total(products)


@kernel
def multiply(queue: Queue, a: Float32_2D, b: Float32_2D, out: Writable[Float32_2D]) -> None:
    """``out = a @ b``, for ``(m, k)`` and ``(k, n)`` with ``n`` a multiple of ``WIDTH``. A tile is
    ``ROWS_PER_TILE`` rows."""
    for tile in claim(queue):
        top = tile * ROWS_PER_TILE
        product(a[top : top + ROWS_PER_TILE], b, out[top : top + ROWS_PER_TILE])
