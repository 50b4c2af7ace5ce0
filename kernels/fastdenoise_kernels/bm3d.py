"""BM3D's group filter: a 3-D transform, shrinkage, and the way back.

The transform down a patch's columns is shared by all patches that hold those columns. So it is taken once for
each position of a tile, into a ring of rows that follows the references down, and undone once for the summed
estimates. A patch is then eight octets in a row, and each octet of a vector belongs to a different group.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .groups import Groups, Sums, offset_index, reference
from .policy import Queue, allocator, claim, inline, kernel, routine
from .signatures import Float32_1D, Float32_2D, Float32_3D, Float32_4D, Int64_2D
from .simd import (
    LANES,
    OCTETS,
    Vec,
    accumulate,
    add_octets,
    floats,
    lane_numbers,
    load,
    load_octets,
    maximum,
    octet_totals,
    select,
    splat,
    store,
    store_octets,
    traced,
    transpose_octets,
)
from .transforms import BIOR, DCT, Transform, haar, haar_supports, haar_transposed

PATCH = 8
SPREAD = 12.0
"""In the Wiener gain of a group's mean, the pilot's variance across the group counts this many times too."""
_LEAST_ENERGY = 1e-3  # bounds the weight of a group that keeps nothing


class Stage(NamedTuple):
    noisy: Float32_2D  # (channels, positions)
    pilot: Float32_2D  # likewise; read by the Wiener stage only
    wiener: bool
    radius: int  # of the search
    # (channels, 8, group size, LANES), by horizontal frequency, Haar coefficient, vertical frequency:
    # the square of the threshold, or the noise variance that the Wiener gain assumes.
    levels: Float32_4D
    variances: Float32_3D  # (channels, 8, LANES): each 2-D coefficient's share in a group's weight
    taper: Float32_1D  # (8,)
    shares: Float32_1D  # (group size,): each member's weight, nearest first
    thinned: bool  # whether the channels after the first leave out every other row of references


class _Ring(NamedTuple):
    """The rows within reach of one row of references. A place holds the spectrum of the column below it."""

    noisy: np.ndarray  # flat float32, eight to a place, like the next two
    pilot: np.ndarray
    estimates: np.ndarray
    weights: np.ndarray  # float32, one to a place
    offsets: np.ndarray  # as in `Groups`, in places from the corner of a reference's window
    rows: int
    width: int


class _Group(NamedTuple):
    """``OCTETS`` groups at work."""

    places: np.ndarray  # int64 (size, OCTETS)
    noisy: np.ndarray  # float32 (size, 8, LANES), by horizontal frequency; filtered in place
    pilot: np.ndarray
    weights: np.ndarray  # float32 (LANES,)


@allocator
def _new_ring(groups: Groups, radius: int) -> _Ring:
    rows, width = 2 * radius + 1, (LANES - 1) * groups.grid.step + 2 * radius + PATCH
    width += -width % LANES
    offsets, places = np.empty(len(groups.offsets), np.int64), rows * width
    for index in range(len(offsets)):
        offset = groups.offsets[index] + radius * (groups.grid.stride + 1)
        offsets[index] = offset - offset // groups.grid.stride * (groups.grid.stride - width)
    spectra = PATCH * places
    return _Ring(floats(spectra), floats(spectra), floats(spectra), floats(places), offsets, rows, width)


def _transform(wiener: bool) -> Transform:
    return DCT if wiener else BIOR


def _columns(places: Sequence[int]) -> list[list[int]]:
    """Where the spectra of eight columns lie, from a place for each octet."""
    return [[(place + x) * PATCH for place in places] for x in range(PATCH)]


def _vector_columns(place: int) -> list[list[int]]:
    return _columns([place + x for x in range(0, LANES, 8)])


@traced
def _read_columns(planes: np.ndarray, at: Any, spectra: np.ndarray, place: int, wiener: bool) -> None:
    channel, position, stride = at
    rows = _transform(wiener).forward([load(planes, (channel, position + y * stride)) for y in range(PATCH)])
    for starts, column in zip(_vector_columns(place), transpose_octets(rows), strict=True):
        store_octets(spectra, starts, column)


@traced
def _write_columns(
    planes: np.ndarray, at: Any, ring: _Ring, place: int, taper: np.ndarray, wiener: bool
) -> None:
    channel, position, stride = at
    columns = [load_octets(ring.estimates, starts) for starts in _vector_columns(place)]
    for y, row in enumerate(_transform(wiener).inverse(transpose_octets(columns))):
        accumulate(planes, (channel, position + y * stride), row * taper[y])
        store(ring.estimates, place * PATCH + y * LANES, 0.0)


@routine
def _admit_row(ring: _Ring, y: int, corner: tuple[int, int, int], stage: Stage) -> None:
    channel, position, stride = corner
    for x in range(0, ring.width, LANES):
        at, place = (channel, position + y * stride + x, stride), y % ring.rows * ring.width + x
        if stage.wiener:
            _read_columns(stage.noisy, at, ring.noisy, place, True)
            _read_columns(stage.pilot, at, ring.pilot, place, True)
        else:
            _read_columns(stage.noisy, at, ring.noisy, place, False)


@routine
def _retire_row(ring: _Ring, y: int, corner: tuple[int, int, int], stage: Stage, sums: Sums) -> None:
    channel, position, stride = corner
    for x in range(0, ring.width, LANES):
        at, place = (channel, position + y * stride + x, stride), y % ring.rows * ring.width + x
        if stage.wiener:
            _write_columns(sums.values, at, ring, place, stage.taper, True)
        else:
            _write_columns(sums.values, at, ring, place, stage.taper, False)
        accumulate(sums.weights, (channel, at[1]), load(ring.weights, place))
        store(ring.weights, place, 0.0)


def _member_columns(group: _Group, rank: int) -> list[list[int]]:
    return _columns([group.places[rank, octet] for octet in range(OCTETS)])


@traced
def _analyse(ring: _Ring, group: _Group, rank: int, wiener: bool) -> None:
    columns = _member_columns(group, rank)
    for source, target in [(ring.noisy, group.noisy), (ring.pilot, group.pilot)][: 1 + wiener]:
        for u, value in enumerate(_transform(wiener).forward([load_octets(source, at) for at in columns])):
            store(target, (rank, u), value)


@traced
def _synthesise(ring: _Ring, group: _Group, rank: int, window: Sequence[Vec], wiener: bool) -> None:
    values = _transform(wiener).inverse([load(group.noisy, (rank, u)) for u in range(PATCH)])
    for starts, value, weight in zip(_member_columns(group, rank), values, window, strict=True):
        add_octets(ring.estimates, starts, value * weight)


@traced
def _window(weight: Vec, taper: np.ndarray) -> list[Vec]:
    return [weight * taper[x] for x in range(PATCH)]


@traced
def _shrink(group: _Group, levels: np.ndarray, index: Sequence[int], size: int, wiener: bool) -> Vec:
    """Filter one horizontal frequency across the group, in place. Returns the sum of squared gains."""
    channel, u = index
    values = haar([load(group.noisy, (rank, u)) for rank in range(size)])
    pilots = haar([load(group.pilot, (rank, u)) for rank in range(size)]) if wiener else values
    energy, spread, supports = [splat(0.0)] * 2, [splat(0.0)] * 2, haar_supports(size)
    for rank in reversed(range(size)):
        power, level = pilots[rank] * pilots[rank], load(levels, (channel, u, rank))
        if rank and wiener:
            spread[rank % 2] += power * (1 / supports[rank])
        elif wiener:
            power += (spread[0] + spread[1]) * SPREAD
        gain = power / (power + level) if wiener else select(power > level, 1.0, 0.0)
        energy[rank % 2] += gain * gain
        values[rank] *= gain * (1 / supports[rank])
    for rank, value in enumerate(haar_transposed(values)):
        store(group.noisy, (rank, u), value)
    return energy[0] + energy[1]


@routine
def _filter_spectrum(stage: Stage, channel: int, group: _Group) -> Vec:
    """Shrink a group's coefficients and return its weight, the inverse of the noise left in it."""
    energy, levels, size = splat(0.0), stage.levels, len(group.places)
    for u in range(PATCH):
        at = (channel, u)
        if stage.wiener:
            if size == 32:
                kept = _shrink(group, levels, at, 32, True)
            elif size == 16:
                kept = _shrink(group, levels, at, 16, True)
            elif size == 8:
                kept = _shrink(group, levels, at, 8, True)
            else:
                kept = _shrink(group, levels, at, 4, True)
        elif size == 16:
            kept = _shrink(group, levels, at, 16, False)
        elif size == 32:
            kept = _shrink(group, levels, at, 32, False)
        elif size == 8:
            kept = _shrink(group, levels, at, 8, False)
        else:
            kept = _shrink(group, levels, at, 4, False)
        energy += kept * load(stage.variances, at)
    return 1.0 / maximum(octet_totals(energy), _LEAST_ENERGY)


@inline
def _locate(group: _Group, ring: _Ring, groups: Groups, row: int, column: int, top: int) -> None:
    """Find the members of the references from ``column`` on, whose windows start in the ring's row ``top``."""
    for rank in range(groups.size):
        for octet in range(OCTETS):
            place = top * ring.width + (column % LANES + octet) * groups.grid.step
            place += ring.offsets[offset_index(groups, row, column + octet, rank)]
            group.places[rank, octet] = place - len(ring.weights) if place >= len(ring.weights) else place


@routine
def _filter(group: _Group, ring: _Ring, stage: Stage, channel: int, live: int) -> None:
    """Filter the groups, and add the first ``live`` of them to the ring's estimates."""
    for rank in range(len(group.places)):
        if stage.wiener:
            _analyse(ring, group, rank, True)
        else:
            _analyse(ring, group, rank, False)
    weight = select(lane_numbers() < 8 * live, _filter_spectrum(stage, channel, group), 0.0)
    store(group.weights, 0, weight)
    for rank in range(len(group.places)):
        window = _window(weight * stage.shares[rank], stage.taper)
        if stage.wiener:
            _synthesise(ring, group, rank, window, True)
        else:
            _synthesise(ring, group, rank, window, False)
        for octet in range(OCTETS):
            ring.weights[np.uintp(group.places[rank, octet])] += group.weights[8 * octet] * stage.shares[rank]


@kernel
def filter_groups(queue: Queue, tiles: Int64_2D, groups: Groups, stage: Stage, sums: Sums) -> None:
    """Filter every group of 4, 8, 16 or 32 patches in every channel, and add the estimates to ``sums``."""
    grid, size, ring = groups.grid, groups.size, _new_ring(groups, stage.radius)
    places = np.empty((size, OCTETS), np.int64)
    group = _Group(places, floats(size, PATCH, LANES), floats(size, PATCH, LANES), floats(LANES))
    for tile in claim(queue):
        first, count, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2] * LANES
        height = (count - 1) * grid.step + ring.rows
        for channel in range(len(stage.noisy)):
            corner = (channel, reference(grid, first, left) - stage.radius * (grid.stride + 1), grid.stride)
            for y in range(ring.rows - 1):
                _admit_row(ring, y, corner, stage)
            for top in range(height):
                if top + ring.rows <= height:
                    _admit_row(ring, top + ring.rows - 1, corner, stage)
                    row = first + top // grid.step
                    left_out = stage.thinned and channel > 0 and row % 2 == 1 and row < len(groups.keys) - 1
                    if top % grid.step == 0 and not left_out:
                        for column in range(left, min(left + LANES, grid.columns), OCTETS):
                            _locate(group, ring, groups, row, column, top % ring.rows)
                            _filter(group, ring, stage, channel, grid.columns - column)
                _retire_row(ring, top, corner, stage, sums)
