"""A register-blocked matrix product, for one matrix applied to many vectors."""

from collections.abc import Sequence

import numpy as np

from ..policy import Queue, claim, inline, kernel, routine
from ..signatures import Float32_2D, Writable
from ..simd import LANES, REGISTERS, Vec, accumulate, load, splat, store, total, traced

ROWS = 4
VECTORS = REGISTERS // 8
WIDTH = VECTORS * LANES
"""The width of a right-hand matrix is a multiple of this."""
ROWS_PER_TILE = 64


@traced
def _zero_block() -> list[Vec]:
    return [splat(0.0)] * (ROWS * VECTORS)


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
    last = len(a) - 1
    for column in range(0, b.shape[1], WIDTH):
        for top in range(0, len(a), ROWS):
            rows, block = (top, min(top + 1, last), min(top + 2, last), min(top + 3, last)), _zero_block()
            for k in range(len(b)):
                block = _add_outer(block, a, b, rows, (k, column))
            _store_block(out, rows, column, block)


@inline
def add_multiple(target: np.ndarray, row: int, source: np.ndarray, source_row: int, factor: float) -> None:
    """Add a multiple of one row to another. Rows are whole vectors long, as in `dot`."""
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
    """`product` in tiles of ``ROWS_PER_TILE`` rows."""
    for tile in claim(queue):
        top = tile * ROWS_PER_TILE
        product(a[top : top + ROWS_PER_TILE], b, out[top : top + ROWS_PER_TILE])
