"""``LANES`` matrices at once: each element is a vector, with one problem to a lane."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..policy import allocator, inline, routine
from ..simd import LANES, REGISTERS, Vec, floats, load, splat, store, traced, zero_vectors

_SIDE = 4 if REGISTERS == 32 else 3  # of the block of a product that is summed in registers

_BLOCK = _SIDE**2


class Matrix(NamedTuple):
    """A strided view, so that transposing is free."""

    values: np.ndarray  # flat float32
    rows: int
    columns: int
    down: int  # floats from one row to the next
    across: int  # floats from one column to the next


@allocator
def new_matrix(rows: int, columns: int) -> Matrix:
    down = (columns | 1) * LANES  # an odd stride keeps a column's elements out of the same cache set
    return Matrix(floats(rows * down), rows, columns, down, LANES)


@traced
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.values, matrix.columns, matrix.rows, matrix.across, matrix.down)


@traced
def leading(matrix: Matrix, rows: int, columns: int) -> Matrix:
    """A view of the top-left ``rows`` by ``columns``."""
    return Matrix(matrix.values, rows, columns, matrix.down, matrix.across)


@traced
def get(matrix: Matrix, row: int, column: int) -> Vec:
    return load(matrix.values, row * matrix.down + column * matrix.across)


@traced
def put(matrix: Matrix, row: int, column: int, value: Vec | float) -> None:
    store(matrix.values, row * matrix.down + column * matrix.across, value)


@traced
def get_column(matrix: Matrix, rows: Sequence[int], column: int) -> Sequence[Vec]:
    """One column's elements in some rows. Callers work on several rows at once, so that their sums overlap in
    time."""
    return [get(matrix, row, column) for row in rows]


@traced
def put_column(matrix: Matrix, rows: Sequence[int], column: int, values: Sequence[Vec]) -> None:
    for row, value in zip(rows, values, strict=True):
        put(matrix, row, column, value)


@traced
def subtract_multiple(values: Sequence[Vec], others: Sequence[Vec], factor: Vec) -> Sequence[Vec]:
    return [value - other * factor for value, other in zip(values, others, strict=True)]


@traced
def scaled(values: Sequence[Vec], factor: Vec) -> Sequence[Vec]:
    return [value * factor for value in values]


@traced
def _add_outer(
    block: Sequence[Vec], a: Matrix, b: Matrix, rows: Sequence[int], columns: Sequence[int], k: int
) -> list[Vec]:
    left, right = [get(a, row, k) for row in rows[:_SIDE]], [get(b, column, k) for column in columns[:_SIDE]]
    return [block[i * _SIDE + j] + left[i] * right[j] for i in range(_SIDE) for j in range(_SIDE)]


@traced
def _put_block(out: Matrix, rows: Sequence[int], columns: Sequence[int], block: Sequence[Vec]) -> None:
    for i in range(_SIDE):
        for j in range(_SIDE):
            put(out, rows[i], columns[j], block[i * _SIDE + j])


@inline
def four_from(first: int, count: int) -> tuple[int, int, int, int]:
    """Four indices from ``first``. Those past the end repeat the last, so a partial block needs no special case."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@routine
def row_products(a: Matrix, b: Matrix, out: Matrix, upper_only: bool) -> None:
    """``out = a @ b.T``. With ``upper_only``, what lies below the diagonal is unspecified."""
    for top in range(0, a.rows, _SIDE):
        rows = four_from(top, a.rows)
        for left in range(top if upper_only else 0, b.rows, _SIDE):
            columns, block = four_from(left, b.rows), zero_vectors(_BLOCK)
            for k in range(a.columns):
                block = _add_outer(block, a, b, rows, columns, k)
            _put_block(out, rows, columns, block)


@routine
def centre(matrix: Matrix, mean: np.ndarray) -> None:
    """Subtract the mean row, and keep it in ``mean``."""
    for column in range(matrix.columns):
        store(mean, column, 0.0)
    for row in range(matrix.rows):
        for column in range(matrix.columns):
            store(mean, column, load(mean, column) + get(matrix, row, column) * (1 / matrix.rows))
    add_row(matrix, mean, -1.0)


@routine
def add_row(matrix: Matrix, row_values: np.ndarray, factor: float) -> None:
    for row in range(matrix.rows):
        for column in range(matrix.columns):
            put(matrix, row, column, get(matrix, row, column) + load(row_values, column) * factor)


@inline
def trace(matrix: Matrix) -> Vec:
    diagonal = splat(0.0)
    for i in range(matrix.rows):
        diagonal += get(matrix, i, i)
    return diagonal
