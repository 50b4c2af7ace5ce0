"""Score each pixel as the centre of an isolated spot, such as a star."""

import numpy as np

from ..layout import Grid
from ..policy import Queue, claim, kernel
from ..signatures import Float32_1D, Float32_2D, Int64_1D, Writable
from ..simd import LANES, any_lane, floats, load, minimum, select, splat, store

ROWS_PER_TILE = 16
# A spot must differ from every point of its ring by this share of its difference from the ring's mean.
_ISOLATION = 0.6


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
    """Set ``out``, ``(positions,)``, to each pixel's squared difference from the mean of a ring around it.

    ``smooth`` is the blurred planes, ``(channels, positions)``, with each value stored ``shift`` positions before
    its pixel. ``ring`` is ``(points,)`` flat offsets. Squares are summed over channels. The result is 0 where it
    would be under ``least``, and on edges and ridges, where part of the ring is much like the pixel.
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
