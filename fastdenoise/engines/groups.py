"""Match similar patches, hand the groups to a filter, and aggregate its estimates."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import fastdenoise_kernels as kernels

from .. import progress
from .canvas import Canvas, aligned_empty, aligned_zeros

_RUN = 8  # offsets that the matching kernel takes at once
_TILE_ROWS = 16
_KEYS_PER_STRIP = 1 << 23  # bounds the memory that matches take


@functools.cache
def _runs(radius: int) -> np.ndarray:
    """``(runs, 8, 2)`` offsets that cover about a disc, row by row."""
    starts = []
    for down in range(-radius, radius + 1):
        chord = 2 * math.sqrt((radius + 0.5) ** 2 - down**2)
        width = _RUN * max(1, round(chord / _RUN))
        left = max(-radius, down % 2 - width // 2)  # an even width leans left and right in turn
        starts += [(down, right) for right in range(left, left + width, _RUN)]
    return np.array(starts)[:, None] + np.arange(_RUN)[:, None] * (0, 1)


@functools.cache
def _window(radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets within ``radius``, nearest first, and each run entry's index there (-1 if outside)."""
    entries = _runs(radius).reshape(-1, 2)
    inside = np.flatnonzero(entries[:, 1] <= radius)
    order = inside[np.argsort((entries[inside] ** 2).sum(1), kind="stable")]
    index = np.full(len(entries), -1)
    index[order] = np.arange(len(order))
    return entries[order], index.reshape(-1, _RUN)


def window_offsets(radius: int) -> np.ndarray:
    """The ``(count, 2)`` displacements that a search of this radius tries; ties go to the earlier."""
    return _window(radius)[0]


@dataclass(frozen=True)
class Search:
    """Which patches are references, and where and how many neighbours each looks for."""

    patch_size: int
    step: int
    search_radius: int = 0
    group_size: int = 1
    shift: int = 0  # moves the grid up and left; passes that differ in it share no references
    # With this many heats for each member, offsets far apart share one, and only its nearest patch can join
    # the group. None finds the very nearest.
    bins_per_member: int | None = None
    alternate_pixels: bool = False  # compares every other pixel, if the step is even and rows come in eights

    def __post_init__(self) -> None:
        if self.step > self.patch_size:
            raise ValueError(f"step={self.step} would leave gaps between patches of size {self.patch_size}")
        if self.group_size > (count := len(window_offsets(self.search_radius))):
            raise ValueError(
                f"group_size={self.group_size} is more than the {count} patches "
                f"within search_radius={self.search_radius}"
            )

    def overridden(self, chosen: dict[str, int]) -> "Search":
        """With a caller's options. Defaults give way to them: only what was asked for is refused."""
        patch_size, radius = (
            chosen.get("patch_size", self.patch_size),
            chosen.get("search_radius", self.search_radius),
        )
        if "patch_size" not in chosen:
            patch_size = max(patch_size, chosen.get("step", 1))
        step = chosen.get("step", min(self.step, math.ceil(self.step * patch_size / self.patch_size)))
        size = chosen.get("group_size", min(self.group_size, len(window_offsets(radius))))
        return replace(self, patch_size=patch_size, step=step, search_radius=radius, group_size=size)

    def references(self, length: int) -> int:
        """How many references cover this many pixels."""
        return max(0, math.ceil((length - self.patch_size) / self.step)) + 1

    @property
    def reach(self) -> int:
        """How far from a pixel lie the pixels that its estimate depends on."""
        return 2 * self.search_radius + self.patch_size - 1


def canvas_for(planes: np.ndarray, *searches: Search) -> Canvas:
    """A canvas on which all of these searches stay in bounds."""
    reach = max(search.search_radius + search.patch_size for search in searches) + _RUN
    return Canvas.around(planes, reach, max(search.step for search in searches))


@functools.lru_cache(64)
def _tiles(rows: int, bundles: int, search: Search) -> tuple[np.ndarray, list[np.ndarray]]:
    """All tiles, and the same in turns, within which no two reach the same pixels."""
    lanes, step = kernels.simd.LANES, search.step
    height = max(_TILE_ROWS, math.ceil((2 * search.search_radius + search.patch_size - step) / step))
    # Kernels write rows of patches in runs of eight, and rows of tiles in whole vectors.
    width = (lanes - 1) * step + 2 * search.search_radius + search.patch_size + -search.patch_size % _RUN
    period = math.ceil((width + -width % lanes) / (lanes * step))
    first, bundle = np.mgrid[0:rows:height, :bundles]
    tiles = np.stack([first, np.minimum(height, rows - first), bundle], axis=-1).astype(np.int64)
    tile_sets = [tiles[y::2, x::period].reshape(-1, 3).copy() for y in range(2) for x in range(period)]
    return tiles.reshape(-1, 3), tile_sets


@functools.lru_cache(64)
def _search_tables(search: Search) -> tuple[np.ndarray, np.ndarray, int]:
    """The runs, tags and heats of the matching kernel's window."""
    starts, index = _runs(search.search_radius)[:, 0], _window(search.search_radius)[1]
    lap = (
        len(starts)
        if search.bins_per_member is None
        else math.ceil(search.bins_per_member * search.group_size / _RUN)
    )
    laps, place = np.divmod(np.arange(len(starts)), min(lap, len(starts)))
    bins_per_member = (
        _RUN * place + 3 * laps % _RUN
    )  # staggered, so that an upright edge's patches seldom meet
    runs = np.column_stack([starts + search.search_radius, bins_per_member]).astype(np.int64)
    tags = np.where(index < 0, kernels.block_matching.search.EXCLUDED, index).astype(np.int32)
    return runs, tags, _RUN * (math.ceil(bins_per_member.max() / _RUN) + 1)


def match(canvas: Canvas, guide: np.ndarray, search: Search) -> Iterator[tuple[Any, list[np.ndarray]]]:
    """Yield the groups of one padded plane, a strip of references at a time, with their tiles in turns."""
    lanes, step, radius = kernels.simd.LANES, search.step, search.search_radius
    overhang = search.shift % step
    rows, columns = (search.references(side + overhang) for side in (canvas.height, canvas.width))
    bundles, ranks = (
        math.ceil(columns / lanes),
        _RUN * math.ceil(search.group_size / _RUN) if search.group_size > 1 else 1,
    )

    offsets = window_offsets(radius)
    flat_offsets = (offsets[:, 0] * canvas.stride + offsets[:, 1]).astype(np.int32)
    index_mask = (1 << (len(offsets) - 1).bit_length()) - 1

    strip = min(rows, 2 * _TILE_ROWS * max(1, _KEYS_PER_STRIP // (2 * _TILE_ROWS * bundles * ranks * lanes)))
    keys = (aligned_empty if search.group_size > 1 else aligned_zeros)(
        (strip, bundles, ranks, lanes), np.int32
    )
    for top in progress.steps(range(0, rows, strip)):
        origin = canvas.position(top * step - overhang, -overhang)
        grid = kernels.layout.Grid(origin, canvas.stride, step, search.patch_size, columns)
        groups = kernels.layout.Groups(grid, search.group_size, keys[: rows - top], index_mask, flat_offsets)
        tiles, tile_sets = _tiles(len(groups.keys), bundles, search)
        if search.group_size > 1:  # otherwise the keys' zeros already name each reference itself
            bounds = (-top * step, (rows - 1 - top) * step, 0, (columns - 1) * step)
            alternate_pixels = search.alternate_pixels and step % 2 == search.patch_size % 8 == 0
            window = kernels.block_matching.search.SearchWindow(
                radius, *_search_tables(search), alternate_pixels, bounds
            )
            kernels.block_matching.search.match(len(tiles), tiles, guide, window, groups)
        yield groups, tile_sets


def normalise(canvas: Canvas, sums: Any, taper: np.ndarray) -> np.ndarray:
    """Turn weighted sums of patches, each multiplied by ``outer(taper, taper)``, into padded planes."""
    tiles = math.ceil(canvas.height / kernels.aggregation.normalise.ROWS_PER_TILE)
    kernels.aggregation.normalise.normalise(
        tiles, sums, canvas.pixels(), canvas.height, taper.astype(np.float32)
    )
    return canvas.mirror(sums.values)


def filter_groups(
    canvas: Canvas, guide: np.ndarray, search: Search, group_filter: Any, settings: Any, sums: Any
) -> None:
    """Run ``group_filter(tiles, groups, settings, sums)`` over the groups matched on ``guide``."""
    for groups, tile_sets in match(canvas, guide, search):
        for tiles in tile_sets:
            group_filter(len(tiles), tiles, groups, settings, sums)


def estimate(
    canvas: Canvas, guide: np.ndarray, search: Search, group_filter: Any, settings: Any
) -> np.ndarray:
    """Padded planes, as many as ``guide`` has, from a filter that gives each patch one weight."""
    sums = kernels.layout.Sums(canvas.zeros(len(guide)), canvas.zeros(1))
    filter_groups(canvas, guide[0], search, group_filter, settings, sums)
    return normalise(canvas, sums, np.ones(search.patch_size))


def halo_and_alignment(searches: Sequence[Search]) -> tuple[int, int]:
    """The halo and alignment of searches run in turn. Influence dies out long before their summed reach."""
    halo = sum(sorted(search.reach for search in searches)[-2:])
    return halo, math.lcm(*(search.step for search in searches))


def corners(canvas: Canvas, groups: Any) -> np.ndarray:
    """``(references, group_size, 2)``: the row and column of each member of a strip's groups."""
    grid, keys = groups.grid, groups.keys[:, :, : groups.size].swapaxes(2, 3)
    index = keys.reshape(len(keys), -1, groups.size)[:, : grid.columns] & groups.index_mask
    row, column = np.indices(index.shape[:2])[..., None]
    flat = grid.origin + (row * grid.stride + column) * grid.step + groups.offsets[index]
    return np.stack(np.divmod(flat, grid.stride), axis=-1).reshape(-1, groups.size, 2) - canvas.margin
