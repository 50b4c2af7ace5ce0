"""BM3D's group filter: a 3-D transform, shrinkage, and the way back.

An 8x8 patch is eight vectors. Each octet of lanes belongs to a different group.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .groups import Groups, Sums, member
from .policy import Queue, claim, kernel, routine
from .simd import (
    LANES,
    OCTETS,
    Vec,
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
    traced,
    transpose_octets,
)
from .transforms import BIOR, DCT, haar, haar_supports, haar_transposed

PATCH = 8
_LEAST_ENERGY = 1e-3  # bounds the weight of a group that keeps nothing


class Stage(NamedTuple):
    noisy: np.ndarray  # float32 (channels, positions)
    pilot: np.ndarray  # likewise; read by the Wiener stage only
    wiener: bool
    # float32 (channels, 8, group size, LANES), by horizontal frequency, Haar coefficient, vertical frequency:
    # the square of the threshold, or the noise variance that the Wiener gain assumes.
    levels: np.ndarray
    variances: np.ndarray  # float32 (channels, 8, LANES): each 2-D coefficient's share in a group's weight
    window: np.ndarray  # float32 (8, LANES)


def _two_dimensional(transform: Callable[[Sequence[Vec]], list[Vec]], rows: Sequence[Vec]) -> list[Vec]:
    return transform(transpose_octets(transform(rows)))


def _starts(where: np.ndarray, rank: int, channel: int, stride: int) -> list[list[tuple[int, int]]]:
    corners = [where[rank, octet] for octet in range(OCTETS)]
    return [[(channel, corner + y * stride) for corner in corners] for y in range(PATCH)]


@traced
def _analyse(planes: np.ndarray, place: Any, rank: int, group: np.ndarray, wiener: bool) -> None:
    where, channel, stride = place
    rows = [load_octets(planes, starts) for starts in _starts(where, rank, channel, stride)]
    for u, column in enumerate(_two_dimensional((DCT if wiener else BIOR).forward, rows)):
        store(group, (rank, u), column)


@traced
def _synthesise(group: np.ndarray, rank: int, wiener: bool) -> list[Vec]:
    return _two_dimensional((DCT if wiener else BIOR).inverse, [load(group, (rank, u)) for u in range(PATCH)])


@traced
def _add_patch(
    rows: Sequence[Vec], weight: Vec, window: np.ndarray, values: np.ndarray, place: Any, rank: int
) -> None:
    where, channel, stride = place
    for y, starts in enumerate(_starts(where, rank, channel, stride)):
        add_octets(values, starts, rows[y] * (weight * load(window, y)))


@traced
def _shrink(spectra: Any, levels: np.ndarray, index: Sequence[int], size: int, wiener: bool) -> Vec:
    """Filter one horizontal frequency across the group, in place. Returns the sum of squared gains."""
    group, guide = spectra
    channel, u = index
    values = haar([load(group, (rank, u)) for rank in range(size)])
    pilots = haar([load(guide, (rank, u)) for rank in range(size)]) if wiener else values
    energy, shrunk = [splat(0.0)] * 4, []
    for rank, (value, pilot, support) in enumerate(zip(values, pilots, haar_supports(size), strict=True)):
        power, level = pilot * pilot, load(levels, (channel, u, rank))
        gain = power / (power + level) if wiener else select(power > level, 1.0, 0.0)
        energy[rank % 4] += gain * gain
        shrunk.append(value * (gain * (1 / support)))
    for rank, value in enumerate(haar_transposed(shrunk)):
        store(group, (rank, u), value)
    return (energy[0] + energy[1]) + (energy[2] + energy[3])


@routine
def _filter_spectrum(stage: Stage, channel: int, spectra: Any, size: int) -> Vec:
    """Shrink a group's coefficients and return its weight, the inverse of the noise left in it."""
    energy, levels = splat(0.0), stage.levels
    for u in range(PATCH):
        at = (channel, u)
        if stage.wiener:
            if size == 32:
                kept = _shrink(spectra, levels, at, 32, True)
            elif size == 16:
                kept = _shrink(spectra, levels, at, 16, True)
            elif size == 8:
                kept = _shrink(spectra, levels, at, 8, True)
            else:
                kept = _shrink(spectra, levels, at, 4, True)
        elif size == 16:
            kept = _shrink(spectra, levels, at, 16, False)
        elif size == 32:
            kept = _shrink(spectra, levels, at, 32, False)
        elif size == 8:
            kept = _shrink(spectra, levels, at, 8, False)
        else:
            kept = _shrink(spectra, levels, at, 4, False)
        energy += kept * load(stage.variances, at)
    return 1.0 / maximum(octet_totals(energy), _LEAST_ENERGY)


@kernel
def filter_groups(queue: Queue, tiles: np.ndarray, groups: Groups, stage: Stage, sums: Sums) -> None:
    """Filter every group of 4, 8, 16 or 32 patches in every channel, and add the estimates to ``sums``."""
    size, stride = groups.size, groups.grid.stride
    group, guide = floats(size, PATCH, LANES), floats(size, PATCH, LANES)
    where, weights = np.empty((size, OCTETS), np.int64), floats(LANES)

    for tile in claim(queue):
        first, count, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2] * LANES
        for channel in range(len(stage.noisy)):
            place = (where, channel, stride)
            for row in range(first, first + count):
                for column in range(left, min(left + LANES, groups.grid.columns), OCTETS):
                    for rank in range(size):
                        for octet in range(OCTETS):
                            where[rank, octet] = member(groups, row, column + octet, rank)
                    for rank in range(size):
                        if stage.wiener:
                            _analyse(stage.noisy, place, rank, group, True)
                            _analyse(stage.pilot, place, rank, guide, True)
                        else:
                            _analyse(stage.noisy, place, rank, group, False)
                    weight = _filter_spectrum(stage, channel, (group, guide), size)
                    weight = select(lane_numbers() < 8 * (groups.grid.columns - column), weight, 0.0)
                    store(weights, 0, weight)
                    for rank in range(size):
                        rows = (
                            _synthesise(group, rank, True)
                            if stage.wiener
                            else _synthesise(group, rank, False)
                        )
                        _add_patch(rows, weight, stage.window, sums.values, place, rank)
                        for octet in range(OCTETS):
                            sums.weights[channel, np.uintp(where[rank, octet])] += weights[8 * octet]
