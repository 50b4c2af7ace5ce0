"""The layout that the matching, filtering and aggregation kernels share.

Planes are padded and flattened, so a patch is the flat position of its top-left pixel. Reference patches
lie on a regular grid. A *bundle* is ``LANES`` neighbouring references of one grid row, one to a lane; a
*tile* is a few rows of one column of bundles.
"""

from typing import NamedTuple

import numpy as np

from .policy import inline, routine
from .signatures import Float32_2D, Int32_1D, Int32_4D, Writable
from .simd import LANES, load, store


class Grid(NamedTuple):
    origin: int  # position of the first reference
    stride: int  # of a padded plane's rows
    step: int
    patch: int
    columns: int  # references in a row; the last bundle may reach past them


class Groups(NamedTuple):
    grid: Grid
    size: int
    keys: Writable[Int32_4D]  # (rows, bundles, size or more, LANES), nearest first: distance and offset index
    index_mask: int  # the bits of a key that hold the index
    offsets: Int32_1D  # by index: a member's position less its reference's


class Sums(NamedTuple):
    """Weighted estimates on their way back into the image."""

    values: Writable[Float32_2D]  # (channels, positions)
    weights: Writable[Float32_2D]  # (channels or 1, positions): each patch's weight, at its corner only


@inline
def reference(grid: Grid, row: int, column: int) -> int:
    return grid.origin + (row * grid.stride + column) * grid.step


@inline
def _key(groups: Groups, row: int, column: int, rank: int) -> int:
    index = np.uintp(column)
    return groups.keys[np.uintp(row), index // np.uintp(LANES), np.uintp(rank), index % np.uintp(LANES)]


@inline
def offset_index(groups: Groups, row: int, column: int, rank: int) -> np.uintp:
    return np.uintp(_key(groups, row, column, rank) & groups.index_mask)


@inline
def member(groups: Groups, row: int, column: int, rank: int) -> int:
    """The position of a reference's ``rank``-th nearest patch; the nearest is itself."""
    return reference(groups.grid, row, column) + groups.offsets[offset_index(groups, row, column, rank)]


@inline
def distance(groups: Groups, row: int, column: int, rank: int) -> np.float32:
    """That patch's summed squared difference from the reference, to about three digits."""
    return np.int32(_key(groups, row, column, rank) & ~groups.index_mask).view(np.float32)


@routine
def deinterleave(plane: np.ndarray, corner: int, grid: Grid, pixels: np.ndarray, line: np.ndarray) -> None:
    """Set ``pixels[y, x, lane]`` to the pixel ``y`` below and ``x + lane * step`` right of ``corner``."""
    height, width, _ = pixels.shape
    for phase in range(grid.step):
        count = (width - phase + grid.step - 1) // grid.step
        for y in range(height):
            start = corner + y * grid.stride + phase
            for i in range(count + LANES - 1):
                line[np.uintp(i)] = plane[np.uintp(start + i * grid.step)]
            for i in range(count):
                store(pixels, (y, phase + i * grid.step), load(line, i))
