"""Explicit time steps of Perona-Malik diffusion and mean curvature motion."""

from typing import NamedTuple

from ..layout import Grid
from ..policy import Queue, claim, inline, kernel
from ..signatures import Float32_1D, Float32_2D, Writable
from ..simd import LANES, Vec, load, store

ROWS_PER_TILE = 32
_FLAT = 1e-3  # a squared gradient this small has no direction


class Diffusion(NamedTuple):
    curvature: bool  # mean curvature motion, or else Perona and Malik's diffusion
    rates: Float32_1D  # (channels,): each plane's time step
    contrast: float  # in sigmas: the difference between neighbours at which diffusion is halved


@inline
def _flux(difference: Vec, diffusion: Diffusion) -> Vec:
    return difference / (1.0 + difference * difference * (1 / diffusion.contrast**2))


@kernel
def evolve(
    queue: Queue, planes: Float32_2D, grid: Grid, height: int, diffusion: Diffusion, out: Writable[Float32_2D]
) -> None:
    """Write ``(channels, positions)`` planes, one time step on, to ``out``. The image has ``height`` rows."""
    down = grid.stride
    for tile in claim(queue):
        for c in range(len(planes)):
            for y in range(tile * ROWS_PER_TILE, min((tile + 1) * ROWS_PER_TILE, height)):
                for at in range(grid.origin + y * down, grid.origin + y * down + grid.columns, LANES):
                    own = load(planes, (c, at))
                    west, east = load(planes, (c, at - 1)) - own, load(planes, (c, at + 1)) - own
                    north, south = load(planes, (c, at - down)) - own, load(planes, (c, at + down)) - own
                    if diffusion.curvature:
                        dx, dy = (east - west) * 0.5, (south - north) * 0.5
                        mixed = load(planes, (c, at + down + 1)) - load(planes, (c, at + down - 1))
                        mixed -= load(planes, (c, at - down + 1)) - load(planes, (c, at - down - 1))
                        along = (east + west) * (dy * dy + _FLAT) + (north + south) * (dx * dx + _FLAT)
                        change = (along - mixed * 0.5 * dx * dy) / (dx * dx + dy * dy + 2 * _FLAT)
                    else:
                        change = _flux(west, diffusion) + _flux(east, diffusion)
                        change = change + _flux(north, diffusion) + _flux(south, diffusion)
                    store(out, (c, at), own + change * diffusion.rates[c])
