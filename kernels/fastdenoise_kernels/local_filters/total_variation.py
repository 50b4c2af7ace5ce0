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
    extrapolated: Writable[Float32_3D]  # likewise: the extrapolated duals
    estimate: Writable[Float32_2D]  # the noisy planes plus the divergence of ``extrapolated``
    weights: Float32_1D  # (channels,)


@kernel
def half_step(queue: Queue, state: DualState, grid: Grid, height: int, momentum: float) -> None:
    """Half a step of accelerated dual projection: the duals, or with a negative momentum the estimate."""
    down, duals, extrapolated, estimate = grid.stride, state.duals, state.extrapolated, state.estimate
    for tile in claim(queue):
        for c in range(len(estimate)):
            for y in range(tile * ROWS_PER_TILE, min((tile + 1) * ROWS_PER_TILE, height)):
                for x in range(0, grid.columns, LANES):
                    at = grid.origin + y * down + x
                    p, q = load(extrapolated, (0, c, at)), load(extrapolated, (1, c, at))
                    if momentum < 0:
                        divergence = (p - load(extrapolated, (0, c, at - down))) + (
                            q - load(extrapolated, (1, c, at - 1))
                        )
                        store(estimate, (c, at), load(state.noisy, (c, at)) + divergence)
                        continue
                    own = load(estimate, (c, at))
                    p += (load(estimate, (c, at + down)) - own) * (0.125 if y < height - 1 else 0.0)
                    q += (
                        select(lane_numbers() < grid.columns - 1 - x, load(estimate, (c, at + 1)) - own, 0.0)
                        * 0.125
                    )
                    scale = state.weights[c] / maximum(sqrt(p * p + q * q), state.weights[c])
                    for axis, value in ((0, p * scale), (1, q * scale)):
                        store(
                            extrapolated,
                            (axis, c, at),
                            value + (value - load(duals, (axis, c, at))) * momentum,
                        )
                        store(duals, (axis, c, at), value)
