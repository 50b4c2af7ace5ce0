"""The adaptive group filter: shrink the singular values of each group of patches."""

from typing import NamedTuple

import numpy as np

from ..aggregation.patches import (
    PatchBuffer,
    aggregate_group,
    gather,
    gather_group,
    new_cursor,
    select_members,
)
from ..algebra.eigen import Eigen, decompose, new_eigen
from ..algebra.matrices import (
    Matrix,
    add_row,
    centre,
    get,
    leading,
    new_matrix,
    put,
    row_products,
    trace,
    transposed,
)
from ..layout import Groups, Sums
from ..policy import Queue, claim, inline, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Int64_2D
from ..simd import LANES, Vec, floats, load, maximum, minimum, select, splat, sqrt, store

RELIABLE_RANGE = 1e6
"""Float32 cannot resolve a noise floor this far below a Gram matrix's trace; such a group is left alone."""
_LEAST_FLOOR = 1e-6


class LowRankInputs(NamedTuple):
    """Squared singular values under ``floor`` times the group's noise variance are dropped."""

    planes: Float32_2D  # (channels, positions): what is filtered
    original: Float32_2D  # likewise, with unit noise; what it has lost tells how much noise is left
    floor: float
    gains: Float32_1D  # at evenly spaced ratios of the cut-off to a singular value, from 0 to 1
    sparsity: float  # a group weighs 1 / (1 + sparsity * its sum of squared gains)


@inline
def _look_up(table: np.ndarray, ratio: Vec, spare: np.ndarray) -> Vec:
    store(spare, 0, minimum(ratio, 1.0) * (len(table) - 1) + 0.5)
    for lane in range(LANES):
        spare[lane] = table[np.uintp(spare[lane])]
    return select(ratio < 1.0, load(spare, 0), 0.0)


@routine
def shrink(
    tall: Matrix, floor: Vec, gains: np.ndarray, work: Eigen, scores: Matrix, spare: np.ndarray
) -> Vec:
    """Shrink the singular values of a matrix with no more columns than rows. Returns the sum of squared gains."""
    row_products(transposed(tall), transposed(tall), work.matrix, True)
    # Without any floor every direction is kept, which leaves the group as it is.
    floor = select(trace(work.matrix) < floor * RELIABLE_RANGE, floor, -1e30)
    count, energy = decompose(work, floor), splat(0.0)
    vectors, scores = leading(work.vectors, count, tall.columns), leading(scores, count, tall.rows)
    row_products(vectors, tall, scores, False)
    for i in range(count):
        gain = _look_up(gains, sqrt(maximum(floor, 0.0) / maximum(load(work.values, i), _LEAST_FLOOR)), spare)
        energy += gain * gain
        for row in range(tall.rows):
            put(scores, i, row, get(scores, i, row) * gain)
    row_products(transposed(scores), transposed(vectors), tall, False)
    return energy


@kernel
def filter_groups(queue: Queue, tiles: Int64_2D, groups: Groups, inputs: LowRankInputs, sums: Sums) -> None:
    """Filter every group about its mean patch, all channels jointly, and add the estimates to ``sums``."""
    cursor, pixels = new_cursor(groups.grid), len(inputs.planes) * groups.grid.patch**2
    group, mean, spare = new_matrix(groups.size, pixels), floats(pixels, LANES), floats(LANES)
    tall = group if groups.size >= pixels else transposed(group)
    work, scores, original = (
        new_eigen(tall.columns),
        new_matrix(tall.columns, tall.rows),
        floats(pixels * LANES),
    )
    for tile in claim(queue):
        for row in range(tiles[tile, 0], tiles[tile, 0] + tiles[tile, 1]):
            place = (row, tiles[tile, 2])
            gather_group(inputs.planes, cursor, groups, place, group)
            select_members(cursor, groups, row, place[1], 0)
            gather(inputs.original, cursor, PatchBuffer(original, 0, LANES))
            removed = splat(0.0)
            for i in range(pixels):
                difference = load(original, i * LANES) - get(group, 0, i)
                removed += difference * difference
            floor = maximum(abs(1.0 - removed * (1 / pixels)) * inputs.floor, _LEAST_FLOOR)
            floor = select(load(cursor.weights, 0) > 0.0, floor, 1e30)  # idle lanes ask for no eigenvectors

            centre(group, mean)
            energy = shrink(tall, floor, inputs.gains, work, scores, spare)
            add_row(group, mean, 1.0)
            aggregate_group(sums, cursor, groups, place, group, 1.0 / (1.0 + energy * inputs.sparsity))
