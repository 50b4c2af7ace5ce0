"""Total variation, by accelerated projection of the dual."""

from typing import NamedTuple

from ..layout import Grid
from ..policy import Queue, claim, kernel
from ..signatures import Float32_1D, Float32_2D, Float32_3D, Writable
from ..simd import LANES, lane_numbers, load, maximum, select, sqrt, store

ROWS_PER_TILE = 32


class DualState(NamedTuple):
    noisy: Float32_2D  # (channels, positions)
    duals: Writable[Float32_3D]  # (2, channels, positions): down and across, zero outside the image
    extrapolated: Writable[Float32_3D]  # likewise: the duals plus momentum
    estimate: Writable[Float32_2D]  # (channels, positions): noisy plus the divergence of `extrapolated`
    weights: Float32_1D  # (channels,): of the total variation, in sigmas


@kernel
def half_step(queue: Queue, state: DualState, grid: Grid, height: int, momentum: float) -> None:
    """Do half an iteration on an image of ``height`` rows.

    With ``momentum >= 0``, update the duals from the estimate. With a negative one, update the estimate from the
    duals. Each half reads its neighbours' results from the other, so they are separate launches.
    """
    down, duals, extrapolated, estimate = grid.stride, state.duals, state.extrapolated, state.estimate
    for tile in claim(queue):
        for c in range(len(estimate)):
            for y in range(tile * ROWS_PER_TILE, min((tile + 1) * ROWS_PER_TILE, height)):
                for x in range(0, grid.columns, LANES):
                    at = grid.origin + y * down + x
                    p, q = load(extrapolated, (0, c, at)), load(extrapolated, (1, c, at))
                    if momentum < 0:
                        vertical = p - load(extrapolated, (0, c, at - down))
                        divergence = vertical + (q - load(extrapolated, (1, c, at - 1)))
                        store(estimate, (c, at), load(state.noisy, (c, at)) + divergence)
                        continue
                    own = load(estimate, (c, at))
                    p += (load(estimate, (c, at + down)) - own) * (0.125 if y < height - 1 else 0.0)
                    has_right = lane_numbers() < grid.columns - 1 - x
                    q += select(has_right, load(estimate, (c, at + 1)) - own, 0.0) * 0.125
                    scale = state.weights[c] / maximum(sqrt(p * p + q * q), state.weights[c])
                    for axis, value in ((0, p * scale), (1, q * scale)):
                        change = value - load(duals, (axis, c, at))
                        store(extrapolated, (axis, c, at), value + change * momentum)
                        store(duals, (axis, c, at), value)
