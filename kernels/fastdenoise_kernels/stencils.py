"""Steps that look only at a pixel's nearest neighbours. A tile is ``ROWS`` rows of every plane."""

from typing import NamedTuple

from .groups import Grid
from .policy import Queue, claim, inline, kernel
from .signatures import Float32_1D, Float32_2D, Float32_3D, Writable
from .simd import LANES, Vec, floats, lane_numbers, load, maximum, select, splat, sqrt, store

ROWS = 32
_FLAT = 1e-3  # a squared gradient this small has no direction


class Flow(NamedTuple):
    curvature: bool  # mean curvature motion, or else Perona and Malik's diffusion
    rates: Float32_1D  # (channels,): each plane's time step
    contrast: float  # the difference at which diffusion is halved


@inline
def _flux(difference: Vec, flow: Flow) -> Vec:
    return difference / (1.0 + difference * difference * (1 / flow.contrast**2))


@kernel
def evolve(
    queue: Queue, planes: Float32_2D, grid: Grid, height: int, flow: Flow, out: Writable[Float32_2D]
) -> None:
    """One explicit time step."""
    down = grid.stride
    for tile in claim(queue):
        for c in range(len(planes)):
            for y in range(tile * ROWS, min((tile + 1) * ROWS, height)):
                for at in range(grid.origin + y * down, grid.origin + y * down + grid.columns, LANES):
                    own = load(planes, (c, at))
                    west, east = load(planes, (c, at - 1)) - own, load(planes, (c, at + 1)) - own
                    north, south = load(planes, (c, at - down)) - own, load(planes, (c, at + down)) - own
                    if flow.curvature:
                        dx, dy = (east - west) * 0.5, (south - north) * 0.5
                        twist = load(planes, (c, at + down + 1)) - load(planes, (c, at + down - 1))
                        twist -= load(planes, (c, at - down + 1)) - load(planes, (c, at - down - 1))
                        along = (east + west) * (dy * dy + _FLAT) + (north + south) * (dx * dx + _FLAT)
                        change = (along - twist * 0.5 * dx * dy) / (dx * dx + dy * dy + 2 * _FLAT)
                    else:
                        change = (
                            _flux(west, flow) + _flux(east, flow) + _flux(north, flow) + _flux(south, flow)
                        )
                    store(out, (c, at), own + change * flow.rates[c])


class Variation(NamedTuple):
    noisy: Float32_2D  # (channels, positions)
    duals: Writable[Float32_3D]  # (2, channels, positions): down and across, zero outside the image
    ahead: Writable[Float32_3D]  # likewise: the extrapolated duals
    estimate: Writable[Float32_2D]  # the noisy planes plus the divergence of ``ahead``
    weights: Float32_1D  # (channels,)


@kernel
def total_variation(queue: Queue, state: Variation, grid: Grid, height: int, momentum: float) -> None:
    """Half a step of accelerated dual projection: the duals, or with a negative momentum the estimate."""
    down, duals, ahead, estimate = grid.stride, state.duals, state.ahead, state.estimate
    for tile in claim(queue):
        for c in range(len(estimate)):
            for y in range(tile * ROWS, min((tile + 1) * ROWS, height)):
                for x in range(0, grid.columns, LANES):
                    at = grid.origin + y * down + x
                    p, q = load(ahead, (0, c, at)), load(ahead, (1, c, at))
                    if momentum < 0:
                        divergence = (p - load(ahead, (0, c, at - down))) + (q - load(ahead, (1, c, at - 1)))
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
                        store(ahead, (axis, c, at), value + (value - load(duals, (axis, c, at))) * momentum)
                        store(duals, (axis, c, at), value)


@kernel
def smooth_columns(queue: Queue, plane: Writable[Float32_2D], drifts: Float32_2D, noise: float) -> None:
    """Kalman-smooth each column in place, as a random walk whose step into a pixel has variance ``drifts``.

    Both are ``(rows, whole vectors)``, and a tile is one vector of columns.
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
