"""BM3D-SAPCA's filter: BM3D with each group's principal axes as the 2-D transform.

Patches are first masked to a *shape*: the pixels at which the pilot's mean patch is close to its centre's value.
Each lane has its own group.
"""

from typing import NamedTuple

import numpy as np

from ..aggregation.patches import aggregate_group, gather_group, new_cursor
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
from ..layout import Groups, Sums, Tiles, tile_rows
from ..policy import Queue, claim, kernel, routine
from ..signatures import Float32_2D
from ..simd import LANES, Vec, floats, load, maximum, select, splat, sqrt, store
from .lowrank import RELIABLE_RANGE


class SapcaInputs(NamedTuple):
    noisy: Float32_2D  # (channels, positions)
    pilot: Float32_2D  # (channels, positions): the estimate that gives the shapes and the axes
    floor: float  # an axis is dropped if the pilot's sum of squares along it, over the group, is less
    level: float  # the squared threshold, or the Wiener filter's noise variance
    wiener: bool  # Wiener filtering, or else hard thresholding
    shape_tolerance: float  # in sigmas: how far from the centre's value a pixel of the shape may be
    core_radius_squared: float  # in pixels squared: pixels this near the centre are always in the shape


@routine
def _haar(scores: Matrix, forward: bool) -> None:
    """The orthonormal Haar transform of each row, in place. Its length is a power of two."""
    gap = 1 if forward else scores.columns // 2
    while 0 < gap < scores.columns:
        for row in range(scores.rows):
            for i in range(0, scores.columns, 2 * gap):
                a, b = get(scores, row, i) * 0.5**0.5, get(scores, row, i + gap) * 0.5**0.5
                put(scores, row, i, a + b)
                put(scores, row, i + gap, a - b)
        gap = gap * 2 if forward else gap // 2


@routine
def _mask(group: Matrix, shape: np.ndarray) -> None:
    for row in range(group.rows):
        for first in range(0, group.columns, len(shape)):
            for i in range(len(shape)):
                put(group, row, first + i, get(group, row, first + i) * load(shape, i))


@routine
def _find_axes(guide: Matrix, floor: Vec, work: Eigen, axes: Matrix) -> int:
    """Fill the rows of ``axes`` from the smaller of the two Gram matrices, which ``work`` holds. Returns how many."""
    count = decompose(work, floor)
    if guide.rows >= guide.columns:
        for axis in range(count):
            for i in range(guide.columns):
                put(axes, axis, i, get(work.vectors, axis, i))
        return count
    mixes = leading(work.vectors, count, guide.rows)
    row_products(mixes, transposed(guide), leading(axes, count, guide.columns), False)
    for axis in range(count):
        scale = 1.0 / sqrt(maximum(load(work.values, axis), floor))
        for i in range(guide.columns):
            put(axes, axis, i, get(axes, axis, i) * scale)
    return count


@kernel
def filter_groups(queue: Queue, tiles: Tiles, groups: Groups, inputs: SapcaInputs, sums: Sums) -> None:
    """Add masked estimates to ``sums``. ``sums.values`` has an extra, last channel, which sums the weighted masks."""
    cursor, size, side = new_cursor(groups.grid), groups.size, groups.grid.patch
    area, pixels = side * side, len(inputs.noisy) * side * side
    with_mask, guide = new_matrix(size, pixels + area), new_matrix(size, pixels)
    work = new_eigen(min(size, pixels))
    wide, all_axes = guide if size < pixels else transposed(guide), new_matrix(min(size, pixels), pixels)
    group, mean, shape = leading(with_mask, size, pixels), floats(pixels, LANES), floats(area, LANES)
    all_scores, all_pilots = new_matrix(pixels, size), new_matrix(pixels, size)
    for tile in claim(queue):
        for row in tile_rows(tiles, tile):
            place = (row, tiles[tile, 2])
            gather_group(inputs.pilot, cursor, groups, place, guide)
            centre(guide, mean)
            for i in range(area):
                near = (i // side - (side - 1) / 2) ** 2 + (
                    i % side - (side - 1) / 2
                ) ** 2 <= inputs.core_radius_squared
                tolerance = 1e30 if near else inputs.shape_tolerance
                alike = abs(load(mean, i) - load(mean, side // 2 * (side + 1))) < tolerance
                store(shape, i, select(alike, 1.0, 0.0))
            add_row(guide, mean, 1.0)
            # The mean patch must be filtered too, so subtract only each channel's overall mean.
            for first in range(0, pixels, area):
                level = splat(0.0)
                for i in range(first, first + area):
                    level += load(mean, i) * (1 / area)
                for i in range(first, first + area):
                    store(mean, i, level)
            add_row(guide, mean, -1.0)
            _mask(guide, shape)
            row_products(wide, wide, work.matrix, True)
            # A group whose range float32 cannot resolve gets no weight, so the pilot is used there.
            reliable = (trace(work.matrix) < inputs.floor * RELIABLE_RANGE) & (load(cursor.weights, 0) > 0.0)
            floor = select(reliable, inputs.floor, 1e30)
            count = _find_axes(guide, floor, work, all_axes)
            axes = leading(all_axes, count, pixels)
            scores, pilots = leading(all_scores, count, size), leading(all_pilots, count, size)
            gather_group(inputs.noisy, cursor, groups, place, group)
            add_row(group, mean, -1.0)
            _mask(group, shape)
            row_products(axes, group, scores, False)
            row_products(axes, guide, pilots, False)
            _haar(scores, True)
            _haar(pilots, True)
            energy = splat(1.0)
            for axis in range(count):
                for i in range(size):
                    value, power = get(scores, axis, i), get(pilots, axis, i) * get(pilots, axis, i)
                    if inputs.wiener:
                        gain = power / (power + inputs.level)
                    else:
                        gain = select(value * value > inputs.level, 1.0, 0.0)
                    gain = select(load(work.values, axis) > floor, gain, 0.0)
                    put(scores, axis, i, value * gain)
                    energy += gain * gain * (1 / size)
            _haar(scores, False)
            row_products(transposed(scores), transposed(axes), group, False)
            add_row(group, mean, 1.0)
            for rank in range(size):
                for i in range(area):
                    put(with_mask, rank, pixels + i, 1.0)
            _mask(with_mask, shape)
            aggregate_group(sums, cursor, groups, place, with_mask, select(reliable, 1.0 / energy, 0.0))
