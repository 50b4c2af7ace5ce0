"""Solve ``(gram + ridge I) x = b`` by Cholesky factorisation, for a separate system in each lane."""

from ..policy import routine
from ..simd import Vec, maximum, sqrt
from .matrices import (
    Matrix,
    four_from,
    get,
    get_column,
    put,
    put_column,
    scaled,
    subtract_multiple,
    transposed,
)


@routine
def _substitute(factor: Matrix, sides: Matrix, rows: tuple[int, int, int, int], order: range) -> None:
    """Solve a triangular system for four rows of ``sides``. The factor's diagonal holds reciprocals."""
    for i in order:
        values = get_column(sides, rows, i)
        for k in range(order.start, i, order.step):
            values = subtract_multiple(values, get_column(sides, rows, k), get(factor, i, k))
        put_column(sides, rows, i, scaled(values, get(factor, i, i)))


@routine
def factorise(gram: Matrix, ridge: Vec) -> None:
    """Overwrite a Gram matrix, given by its upper triangle, with the Cholesky factor of ``gram + ridge I``,
    mirrored into both triangles and with reciprocals on the diagonal."""
    size = gram.rows
    for i in range(size):
        pivot = get(gram, i, i) + ridge
        for k in range(i):
            pivot -= get(gram, i, k) * get(gram, i, k)
        scale = 1.0 / sqrt(maximum(pivot, ridge))  # only rounding could make a pivot less than the ridge
        put(gram, i, i, scale)
        for first in range(i + 1, size, 4):
            rows = four_from(first, size)
            values = get_column(transposed(gram), rows, i)
            for k in range(i):
                values = subtract_multiple(values, get_column(gram, rows, k), get(gram, i, k))
            put_column(gram, rows, i, scaled(values, scale))
            put_column(transposed(gram), rows, i, scaled(values, scale))


@routine
def solve_rows(factor: Matrix, sides: Matrix) -> None:
    """Replace each row ``b`` of ``sides`` with ``inv(gram + ridge I) b``."""
    for first in range(0, sides.rows, 4):
        rows = four_from(first, sides.rows)
        _substitute(factor, sides, rows, range(factor.rows))
        _substitute(factor, sides, rows, range(factor.rows - 1, -1, -1))
