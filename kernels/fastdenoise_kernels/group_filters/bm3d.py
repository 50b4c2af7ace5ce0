"""BM3D's collaborative filter: transform each group in 3-D, shrink the coefficients, invert, and aggregate.

The transform is separable. It runs down a patch's columns, along its rows, and then across the group's members
(Haar). Within a patch it is bior1.5 in the hard-thresholding stage and the DCT in the Wiener stage.

Overlapping patches hold the same columns, so the column transform is done once for each position, not once for
each patch. `filter_groups` moves down a tile (see `layout`), one channel at a time, with a ring buffer of the
rows that the search window covers:

1. `_load_row`: as a row enters the buffer, transform the column of 8 pixels below each of its positions. The 8
   coefficients make one *cell*, so a patch is 8 cells side by side.
2. `_forward_rows`: for each member of a group, transform across its 8 cells.
3. `_shrink_group`: Haar across the members, threshold or scale by the Wiener gain, and invert the Haar.
4. `_inverse_rows`: invert step 2, and add the weighted result to the buffer's estimates.
5. `_flush_row`: as a row leaves the buffer, invert step 1 and add it to the sums. The inverse is linear, so it is
   done once for all the estimates that fell on a cell.

In steps 2 to 4, the 8 lanes of a segment (see `simd.segments`) are the 8 vertical frequencies, and each segment
of a vector works on a different group. ``u`` is the horizontal frequency.

Traced functions cannot branch at run time, so their callers spell out ``wiener`` and the group size as constants.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..layout import Groups, Sums, Tiles, offset_index, reference
from ..policy import Queue, allocator, claim, inline, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Float32_3D, Float32_4D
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
"""The Wiener gain of a group's mean adds this multiple of the pilot's variance across members to the pilot's power.
So the mean is shrunk only where the members agree."""
_LEAST_ENERGY = 1e-3  # bounds the weight of a group whose coefficients are all removed


class StageInputs(NamedTuple):
    noisy: Float32_2D  # (channels, positions)
    pilot: Float32_2D  # (channels, positions): the first stage's estimate, which only the Wiener stage reads
    wiener: bool  # Wiener filtering, or else hard thresholding
    radius: int  # of the search window, in pixels
    # (channels, 8, group size, LANES), by u, Haar coefficient and vertical frequency (repeated in each segment):
    # the squared threshold, or the noise variance in the Wiener gain. The transforms are not normalised, so it
    # includes their squared norms.
    noise_power: Float32_4D
    # (channels, 8, LANES), by u and vertical frequency: each 2-D coefficient's noise variance, 1 for white noise.
    variances: Float32_3D
    taper: Float32_1D  # (8,): the Kaiser window that weighs a patch's pixels, along each axis
    member_weights: Float32_1D  # (group size,): a factor on each member's weight, by rank
    skip_chroma_rows: bool  # whether channels after the first skip every other row of references, for speed


class _RingBuffer(NamedTuple):
    """The cells that one row of a tile's references can reach. Row ``y`` of the tile is kept in ``y % rows``."""

    noisy: np.ndarray  # float32 (rows * width * 8,): the 8 column coefficients of each cell
    pilot: np.ndarray  # likewise
    estimates: np.ndarray  # likewise: weighted sums of filtered coefficients
    weights: np.ndarray  # float32 (rows * width,): summed weights of the patches whose corner is at each cell
    offsets: np.ndarray  # int64 (search offsets,): `Groups.offsets` in cells, from the window's top left
    rows: int  # 2 * radius + 1
    width: int  # cells in a row: a multiple of LANES


class _GroupBuffer(NamedTuple):
    """Scratch for the ``SEGMENTS`` groups that are filtered together."""

    cells: np.ndarray  # int64 (group size, SEGMENTS): the cell of each member's corner
    noisy: np.ndarray  # float32 (group size, 8, LANES): 2-D coefficients by rank and u, filtered in place
    pilot: np.ndarray  # likewise
    weights: np.ndarray  # float32 (LANES,): each group's weight, in all lanes of its segment


@allocator
def _new_ring(groups: Groups, radius: int) -> _RingBuffer:
    rows, width = 2 * radius + 1, (LANES - 1) * groups.grid.step + 2 * radius + PATCH
    width += -width % LANES
    offsets, cells = np.empty(len(groups.offsets), np.int64), rows * width
    for index in range(len(offsets)):
        offset = groups.offsets[index] + radius * (groups.grid.stride + 1)
        # The same row and column, with the buffer's width as the stride.
        offsets[index] = offset - offset // groups.grid.stride * (groups.grid.stride - width)
    spectra = PATCH * cells
    return _RingBuffer(floats(spectra), floats(spectra), floats(spectra), floats(cells), offsets, rows, width)


def _transform(wiener: bool) -> Transform:
    return DCT if wiener else BIOR


def _columns(cells: Sequence[int]) -> list[list[int]]:
    """``[x][segment]``: where in the buffer the cell ``x`` right of each segment's cell starts."""
    return [[(cell + x) * PATCH for cell in cells] for x in range(PATCH)]


def _vector_columns(cell: int) -> list[list[int]]:
    """`_columns` for ``LANES`` consecutive cells."""
    return _columns([cell + x for x in range(0, LANES, 8)])


@traced
def _forward_columns(planes: np.ndarray, at: Any, spectra: np.ndarray, cell: int, wiener: bool) -> None:
    """Fill ``LANES`` cells of ``spectra`` from the columns below ``at``: a channel, position and stride."""
    channel, position, stride = at
    rows = _transform(wiener).forward([load(planes, (channel, position + y * stride)) for y in range(PATCH)])
    for starts, column in zip(_vector_columns(cell), transpose_segments(rows), strict=True):
        store_segments(spectra, starts, column)


@traced
def _inverse_columns(
    planes: np.ndarray, at: Any, ring: _RingBuffer, cell: int, taper: np.ndarray, wiener: bool
) -> None:
    """Add the estimates in ``LANES`` cells to ``planes`` as pixels, tapered vertically, and clear the cells."""
    channel, position, stride = at
    columns = [load_segments(ring.estimates, starts) for starts in _vector_columns(cell)]
    for y, row in enumerate(_transform(wiener).inverse(transpose_segments(columns))):
        accumulate(planes, (channel, position + y * stride), row * taper[y])
        store(ring.estimates, cell * PATCH + y * LANES, 0.0)


@routine
def _load_row(ring: _RingBuffer, y: int, corner: tuple[int, int, int], stage: StageInputs) -> None:
    """Bring row ``y`` into the buffer. ``corner`` is the channel, the position of row 0, and the stride."""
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
    """Move the estimates and weights of row ``y`` from the buffer to ``sums``."""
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
    """Finish the 2-D transform of one member of each group."""
    columns = _member_columns(group, rank)
    for source, target in [(ring.noisy, group.noisy), (ring.pilot, group.pilot)][: 1 + wiener]:
        for u, value in enumerate(_transform(wiener).forward([load_segments(source, at) for at in columns])):
            store(target, (rank, u), value)


@traced
def _inverse_rows(
    ring: _RingBuffer, group: _GroupBuffer, rank: int, column_weights: Sequence[Vec], wiener: bool
) -> None:
    """Invert `_forward_rows`, and add the weighted member to the buffer's estimates."""
    values = _transform(wiener).inverse([load(group.noisy, (rank, u)) for u in range(PATCH)])
    for starts, value, weight in zip(_member_columns(group, rank), values, column_weights, strict=True):
        add_segments(ring.estimates, starts, value * weight)


@traced
def _column_weights(weight: Vec, taper: np.ndarray) -> list[Vec]:
    """A member's weight for each of its columns, tapered horizontally."""
    return [weight * taper[x] for x in range(PATCH)]


@traced
def _shrink_frequency(
    group: _GroupBuffer, noise_power: np.ndarray, index: Sequence[int], size: int, wiener: bool
) -> Vec:
    """Filter one horizontal frequency across the members, in place. Returns the sum of squared gains."""
    channel, u = index
    values = haar([load(group.noisy, (rank, u)) for rank in range(size)])
    pilots = haar([load(group.pilot, (rank, u)) for rank in range(size)]) if wiener else values
    # Each sum has two halves, so that an addition need not wait for the one before.
    energy, member_variance, supports = [splat(0.0)] * 2, [splat(0.0)] * 2, haar_supports(size)
    # Here `rank` counts Haar coefficients. The mean, 0, comes last, as it needs the variance from the others.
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
    """Shrink the groups' coefficients. Returns each group's weight: the inverse of the noise variance left in it."""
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
    """Set ``group.cells`` for the references from ``column`` on. Their windows start in the buffer's row ``top``."""
    for rank in range(groups.size):
        for segment in range(SEGMENTS):
            cell = top * ring.width + (column % LANES + segment) * groups.grid.step
            cell += ring.offsets[offset_index(groups, row, column + segment, rank)]
            group.cells[rank, segment] = cell - len(ring.weights) if cell >= len(ring.weights) else cell


@routine
def _filter_and_aggregate(
    group: _GroupBuffer, ring: _RingBuffer, stage: StageInputs, channel: int, valid: int
) -> None:
    """Filter the groups and add them to the buffer. Only the first ``valid`` lie within the grid and count."""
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
            cell = np.uintp(group.cells[rank, segment])
            ring.weights[cell] += group.weights[8 * segment] * stage.member_weights[rank]


@kernel
def filter_groups(queue: Queue, tiles: Tiles, groups: Groups, stage: StageInputs, sums: Sums) -> None:
    """Filter every group of 4, 8, 16 or 32 patches in every channel, and add the estimates to ``sums``.

    ``sums.weights`` has a plane for each channel, as each has weights of its own.
    """
    grid, size, ring = groups.grid, groups.size, _new_ring(groups, stage.radius)
    cells, last_row = np.empty((size, SEGMENTS), np.int64), len(groups.keys) - 1
    group = _GroupBuffer(cells, floats(size, PATCH, LANES), floats(size, PATCH, LANES), floats(LANES))
    for tile in claim(queue):
        first, count, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2] * LANES
        height = (count - 1) * grid.step + ring.rows  # rows in which a member's corner can lie
        for channel in range(len(stage.noisy)):
            corner = (channel, reference(grid, first, left) - stage.radius * (grid.stride + 1), grid.stride)
            for y in range(ring.rows - 1):
                _load_row(ring, y, corner, stage)
            # The buffer holds the rows from `top` on. At every `step`, they are what a row of references
            # searches.
            for top in range(height):
                if top + ring.rows <= height:
                    _load_row(ring, top + ring.rows - 1, corner, stage)
                    row = first + top // grid.step
                    skipped = stage.skip_chroma_rows and channel > 0 and row % 2 == 1 and row < last_row
                    if top % grid.step == 0 and not skipped:
                        for column in range(left, min(left + LANES, grid.columns), SEGMENTS):
                            _locate_members(group, ring, groups, row, column, top % ring.rows)
                            _filter_and_aggregate(group, ring, stage, channel, grid.columns - column)
                _flush_row(ring, top, corner, stage, sums)
