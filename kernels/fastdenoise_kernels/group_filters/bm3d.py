"""BM3D's group filter: a 3-D transform, shrinkage, and the way back.

The transform down a patch's columns is shared by all patches that hold those columns. So it is taken once for
each position of a tile, into a ring of rows that follows the references down, and undone once for the summed
estimates. A patch is then eight segments in a row, and each segment of a vector belongs to a different group.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..layout import Groups, Sums, offset_index, reference
from ..policy import Queue, allocator, claim, inline, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Float32_3D, Float32_4D, Int64_2D
from ..simd import (
    LANES,
    SEGMENTS,
    Vec,
    accumulate,
    add_segments,
    floats,
    lane_numbers,
    load,
    load_segments,
    maximum,
    segment_totals,
    select,
    splat,
    store,
    store_segments,
    traced,
    transpose_segments,
)
from .transforms import BIOR, DCT, Transform, haar, haar_supports, haar_transposed

PATCH = 8
MEMBER_VARIANCE_WEIGHT = 12.0
"""In the Wiener gain of a group's mean, the pilot's variance across the group counts this many times too."""
_LEAST_ENERGY = 1e-3  # bounds the weight of a group that keeps nothing


class StageInputs(NamedTuple):
    noisy: Float32_2D  # (channels, positions)
    pilot: Float32_2D  # likewise; read by the Wiener stage only
    wiener: bool
    radius: int  # of the search
    # (channels, 8, group size, LANES), by horizontal frequency, Haar coefficient, vertical frequency:
    # the square of the threshold, or the noise variance that the Wiener gain assumes.
    noise_power: Float32_4D
    variances: Float32_3D  # (channels, 8, LANES): each 2-D coefficient's share in a group's weight
    taper: Float32_1D  # (8,)
    member_weights: Float32_1D  # (group size,): each member's weight, nearest first
    skip_chroma_rows: bool  # whether the channels after the first leave out every other row of references


class _RingBuffer(NamedTuple):
    """The rows within reach of one row of references. A place holds the spectrum of the column below it."""

    noisy: np.ndarray  # flat float32, eight to a place, like the next two
    pilot: np.ndarray
    estimates: np.ndarray
    weights: np.ndarray  # float32, one to a place
    offsets: np.ndarray  # as in `Groups`, in places from the corner of a reference's window
    rows: int
    width: int


class _GroupBuffer(NamedTuple):
    """``SEGMENTS`` groups at work."""

    cells: np.ndarray  # int64 (size, SEGMENTS)
    noisy: np.ndarray  # float32 (size, 8, LANES), by horizontal frequency; filtered in place
    pilot: np.ndarray
    weights: np.ndarray  # float32 (LANES,)


@allocator
def _new_ring(groups: Groups, radius: int) -> _RingBuffer:
    rows, width = 2 * radius + 1, (LANES - 1) * groups.grid.step + 2 * radius + PATCH
    width += -width % LANES
    offsets, cells = np.empty(len(groups.offsets), np.int64), rows * width
    for index in range(len(offsets)):
        offset = groups.offsets[index] + radius * (groups.grid.stride + 1)
        offsets[index] = offset - offset // groups.grid.stride * (groups.grid.stride - width)
    spectra = PATCH * cells
    return _RingBuffer(floats(spectra), floats(spectra), floats(spectra), floats(cells), offsets, rows, width)


def _transform(wiener: bool) -> Transform:
    return DCT if wiener else BIOR


def _columns(cells: Sequence[int]) -> list[list[int]]:
    """Where the spectra of eight columns lie, from a place for each segment."""
    return [[(cell + x) * PATCH for cell in cells] for x in range(PATCH)]


def _vector_columns(cell: int) -> list[list[int]]:
    return _columns([cell + x for x in range(0, LANES, 8)])


@traced
def _forward_columns(planes: np.ndarray, at: Any, spectra: np.ndarray, cell: int, wiener: bool) -> None:
    channel, position, stride = at
    rows = _transform(wiener).forward([load(planes, (channel, position + y * stride)) for y in range(PATCH)])
    for starts, column in zip(_vector_columns(cell), transpose_segments(rows), strict=True):
        store_segments(spectra, starts, column)


@traced
def _inverse_columns(
    planes: np.ndarray, at: Any, ring: _RingBuffer, cell: int, taper: np.ndarray, wiener: bool
) -> None:
    channel, position, stride = at
    columns = [load_segments(ring.estimates, starts) for starts in _vector_columns(cell)]
    for y, row in enumerate(_transform(wiener).inverse(transpose_segments(columns))):
        accumulate(planes, (channel, position + y * stride), row * taper[y])
        store(ring.estimates, cell * PATCH + y * LANES, 0.0)


@routine
def _load_row(ring: _RingBuffer, y: int, corner: tuple[int, int, int], stage: StageInputs) -> None:
    channel, position, stride = corner
    for x in range(0, ring.width, LANES):
        at, cell = (channel, position + y * stride + x, stride), y % ring.rows * ring.width + x
        if stage.wiener:
            _forward_columns(stage.noisy, at, ring.noisy, cell, True)
            _forward_columns(stage.pilot, at, ring.pilot, cell, True)
        else:
            _forward_columns(stage.noisy, at, ring.noisy, cell, False)


@routine
def _flush_row(
    ring: _RingBuffer, y: int, corner: tuple[int, int, int], stage: StageInputs, sums: Sums
) -> None:
    channel, position, stride = corner
    for x in range(0, ring.width, LANES):
        at, cell = (channel, position + y * stride + x, stride), y % ring.rows * ring.width + x
        if stage.wiener:
            _inverse_columns(sums.values, at, ring, cell, stage.taper, True)
        else:
            _inverse_columns(sums.values, at, ring, cell, stage.taper, False)
        accumulate(sums.weights, (channel, at[1]), load(ring.weights, cell))
        store(ring.weights, cell, 0.0)


def _member_columns(group: _GroupBuffer, rank: int) -> list[list[int]]:
    return _columns([group.cells[rank, segment] for segment in range(SEGMENTS)])


@traced
def _forward_rows(ring: _RingBuffer, group: _GroupBuffer, rank: int, wiener: bool) -> None:
    columns = _member_columns(group, rank)
    for source, target in [(ring.noisy, group.noisy), (ring.pilot, group.pilot)][: 1 + wiener]:
        for u, value in enumerate(_transform(wiener).forward([load_segments(source, at) for at in columns])):
            store(target, (rank, u), value)


@traced
def _inverse_rows(
    ring: _RingBuffer, group: _GroupBuffer, rank: int, column_weights: Sequence[Vec], wiener: bool
) -> None:
    values = _transform(wiener).inverse([load(group.noisy, (rank, u)) for u in range(PATCH)])
    for starts, value, weight in zip(_member_columns(group, rank), values, column_weights, strict=True):
        add_segments(ring.estimates, starts, value * weight)


@traced
def _column_weights(weight: Vec, taper: np.ndarray) -> list[Vec]:
    return [weight * taper[x] for x in range(PATCH)]


@traced
def _shrink_frequency(
    group: _GroupBuffer, noise_power: np.ndarray, index: Sequence[int], size: int, wiener: bool
) -> Vec:
    """Filter one horizontal frequency across the group, in place. Returns the sum of squared gains."""
    channel, u = index
    values = haar([load(group.noisy, (rank, u)) for rank in range(size)])
    pilots = haar([load(group.pilot, (rank, u)) for rank in range(size)]) if wiener else values
    energy, member_variance, supports = [splat(0.0)] * 2, [splat(0.0)] * 2, haar_supports(size)
    for rank in reversed(range(size)):
        power, noise = pilots[rank] * pilots[rank], load(noise_power, (channel, u, rank))
        if rank and wiener:
            member_variance[rank % 2] += power * (1 / supports[rank])
        elif wiener:
            power += (member_variance[0] + member_variance[1]) * MEMBER_VARIANCE_WEIGHT
        gain = power / (power + noise) if wiener else select(power > noise, 1.0, 0.0)
        energy[rank % 2] += gain * gain
        values[rank] *= gain * (1 / supports[rank])
    for rank, value in enumerate(haar_transposed(values)):
        store(group.noisy, (rank, u), value)
    return energy[0] + energy[1]


@routine
def _shrink_group(stage: StageInputs, channel: int, group: _GroupBuffer) -> Vec:
    """Shrink a group's coefficients and return its weight, the inverse of the noise left in it."""
    energy, noise_power, size = splat(0.0), stage.noise_power, len(group.cells)
    for u in range(PATCH):
        at = (channel, u)
        if stage.wiener:
            if size == 32:
                kept = _shrink_frequency(group, noise_power, at, 32, True)
            elif size == 16:
                kept = _shrink_frequency(group, noise_power, at, 16, True)
            elif size == 8:
                kept = _shrink_frequency(group, noise_power, at, 8, True)
            else:
                kept = _shrink_frequency(group, noise_power, at, 4, True)
        elif size == 16:
            kept = _shrink_frequency(group, noise_power, at, 16, False)
        elif size == 32:
            kept = _shrink_frequency(group, noise_power, at, 32, False)
        elif size == 8:
            kept = _shrink_frequency(group, noise_power, at, 8, False)
        else:
            kept = _shrink_frequency(group, noise_power, at, 4, False)
        energy += kept * load(stage.variances, at)
    return 1.0 / maximum(segment_totals(energy), _LEAST_ENERGY)


@inline
def _locate_members(
    group: _GroupBuffer, ring: _RingBuffer, groups: Groups, row: int, column: int, top: int
) -> None:
    """Find the members of the references from ``column`` on, whose windows start in the ring's row ``top``."""
    for rank in range(groups.size):
        for segment in range(SEGMENTS):
            cell = top * ring.width + (column % LANES + segment) * groups.grid.step
            cell += ring.offsets[offset_index(groups, row, column + segment, rank)]
            group.cells[rank, segment] = cell - len(ring.weights) if cell >= len(ring.weights) else cell


@routine
def _filter_and_aggregate(
    group: _GroupBuffer, ring: _RingBuffer, stage: StageInputs, channel: int, valid: int
) -> None:
    """Filter the groups, and add the first ``valid`` of them to the ring's estimates."""
    for rank in range(len(group.cells)):
        if stage.wiener:
            _forward_rows(ring, group, rank, True)
        else:
            _forward_rows(ring, group, rank, False)
    weight = select(lane_numbers() < 8 * valid, _shrink_group(stage, channel, group), 0.0)
    store(group.weights, 0, weight)
    for rank in range(len(group.cells)):
        column_weights = _column_weights(weight * stage.member_weights[rank], stage.taper)
        if stage.wiener:
            _inverse_rows(ring, group, rank, column_weights, True)
        else:
            _inverse_rows(ring, group, rank, column_weights, False)
        for segment in range(SEGMENTS):
            ring.weights[np.uintp(group.cells[rank, segment])] += (
                group.weights[8 * segment] * stage.member_weights[rank]
            )


@kernel
def filter_groups(queue: Queue, tiles: Int64_2D, groups: Groups, stage: StageInputs, sums: Sums) -> None:
    """Filter every group of 4, 8, 16 or 32 patches in every channel, and add the estimates to ``sums``."""
    grid, size, ring = groups.grid, groups.size, _new_ring(groups, stage.radius)
    cells = np.empty((size, SEGMENTS), np.int64)
    group = _GroupBuffer(cells, floats(size, PATCH, LANES), floats(size, PATCH, LANES), floats(LANES))
    for tile in claim(queue):
        first, count, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2] * LANES
        height = (count - 1) * grid.step + ring.rows
        for channel in range(len(stage.noisy)):
            corner = (channel, reference(grid, first, left) - stage.radius * (grid.stride + 1), grid.stride)
            for y in range(ring.rows - 1):
                _load_row(ring, y, corner, stage)
            for top in range(height):
                if top + ring.rows <= height:
                    _load_row(ring, top + ring.rows - 1, corner, stage)
                    row = first + top // grid.step
                    skipped = (
                        stage.skip_chroma_rows and channel > 0 and row % 2 == 1 and row < len(groups.keys) - 1
                    )
                    if top % grid.step == 0 and not skipped:
                        for column in range(left, min(left + LANES, grid.columns), SEGMENTS):
                            _locate_members(group, ring, groups, row, column, top % ring.rows)
                            _filter_and_aggregate(group, ring, stage, channel, grid.columns - column)
                _flush_row(ring, top, corner, stage, sums)
