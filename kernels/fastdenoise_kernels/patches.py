"""Patches into lanes, and weighted estimates back into the image.

In *lane form* pixel ``i`` of ``LANES`` patches is one vector. Pixels run row by row, channel after channel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .algebra.matrices import Matrix
from .groups import Grid, Groups, Sums, member
from .policy import allocator, inline, routine
from .simd import (
    LANES,
    OCTETS,
    Vec,
    add_octets,
    floats,
    lane_numbers,
    load,
    load_octets,
    select,
    splat,
    store,
    traced,
    transpose_octets,
)

MAX_PATCH = 16


class Cursor(NamedTuple):
    """Where one bundle's patches are, and the scratch to move them."""

    corners: np.ndarray  # int64 (LANES,)
    weights: np.ndarray  # float32 (LANES,): 1 for a reference, 0 for a lane past the last
    rows: np.ndarray  # float32 (MAX_PATCH * 2, 8, LANES)
    spare: np.ndarray  # float32 (8, LANES)
    patch: int
    stride: int


class Slot(NamedTuple):
    """A place for patches in lane form: pixel ``i`` starts at ``values[start + i * step]``."""

    values: np.ndarray  # flat float32
    start: int
    step: int


@allocator
def new_cursor(grid: Grid) -> Cursor:
    weights, rows, spare = floats(LANES), floats(2 * MAX_PATCH, 8, LANES), floats(8, LANES)
    return Cursor(np.empty(LANES, np.int64), weights, rows, spare, grid.patch, grid.stride)


@inline
def point(cursor: Cursor, groups: Groups, row: int, bundle: int, rank: int) -> None:
    """Aim at the ``rank``-th members of a bundle's groups."""
    for lane in range(LANES):
        cursor.corners[lane] = member(groups, row, bundle * LANES + lane, rank)
    store(cursor.weights, 0, select(lane_numbers() < groups.grid.columns - bundle * LANES, 1.0, 0.0))


def _octet_starts(corners: np.ndarray, channel: int, lane: int, offset: int) -> list[tuple[int, int]]:
    return [(channel, corners[8 * octet + lane] + offset) for octet in range(OCTETS)]


@traced
def _read_columns(planes: np.ndarray, channel: int, cursor: Cursor, offset: int) -> None:
    rows = [load_octets(planes, _octet_starts(cursor.corners, channel, lane, offset)) for lane in range(8)]
    for x, column in enumerate(transpose_octets(rows)):
        store(cursor.spare, x, column)


@routine
def gather(planes: np.ndarray, cursor: Cursor, slot: Slot) -> None:
    """Read the cursor's patches from all ``planes``."""
    at = slot.start
    for channel in range(len(planes)):
        for y in range(cursor.patch):
            for left in range(0, cursor.patch, 8):
                _read_columns(planes, channel, cursor, y * cursor.stride + left)
                for x in range(min(8, cursor.patch - left)):
                    store(slot.values, at, load(cursor.spare, x))
                    at += slot.step


@traced
def _columns_to_rows(cursor: Cursor, piece: int) -> None:
    for lane, row in enumerate(transpose_octets([load(cursor.spare, x) for x in range(8)])):
        store(cursor.rows, (piece, lane), row)


@traced
def _add_row(values: np.ndarray, place: Sequence[int], cursor: Cursor, piece: int) -> None:
    channel, lane, offset = place
    add_octets(values, _octet_starts(cursor.corners, channel, lane, offset), load(cursor.rows, (piece, lane)))


@routine
def scatter(sums: Sums, cursor: Cursor, slot: Slot, weight: Vec) -> None:
    """Add weighted estimates of the cursor's patches to all channels of ``sums``."""
    at, pieces, live = slot.start, (cursor.patch + 7) // 8, load(cursor.weights, 0) > 0.0
    for channel in range(len(sums.values)):
        for piece in range(pieces):
            for y in range(cursor.patch):
                first = at + (y * cursor.patch + 8 * piece) * slot.step
                for x in range(8):
                    value = (
                        load(slot.values, first + x * slot.step)
                        if 8 * piece + x < cursor.patch
                        else splat(0.0)
                    )
                    store(cursor.spare, x, select(live, value * weight, 0.0))
                _columns_to_rows(cursor, piece * MAX_PATCH + y)
        at += cursor.patch**2 * slot.step
        # Patch by patch: a load that overlaps a recent store must wait for it, and rows never overlap.
        for lane in range(8):
            for piece in range(pieces):
                for y in range(cursor.patch):
                    _add_row(
                        sums.values,
                        (channel, lane, y * cursor.stride + 8 * piece),
                        cursor,
                        piece * MAX_PATCH + y,
                    )
    store(cursor.spare, 0, select(live, weight, 0.0))
    for lane in range(LANES):
        sums.weights[0, np.uintp(cursor.corners[lane])] += cursor.spare[0, lane]


@inline
def remove_mean(slot: Slot, pixels: int) -> Vec:
    """Centre each patch on its own mean, and return that."""
    mean = splat(0.0)
    for i in range(pixels):
        mean += load(slot.values, slot.start + i * slot.step)
    mean *= 1 / pixels
    add_level(slot, pixels, -mean)
    return mean


@inline
def add_level(slot: Slot, pixels: int, level: Vec) -> None:
    for i in range(pixels):
        at = slot.start + i * slot.step
        store(slot.values, at, load(slot.values, at) + level)


@routine
def gather_group(
    planes: np.ndarray, cursor: Cursor, groups: Groups, place: tuple[int, int], group: Matrix
) -> None:
    """Read a bundle's groups, one patch to a row. ``place`` is its grid row and bundle."""
    for rank in range(group.rows):
        point(cursor, groups, place[0], place[1], rank)
        gather(planes, cursor, Slot(group.values, rank * group.down, group.across))


@routine
def scatter_group(
    sums: Sums, cursor: Cursor, groups: Groups, place: tuple[int, int], group: Matrix, weight: Vec
) -> None:
    for rank in range(group.rows):
        point(cursor, groups, place[0], place[1], rank)
        scatter(sums, cursor, Slot(group.values, rank * group.down, group.across), weight)
