"""Window filters: each pixel becomes a mean of its neighbours, weighted by how alike they look."""

from typing import NamedTuple

import numpy as np

from ..layout import Grid
from ..policy import Queue, claim, inline, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Int64_2D, Writable
from ..simd import LANES, Vec, accumulate, exp2, floats, load, maximum, minimum, splat, store

_MAX_EXPONENT = (
    40.0  # a distance worth a weight of 2**-40 or less counts as that, which keeps running sums exact
)
_DIRECT_BOX = 6  # wider boxes are summed in two levels


class Weighting(NamedTuple):
    """A neighbour's weight is ``2**-(falloff * max(distance - allowance, 0) + remoteness)``."""

    planes: Float32_2D  # (channels, positions)
    guide_channels: int  # the distance sums squared differences over this many leading channels
    offsets: Int64_2D  # (count, 2): down and right
    spatial_terms: Float32_1D  # (count,)
    decay: float
    noise_distance: float
    own_weight: float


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
    """For the pixels from ``grid.origin`` on, sum the weights that the patches over each give to an offset."""
    weights, column, triples = scratch
    side, lag = grid.patch, grid.patch - 1
    shift = weighting.offsets[offset, 0] * grid.stride + weighting.offsets[offset, 1]
    corner, cap = (
        grid.origin - lag * (grid.stride + 1),
        splat(weighting.noise_distance + _MAX_EXPONENT / weighting.decay),
    )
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
    """Patchwise non-local means. A row of ``tiles`` is a top, a left, a height and a width in whole vectors.

    ``window.offsets`` holds one of each opposite pair, as both have the same weights.
    """
    channels, stride, reach = len(weighting.planes), grid.stride, 0
    for offset in range(len(weighting.offsets)):
        reach = max(reach, weighting.offsets[offset, 0], abs(weighting.offsets[offset, 1]))
    tall, wide = tiles[0, 2] + reach + 2 * grid.patch, tiles[0, 3] + reach + 2 * grid.patch
    wide = (wide // LANES + 3 | 1) * LANES
    weights, sums = floats(tall, wide), floats(channels + 1, tiles[0, 2], tiles[0, 3])
    scratch = (weights, floats(tall, LANES), floats(wide + LANES))

    for tile in claim(queue):
        corner, height, width = (
            grid.origin + tiles[tile, 0] * stride + tiles[tile, 1],
            tiles[tile, 2],
            tiles[tile, 3],
        )
        sums[:] = 0
        for offset in range(len(weighting.offsets)):
            down, right = weighting.offsets[offset, 0], weighting.offsets[offset, 1]
            shift, lead = down * stride + right, max(right, 0)
            both = Grid(corner - down * stride - lead, stride, 1, grid.patch, width + abs(right))
            _patch_weights(weighting, both, offset, height + down, scratch)
            for y in range(height):
                for x in range(0, width, LANES):
                    at = corner + y * stride + x
                    forward, backward = (
                        load(weights, (y + down, x + lead)),
                        load(weights, (y, x + lead - right)),
                    )
                    accumulate(sums, (channels, y, x), forward + backward)
                    for channel in range(channels):
                        pixels = (
                            load(weighting.planes, (channel, at + shift)),
                            load(weighting.planes, (channel, at - shift)),
                        )
                        accumulate(sums, (channel, y, x), forward * pixels[0] + backward * pixels[1])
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
    """The same for patches of one pixel, where sharing weights would cost more than it saves."""
    planes, slope = weighting.planes, splat(-weighting.decay)
    for tile in claim(queue):
        for y in range(tiles[tile, 0], tiles[tile, 0] + tiles[tile, 2]):
            start = grid.origin + y * grid.stride + tiles[tile, 1]
            for at in range(start, start + tiles[tile, 3], LANES):
                for channel in range(len(planes)):
                    own, change, weights = (
                        load(planes, (channel, at)),
                        splat(0.0),
                        splat(weighting.own_weight),
                    )
                    for offset in range(len(weighting.offsets)):
                        shift = weighting.offsets[offset, 0] * grid.stride + weighting.offsets[offset, 1]
                        for signed in (shift, -shift):
                            difference = load(planes, (channel, at + signed)) - own
                            distance = (
                                difference * difference
                                if len(planes) == 1
                                else _squared_difference(weighting, at, signed)
                            )
                            weight = exp2(distance * slope - weighting.spatial_terms[offset])
                            change, weights = change + weight * difference, weights + weight
                    store(out, (channel, at), own + change / weights)
