"""Shrinkage of every patch in a basis that each window of patch positions has for its own.

A row of ``windows`` is the flat position of its first patch, then its height and width in positions.
"""

from typing import NamedTuple

import numpy as np

from ..aggregation.patches import Cursor, PatchBuffer, add_mean, aggregate, gather, new_cursor, remove_mean
from ..algebra.matrices import get, leading, new_matrix, put, row_products
from ..algebra.product import VECTORS, WIDTH, product
from ..layout import Grid, Sums
from ..policy import Queue, claim, inline, kernel
from ..signatures import Float32_1D, Float32_2D, Float32_3D, Int64_1D, Int64_2D, Writable
from ..simd import LANES, flattened, floats, load, maximum, minimum, select, splat, store, total


class Bases(NamedTuple):
    """Their first axis runs over windows, or has length 1 for a basis that all share."""

    analysis: Float32_3D  # (bases, axes, pixels)
    synthesis: Float32_3D  # (bases, pixels, axes)
    thresholds: Float32_1D  # (axes,)
    softness: float  # the share of its threshold that a surviving coefficient loses


@inline
def _select_positions(cursor: Cursor, windows: np.ndarray, window: int, first: int) -> None:
    """Point at ``LANES`` of a window's positions, in reading order."""
    corner, height, width = windows[window, 0], windows[window, 1], windows[window, 2]
    y, x = first // width, first % width
    for lane in range(LANES):
        cursor.corners[lane], cursor.weights[lane] = (
            (corner + y * cursor.stride + x, 1) if y < height else (corner, 0)
        )
        y, x = (y + 1, 0) if x + 1 == width else (y, x + 1)


@kernel
def second_moments(
    queue: Queue, windows: Int64_2D, grid: Grid, planes: Float32_2D, out: Writable[Float32_3D]
) -> None:
    """Set ``out[window]`` to the summed outer products of its patches, each channel less its mean."""
    cursor, area, pixels = new_cursor(grid), grid.patch**2, out.shape[1]
    patches, gram = new_matrix(pixels, windows[0, 1] * windows[0, 2] // LANES + 1), new_matrix(pixels, pixels)
    for window in claim(queue):
        bundles = (windows[window, 1] * windows[window, 2] + LANES - 1) // LANES
        for bundle in range(bundles):
            _select_positions(cursor, windows, window, bundle * LANES)
            gather(planes, cursor, PatchBuffer(patches.values, bundle * LANES, patches.down))
            for first in range(0, pixels, area):
                remove_mean(
                    PatchBuffer(patches.values, first * patches.down + bundle * LANES, patches.down), area
                )
        for i in range(pixels):
            put(patches, i, bundles - 1, get(patches, i, bundles - 1) * load(cursor.weights, 0))
        row_products(leading(patches, pixels, bundles), leading(patches, pixels, bundles), gram, True)
        for i in range(pixels):
            for j in range(i, pixels):
                out[window, i, j] = out[window, j, i] = total(get(gram, i, j))


@kernel
def shrink_patches(
    queue: Queue,
    selected: Int64_1D,
    windows: Int64_2D,
    grid: Grid,
    planes: Float32_2D,
    bases: Bases,
    sums: Sums,
) -> None:
    """Add to ``sums`` the estimates of all patches of the windows that ``selected`` lists. Patch means are kept."""
    cursor, area, (_, axes, pixels) = new_cursor(grid), grid.patch**2, bases.analysis.shape
    patches, coefficients, means = (
        floats(pixels, WIDTH),
        floats(axes, WIDTH),
        floats(VECTORS, len(planes), LANES),
    )
    flat = flattened(patches)
    for tile in claim(queue):
        window = selected[tile]
        basis = min(window, len(bases.analysis) - 1)
        for first in range(0, windows[window, 1] * windows[window, 2], WIDTH):
            for part in range(VECTORS):
                _select_positions(cursor, windows, window, first + part * LANES)
                gather(planes, cursor, PatchBuffer(flat, part * LANES, WIDTH))
                for channel in range(len(planes)):
                    buffer = PatchBuffer(flat, channel * area * WIDTH + part * LANES, WIDTH)
                    store(means, (part, channel), remove_mean(buffer, area))
            product(bases.analysis[basis], patches, coefficients)
            for axis in range(axes):
                threshold = splat(bases.thresholds[axis])
                for at in range(0, WIDTH, LANES):
                    value = load(coefficients, (axis, at))
                    loss = maximum(minimum(value, threshold), -threshold) * bases.softness
                    store(coefficients, (axis, at), select(abs(value) > threshold, value - loss, 0.0))
            product(bases.synthesis[basis], coefficients, patches)
            for part in range(VECTORS):
                _select_positions(cursor, windows, window, first + part * LANES)
                for channel in range(len(planes)):
                    buffer = PatchBuffer(flat, channel * area * WIDTH + part * LANES, WIDTH)
                    add_mean(buffer, area, load(means, (part, channel)))
                aggregate(sums, cursor, PatchBuffer(flat, part * LANES, WIDTH), splat(1.0))
