"""Correlation with small filters, in two dimensions and in one."""

from collections.abc import Sequence

import numpy as np

from ..layout import Grid
from ..policy import Queue, claim, kernel
from ..signatures import Float32_1D, Float32_2D, Float32_3D, Writable
from ..simd import LANES, Vec, load, splat, store, traced, zero_vectors

ROWS_PER_TILE = 8
"""These rows are summed together, so that each load serves them all."""


@traced
def _add_taps(sums: Sequence[Vec], pixels: Vec, taps: np.ndarray, at: Sequence[int]) -> list[Vec]:
    channel, x, y = at
    return [
        value + pixels * taps[channel, x, y + (ROWS_PER_TILE - 1 - row)] for row, value in enumerate(sums)
    ]


@traced
def _store_rows(out: np.ndarray, at: Sequence[int], stride: int, sums: Sequence[Vec]) -> None:
    for row, value in enumerate(sums):
        store(out, (at[0], at[1] + row * stride), value)


@kernel
def correlate(
    queue: Queue, planes: Float32_2D, grid: Grid, taps: Float32_3D, out: Writable[Float32_2D]
) -> None:
    """Correlate ``(channels, positions)`` planes with centred squares of side ``grid.patch``, into ``out``.

    ``taps`` is ``(channels, side, side + 2 * pad)``, with ``pad = ROWS_PER_TILE - 1`` zeros at both ends of its
    last axis. ``taps[channel, x, pad + y]`` weighs the pixel at ``(y, x)`` in the square.
    """
    for tile in claim(queue):
        for channel in range(len(planes)):
            for left in range(0, grid.columns, LANES):
                at = grid.origin + tile * ROWS_PER_TILE * grid.stride + left
                corner, sums = at - grid.patch // 2 * (grid.stride + 1), zero_vectors(ROWS_PER_TILE)
                for y in range(grid.patch + ROWS_PER_TILE - 1):
                    for x in range(grid.patch):
                        pixels = load(planes, (channel, corner + y * grid.stride + x))
                        sums = _add_taps(sums, pixels, taps, (channel, x, y))
                _store_rows(out, (channel, at), grid.stride, sums)


VALUES_PER_TILE = 1 << 14


@kernel
def correlate_1d(
    queue: Queue, values: Float32_1D, taps: Float32_1D, spacing: int, out: Writable[Float32_1D], add: bool
) -> None:
    """Set ``out[i]`` to ``sum(taps[k] * values[i + k * spacing])``, or ``add`` that to it.

    ``values`` and ``out`` are ``(positions,)``. A spacing of 1 filters rows, one of a stride filters columns, and
    it may be negative. Ends where the taps would leave the array are skipped. A tile is ``VALUES_PER_TILE``
    positions.
    """
    reach = (len(taps) - 1) * spacing
    first, last = (max(-reach, 0) + LANES - 1) // LANES * LANES, len(values) - max(reach, 0) - LANES
    for tile in claim(queue):
        for at in range(max(tile * VALUES_PER_TILE, first), min((tile + 1) * VALUES_PER_TILE, last), LANES):
            value = load(out, at) if add else splat(0.0)
            for k in range(len(taps)):
                value += load(values, at + k * spacing) * taps[k]
            store(out, at, value)
