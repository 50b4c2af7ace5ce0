"""The k nearest patches of every reference patch.

Lanes run across references. A tile's pixels are first spread out so that the same pixel of neighbouring
references is one aligned vector. Offsets are taken in runs of eight along a row, so each load serves several
of them. Vertically adjacent references share the sums over their common rows. Offsets first compete in
heats, at one comparison each, and only the winners are sorted.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .groups import Groups, reference, spread
from .policy import Queue, claim, inline, kernel
from .signatures import Float32_1D, Int32_2D, Int64_2D
from .simd import LANES, Vec, floats, key_max, key_min, load, splat, store, tag, traced

RUN = 8
EXCLUDED = 0x7F000000
"""Added to the tag of an offset that only fills up a run, it ranks that one behind all others."""
_WORST_KEY = np.inf
_OUTSIDE = 1e30
_SORT_8 = (
    *((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)),
    *((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)),
)  # Batcher's odd-even merge sort
_SORT_BITONIC_8 = tuple((i, i + gap) for gap in (4, 2, 1) for i in range(RUN) if not i & gap)


class Window(NamedTuple):
    radius: int
    # (runs, 3): each run's first offset, down and right, plus the radius; and that offset's heat
    runs: Int64_2D
    tags: Int32_2D  # (runs, RUN): each offset's index
    heats: int  # a multiple of RUN
    checkered: bool  # whether only every other pixel is compared, as on a chessboard
    # The first and last row, then column, where a patch may start, in pixels from the grid's origin.
    # Patches beyond are mirror images that repeat the noise, and are taken only if no others are left.
    bounds: tuple[int, int, int, int]


def _exchange(keys: Sequence[Vec], network: Sequence[tuple[int, int]]) -> list[Vec]:
    keys = list(keys)
    for low, high in network:
        keys[low], keys[high] = key_min(keys[low], keys[high]), key_max(keys[low], keys[high])
    return keys


@traced
def _zero_run() -> list[Vec]:
    return [splat(0.0)] * RUN


@traced
def _load_run(array: np.ndarray, index: Sequence[int], first: int) -> list[Vec]:
    return [load(array, (*index, first + i)) for i in range(RUN)]


@traced
def _store_run(array: np.ndarray, index: Sequence[int], first: int, run: Sequence[Vec]) -> None:
    for i, value in enumerate(run):
        store(array, (*index, first + i), value)


@traced
def _add_runs(a: Sequence[Vec], b: Sequence[Vec]) -> list[Vec]:
    return [x + y for x, y in zip(a, b, strict=True)]


@traced
def _compete(
    winners: np.ndarray, distances: Sequence[Vec], window: Window, run: int, index_mask: int
) -> None:
    heat = window.runs[run, 2]
    for i, value in enumerate(distances):
        store(
            winners, heat + i, key_min(load(winners, heat + i), tag(value, window.tags[run, i], index_mask))
        )


@traced
def _take_sorted(winners: np.ndarray, first: int) -> list[Vec]:
    """Sort a run of winners, and clear their heats."""
    keys = _load_run(winners, (), first)
    _store_run(winners, (), first, [splat(_WORST_KEY)] * RUN)
    return _exchange(keys, _SORT_8)


@traced
def _lower_half(a: Sequence[Vec], b: Sequence[Vec]) -> list[Vec]:
    return _exchange([key_min(x, y) for x, y in zip(a, reversed(b), strict=True)], _SORT_BITONIC_8)


@traced
def _upper_half(a: Sequence[Vec], b: Sequence[Vec]) -> list[Vec]:
    return _exchange([key_max(x, y) for x, y in zip(a, reversed(b), strict=True)], _SORT_BITONIC_8)


@traced
def _add_squares(
    sums: Sequence[Vec], pixels: np.ndarray, own: Sequence[int], other: Sequence[int], count: int, gap: int
) -> list[Vec]:
    """Add the squared differences of ``count`` pixels at ``own`` from those at ``other`` and to its right."""
    sums = list(sums)
    references = {x: load(pixels, (own[0], own[1] + x)) for x in range(0, count * gap, gap)}
    for shift in range(RUN + max(references)):
        candidate = load(pixels, (other[0], other[1] + shift))
        for x, pixel in references.items():
            if 0 <= shift - x < RUN:
                difference = pixel - candidate
                sums[shift - x] += difference * difference
    return sums


@inline
def _add_rows(sums: Any, pixels: np.ndarray, window: Window, run: int, rows: range, width: int) -> Any:
    """Add the squared differences of some rows of a patch, for one run of offsets."""
    radius, top, left = window.radius, window.runs[run, 0], window.runs[run, 1]
    for y in rows:
        if window.checkered:
            for x in range(y & 1, width, 8):
                sums = _add_squares(sums, pixels, (radius + y, radius + x), (top + y, left + x), 4, 2)
            continue
        for x in range(0, width - 7, 8):
            sums = _add_squares(sums, pixels, (radius + y, radius + x), (top + y, left + x), 8, 1)
        if width & 4:
            x = width & ~7
            sums = _add_squares(sums, pixels, (radius + y, radius + x), (top + y, left + x), 4, 1)
        for x in range(width & ~3, width):
            sums = _add_squares(sums, pixels, (radius + y, radius + x), (top + y, left + x), 1, 1)
    return sums


@inline
def _keep_best(keys: np.ndarray, row: int, bundle: int, fresh: Any) -> None:
    """Merge a sorted run of keys into a bundle's sorted best."""
    last = keys.shape[2] - RUN
    fresh = _lower_half(_load_run(keys, (row, bundle), last), fresh)
    for rank in range(last, 0, -RUN):
        held = _load_run(keys, (row, bundle), rank - RUN)
        _store_run(keys, (row, bundle), rank, _upper_half(held, fresh))
        fresh = _lower_half(held, fresh)
    _store_run(keys, (row, bundle), 0, fresh)


@kernel
def match(queue: Queue, tiles: Int64_2D, plane: Float32_1D, window: Window, groups: Groups) -> None:
    """Fill ``groups.keys``. A row of ``tiles`` is a first grid row, a count of rows and a bundle."""
    grid, radius, runs = groups.grid, window.radius, len(window.runs)
    step, side = grid.step, 2 * radius + grid.patch
    # A patch is some whole bands of `step` rows, which it shares with the patches above, and a last part.
    whole, part = (grid.patch - 1) // step, (grid.patch - 1) % step + 1
    pixels = floats((tiles[0, 1] - 1) * step + side, side + RUN, LANES)
    bands, line = floats(max(whole, 1), runs * RUN, LANES), floats(LANES + (side + RUN) // step + 1)
    penalties = floats(2, side + RUN, LANES)  # by horizontal offset, for rows inside the bounds and outside
    winners = floats(window.heats, LANES)
    winners[:] = _WORST_KEY
    above, below, before, after = window.bounds

    for tile in claim(queue):
        first, count, bundle = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        corner = reference(grid, first, bundle * LANES) - radius * (grid.stride + 1)
        spread(plane, corner, grid, pixels[: (count - 1) * step + side], line)
        for x in range(side + RUN):
            for lane in range(LANES):
                inside = before <= (bundle * LANES + lane) * step + x - radius <= after
                penalties[0, x, lane], penalties[1, x, lane] = 0 if inside else _OUTSIDE, _OUTSIDE
        for band in range(count + whole):
            row, top, oldest = first + band - whole, band * step, band % len(bands)
            for run in range(runs):
                sums = _add_rows(_zero_run(), pixels, window, run, range(top, top + part), grid.patch)
                if band >= whole:
                    outside = 0 if above <= row * step + window.runs[run, 0] - radius <= below else 1
                    distances = _add_runs(sums, _load_run(penalties, (outside,), window.runs[run, 1]))
                    for age in range(oldest, oldest + whole):
                        slot = age - whole if age >= whole else age
                        distances = _add_runs(distances, _load_run(bands, (slot,), run * RUN))
                    _compete(winners, distances, window, run, groups.index_mask)
                if whole > 0 and band < count + whole - 1:
                    sums = _add_rows(sums, pixels, window, run, range(top + part, top + step), grid.patch)
                    _store_run(bands, (oldest,), run * RUN, sums)
            if band >= whole:
                for rank in range(groups.keys.shape[2]):
                    store(groups.keys, (row, bundle, rank), _WORST_KEY)
                for heat in range(0, window.heats, RUN):
                    _keep_best(groups.keys, row, bundle, _take_sorted(winners, heat))
