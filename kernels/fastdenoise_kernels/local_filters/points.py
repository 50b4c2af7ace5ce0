"""How clearly each pixel is the middle of an isolated spot."""

import numpy as np

from ..layout import Grid
from ..policy import Queue, claim, kernel
from ..signatures import Float32_1D, Float32_2D, Int64_1D, Writable
from ..simd import LANES, any_lane, floats, load, minimum, select, splat, store

ROWS_PER_TILE = 16
"""In a tile."""
_ISOLATION = 0.6  # of a spot's mean contrast with its ring, which it must have with every point of the ring


@kernel
def contrast(
    queue: Queue,
    smooth: Float32_2D,
    grid: Grid,
    ring: Int64_1D,
    shift: int,
    least: float,
    out: Writable[Float32_1D],
) -> None:
    """The squared distance, over all channels, of each pixel from the mean of a ring around it.

    ``smooth`` is ``(channels, positions)``, with each value ``shift`` before its pixel, and ``ring`` holds
    flat offsets. ``out[position]`` is 0 where the distance is under ``least``, and on edges and ridges,
    where part of the ring is much like the pixel.
    """
    differences = floats(len(smooth), LANES)
    for tile in claim(queue):
        for row in range(tile * ROWS_PER_TILE, (tile + 1) * ROWS_PER_TILE):
            for left in range(0, grid.columns, LANES):
                at, distance = grid.origin + row * grid.stride + left - shift, splat(0.0)
                for channel in range(len(smooth)):
                    around = splat(0.0)
                    for offset in ring:
                        around += load(smooth, (channel, at + offset))
                    difference = load(smooth, (channel, at)) - around * np.float32(1 / len(ring))
                    store(differences, channel, difference)
                    distance += difference * difference
                weakest = distance
                if any_lane(distance > np.float32(least)):
                    for offset in ring:
                        along = splat(0.0)
                        for channel in range(len(smooth)):
                            step = load(smooth, (channel, at)) - load(smooth, (channel, at + offset))
                            along += step * load(differences, channel)
                        weakest = minimum(weakest, along)
                isolated = select(weakest > distance * _ISOLATION, distance, 0.0)
                store(out, at + shift, select(distance > np.float32(least), isolated, 0.0))
