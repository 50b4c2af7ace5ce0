"""Kalman smoothing down the columns of a plane."""

from ..policy import Queue, claim, kernel
from ..signatures import Float32_2D, Writable
from ..simd import LANES, floats, load, splat, store


@kernel
def smooth_columns(queue: Queue, plane: Writable[Float32_2D], drifts: Float32_2D, noise: float) -> None:
    """Smooth each column in place, as a random walk seen through noise of variance ``noise``.

    ``drifts`` is the variance of the step into each pixel. Both arrays are ``(rows, columns)``, with a multiple
    of ``LANES`` columns. A tile is ``LANES`` columns.
    """
    variances = floats(len(plane), LANES)
    for tile in claim(queue):
        x = tile * LANES
        mean, variance = load(plane, (0, x)), splat(noise)
        store(variances, 0, variance)
        for y in range(1, len(plane)):
            prior = variance + load(drifts, (y, x))
            gain = prior / (prior + noise)
            mean, variance = mean + gain * (load(plane, (y, x)) - mean), gain * noise
            store(plane, (y, x), mean)
            store(variances, y, variance)
        for y in range(len(plane) - 2, -1, -1):
            filtered, variance = load(plane, (y, x)), load(variances, y)
            mean = filtered + variance / (variance + load(drifts, (y + 1, x))) * (mean - filtered)
            store(plane, (y, x), mean)
