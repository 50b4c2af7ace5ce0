"""Replace each pixel with a mean of its neighbours, weighted by how similar their patches are.

`non_local_means` takes one offset at a time over a whole tile. The patch distances for that offset are box sums
of squared pixel differences, so their cost does not grow with a patch's area. A second box sum gives each pixel
the weights of all the patches that cover it.

In both kernels, ``tiles`` is ``(tiles, 4)``: top, left, height and width in pixels. Widths are multiples of
``LANES``, and the first tile is the largest. ``out`` is ``(channels, positions)``.
"""

from typing import NamedTuple

import numpy as np

from ..layout import Grid
from ..policy import Queue, claim, inline, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Int64_2D, Writable
from ..simd import LANES, Vec, accumulate, exp2, floats, load, maximum, minimum, splat, store

# One pixel adds at most this to a weight's exponent, or an outlier would leave rounding error in running sums.
_MAX_EXPONENT = 40.0
_DIRECT_BOX = 6  # wider boxes are summed from sums of three


class Weighting(NamedTuple):
    """A neighbour weighs ``2**-(decay * max(distance - noise_distance, 0) + spatial_term)``."""

    planes: Float32_2D  # (channels, positions)
    guide_channels: int  # the distance sums squared differences over a patch in this many leading channels
    offsets: Int64_2D  # (count, 2): pixels down and right. Each also stands for its opposite
    spatial_terms: Float32_1D  # (count,): each offset's penalty for its length
    decay: float  # per unit of distance
    noise_distance: float  # the distance that noise alone explains
    own_weight: float  # of the pixel itself


@inline
def _squared_difference(weighting: Weighting, at: int, shift: int) -> Vec:
    squares = splat(0.0)
    for channel in range(weighting.guide_channels):
        difference = load(weighting.planes, (channel, at)) - load(weighting.planes, (channel, at + shift))
        squares += difference * difference
    return squares


@routine
def _box_rows(values: np.ndarray, height: int, width: int, side: int, triples: np.ndarray) -> None:
    """Replace each value with the sum of ``side`` values from it rightwards."""
    whole = side // 3 if side > _DIRECT_BOX else 0
    for y in range(height):
        for x in range(0, width + side if whole else 0, LANES):
            store(triples, x, load(values, (y, x)) + load(values, (y, x + 1)) + load(values, (y, x + 2)))
        for x in range(0, width, 2 * LANES):
            left = right = splat(0.0)
            for i in range(whole):
                left, right = left + load(triples, x + 3 * i), right + load(triples, x + LANES + 3 * i)
            for i in range(3 * whole, side):
                left, right = left + load(values, (y, x + i)), right + load(values, (y, x + LANES + i))
            store(values, (y, x), left)
            store(values, (y, x + LANES), right)


@routine
def _patch_weights(
    weighting: Weighting,
    grid: Grid,
    offset: int,
    height: int,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Set ``scratch[0][y, x]`` to the summed weights, for one offset, of the patches that cover each pixel.

    The pixels are ``height`` rows of ``grid.columns``, from ``grid.origin``.
    """
    weights, column, triples = scratch
    side, lag = grid.patch, grid.patch - 1
    shift = weighting.offsets[offset, 0] * grid.stride + weighting.offsets[offset, 1]
    corner, cap = (
        grid.origin - lag * (grid.stride + 1),
        splat(weighting.noise_distance + _MAX_EXPONENT / weighting.decay),
    )
    # Distances: running sums down the columns, then sums along the rows.
    for x in range(0, grid.columns + 2 * lag, LANES):
        running = splat(0.0)
        for y in range(height + 2 * lag):
            square = minimum(_squared_difference(weighting, corner + y * grid.stride + x, shift), cap)
            store(column, y, square)
            if y < lag:
                running += square
            else:
                store(weights, (y - lag, x), running + square)
                running += square - load(column, y - lag)
    _box_rows(weights, height + lag, grid.columns + lag, side, triples)
    # Turn them into weights, and sum those in the same way.
    slope, most = splat(-weighting.decay), splat(-weighting.spatial_terms[offset])
    intercept = most + weighting.decay * weighting.noise_distance
    for x in range(0, grid.columns + lag, LANES):
        running = splat(0.0)
        for y in range(height + lag):
            weight = exp2(minimum(load(weights, (y, x)) * slope + intercept, most))
            store(column, y, weight)
            if y < lag:
                running += weight
            else:
                store(weights, (y - lag, x), maximum(running + weight, 0.0))
                running += weight - load(column, y - lag)
    _box_rows(weights, height, grid.columns, side, triples)


@kernel
def non_local_means(
    queue: Queue, tiles: Int64_2D, grid: Grid, weighting: Weighting, out: Writable[Float32_2D]
) -> None:
    """Patchwise non-local means. The weight from a pixel to its neighbour also serves the other way."""
    channels, stride, reach = len(weighting.planes), grid.stride, 0
    for offset in range(len(weighting.offsets)):
        reach = max(reach, weighting.offsets[offset, 0], abs(weighting.offsets[offset, 1]))
    tall, wide = tiles[0, 2] + reach + 2 * grid.patch, tiles[0, 3] + reach + 2 * grid.patch
    wide = (wide // LANES + 3 | 1) * LANES
    weights, sums = floats(tall, wide), floats(channels + 1, tiles[0, 2], tiles[0, 3])
    scratch = (weights, floats(tall, LANES), floats(wide + LANES))

    for tile in claim(queue):
        corner = grid.origin + tiles[tile, 0] * stride + tiles[tile, 1]
        height, width = tiles[tile, 2], tiles[tile, 3]
        sums[:] = 0
        for offset in range(len(weighting.offsets)):
            down, right = weighting.offsets[offset, 0], weighting.offsets[offset, 1]
            shift, lead = down * stride + right, max(right, 0)
            # The tile, and the pixels whose neighbour at this offset lies in the tile.
            both = Grid(corner - down * stride - lead, stride, 1, grid.patch, width + abs(right))
            _patch_weights(weighting, both, offset, height + down, scratch)
            for y in range(height):
                for x in range(0, width, LANES):
                    at = corner + y * stride + x
                    forward = load(weights, (y + down, x + lead))
                    backward = load(weights, (y, x + lead - right))
                    accumulate(sums, (channels, y, x), forward + backward)
                    for channel in range(channels):
                        after = load(weighting.planes, (channel, at + shift))
                        before = load(weighting.planes, (channel, at - shift))
                        accumulate(sums, (channel, y, x), forward * after + backward * before)
        own = weighting.own_weight * grid.patch**2
        for channel in range(channels):
            for y in range(height):
                for x in range(0, width, LANES):
                    at = (channel, corner + y * stride + x)
                    weighted = load(sums, (channel, y, x)) + load(weighting.planes, at) * own
                    store(out, at, weighted / (load(sums, (channels, y, x)) + own))


@kernel
def neighbourhood_means(
    queue: Queue, tiles: Int64_2D, grid: Grid, weighting: Weighting, out: Writable[Float32_2D]
) -> None:
    """The bilateral and Yaroslavsky filters: patches of one pixel, and no ``noise_distance``.

    Weights are so cheap here that computing them twice is quicker than storing them.
    """
    planes, slope = weighting.planes, splat(-weighting.decay)
    for tile in claim(queue):
        for y in range(tiles[tile, 0], tiles[tile, 0] + tiles[tile, 2]):
            start = grid.origin + y * grid.stride + tiles[tile, 1]
            for at in range(start, start + tiles[tile, 3], LANES):
                for channel in range(len(planes)):
                    own = load(planes, (channel, at))
                    change, weights = splat(0.0), splat(weighting.own_weight)
                    for offset in range(len(weighting.offsets)):
                        shift = weighting.offsets[offset, 0] * grid.stride + weighting.offsets[offset, 1]
                        for signed in (shift, -shift):
                            difference = load(planes, (channel, at + signed)) - own
                            if len(planes) == 1:
                                distance = difference * difference
                            else:
                                distance = _squared_difference(weighting, at, signed)
                            weight = exp2(distance * slope - weighting.spatial_terms[offset])
                            change, weights = change + weight * difference, weights + weight
                    store(out, (channel, at), own + change / weights)
