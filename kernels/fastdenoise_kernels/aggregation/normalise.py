"""The last step of aggregation: divide the weighted sums of patches by the sums of their weights."""

from ..layout import Grid, Sums
from ..policy import Queue, claim, kernel
from ..signatures import Float32_1D
from ..simd import LANES, floats, load, maximum, splat, store

ROWS_PER_TILE = 16
_LEAST_WEIGHT = 1e-30  # lanes past the image's edge may have none


@kernel
def normalise(queue: Queue, sums: Sums, pixels: Grid, height: int, taper: Float32_1D) -> None:
    """Divide ``sums.values`` in place by each pixel's total weight.

    ``sums.weights`` holds a patch's weight at its corner only. Convolving it with ``taper``, ``(patch side,)``,
    down and then across, gives each pixel's total. ``pixels`` and ``height`` locate the image in the planes.
    """
    reach = len(taper) - 1
    column_sums = floats(pixels.columns + reach + 2 * LANES)
    for tile in claim(queue):
        for y in range(tile * ROWS_PER_TILE, min((tile + 1) * ROWS_PER_TILE, height)):
            start = pixels.origin + y * pixels.stride
            for channel in range(len(sums.values)):
                if channel < len(sums.weights):  # otherwise reuse the first channel's
                    for x in range(0, pixels.columns + reach, LANES):
                        weight = splat(0.0)
                        for i in range(reach + 1):
                            above = start - i * pixels.stride + x - reach
                            weight += load(sums.weights, (channel, above)) * taper[i]
                        store(column_sums, x, weight)
                for x in range(0, pixels.columns, LANES):
                    weight = splat(0.0)
                    for i in range(reach + 1):
                        weight += load(column_sums, x + reach - i) * taper[i]
                    at = (channel, start + x)
                    store(sums.values, at, load(sums.values, at) / maximum(weight, _LEAST_WEIGHT))
