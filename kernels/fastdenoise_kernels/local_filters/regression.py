"""Steering kernel regression: a weighted quadratic fit around each pixel, with one pixel in each lane."""

from typing import NamedTuple

from ..algebra.cholesky import factorise, solve_rows
from ..algebra.matrices import get, new_matrix, put, row_products
from ..layout import Grid
from ..policy import Queue, claim, kernel
from ..signatures import Float32_2D, Float32_3D, Int64_1D, Writable
from ..simd import LANES, exp2, load, splat, store

ROWS_PER_TILE = 8
_RIDGE = 1e-4  # of the total weight; a thin kernel leaves some terms undetermined


class Steering(NamedTuple):
    planes: Float32_2D  # (channels, positions)
    # (4, positions): each pixel's steering kernel, s0 to s3. A neighbour at offset (y, x) weighs 2**(2 * (s0 -
    # s1*y*y - s2*y*x - s3*x*x)), with the neighbour's own s.
    shapes: Float32_2D
    offsets: Int64_1D  # (count,): flat offsets of the neighbours
    terms: Float32_2D  # (count, 6): 1, y, x, y*y, y*x and x*x for each, in pixels


@kernel
def fit(queue: Queue, steering: Steering, grid: Grid, height: int, out: Writable[Float32_3D]) -> None:
    """Fill ``out``, ``(3, channels, positions)``, with the fitted values and their slopes per pixel down and
    across.

    ``grid`` and ``height`` locate the image in the planes.
    """
    planes, shapes, offsets, terms = steering
    channels, count, unknowns = len(planes), len(offsets), terms.shape[1]
    design, values = new_matrix(unknowns, count), new_matrix(channels, count)
    gram, sides = new_matrix(unknowns, unknowns), new_matrix(channels, unknowns)
    for tile in claim(queue):
        for y in range(tile * ROWS_PER_TILE, min((tile + 1) * ROWS_PER_TILE, height)):
            start = grid.origin + y * grid.stride
            for at in range(start, start + grid.columns, LANES):
                for k in range(count):
                    power = load(shapes, (0, at + offsets[k])) - load(shapes, (0, at))
                    for term in range(1, 4):
                        power -= load(shapes, (term, at + offsets[k])) * terms[k, term + 2]
                    root = exp2(power)
                    for term in range(unknowns):
                        put(design, term, k, root * terms[k, term])
                    for c in range(channels):
                        put(values, c, k, root * (load(planes, (c, at + offsets[k])) - load(planes, (c, at))))
                row_products(design, design, gram, True)
                row_products(values, design, sides, False)
                factorise(gram, get(gram, 0, 0) * _RIDGE)
                solve_rows(gram, sides)
                for c in range(channels):
                    for term in range(3):
                        fitted = get(sides, c, term) + (splat(0.0) if term else load(planes, (c, at)))
                        store(out, (term, c, at), fitted)
