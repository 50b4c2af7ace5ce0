"""The k nearest patches of every reference patch.

Lanes run across references. A tile's pixels are first spread out so that the same pixel of neighbouring
references is one aligned vector. Offsets are taken in runs of eight along a row, so each load serves several
of them. Vertically adjacent references share the sums over their common rows. Offsets first compete in
heats, at one comparison each, and only the winners are sorted.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..layout import Groups, deinterleave, reference
from ..policy import Queue, claim, inline, kernel
from ..signatures import Float32_1D, Int32_2D, Int64_2D
from ..simd import LANES, Vec, floats, key_max, key_min, load, make_key, splat, store, traced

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


class SearchWindow(NamedTuple):
    radius: int
    # (runs, 3): each run's first offset, down and right, plus the radius; and that offset's heat
    runs: Int64_2D
    indices: Int32_2D  # (runs, RUN): each offset's index
    bins: int  # a multiple of RUN
    alternate_pixels: bool  # whether only every other pixel is compared, as on a chessboard
    # The first and last row, then column, where a patch may start, in pixels from the grid's origin.
    # Patches beyond are mirror images that repeat the noise, and are taken only if no others are left.
    bounds: tuple[int, int, int, int]


def _sorting_network(keys: Sequence[Vec], network: Sequence[tuple[int, int]]) -> list[Vec]:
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
def _update_bins(
    bins: np.ndarray, distances: Sequence[Vec], window: SearchWindow, run: int, index_mask: int
) -> None:
    first_bin = window.runs[run, 2]
    for i, value in enumerate(distances):
        store(
            bins,
            first_bin + i,
            key_min(load(bins, first_bin + i), make_key(value, window.indices[run, i], index_mask)),
        )


@traced
def _drain_bins(bins: np.ndarray, first: int) -> list[Vec]:
    """Sort a run of winners, and clear their heats."""
    keys = _load_run(bins, (), first)
    _store_run(bins, (), first, [splat(_WORST_KEY)] * RUN)
    return _sorting_network(keys, _SORT_8)


@traced
def _lower_half(a: Sequence[Vec], b: Sequence[Vec]) -> list[Vec]:
    return _sorting_network([key_min(x, y) for x, y in zip(a, reversed(b), strict=True)], _SORT_BITONIC_8)


@traced
def _upper_half(a: Sequence[Vec], b: Sequence[Vec]) -> list[Vec]:
    return _sorting_network([key_max(x, y) for x, y in zip(a, reversed(b), strict=True)], _SORT_BITONIC_8)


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
def _add_rows(sums: Any, pixels: np.ndarray, window: SearchWindow, run: int, rows: range, width: int) -> Any:
    """Add the squared differences of some rows of a patch, for one run of offsets."""
    radius, top, left = window.radius, window.runs[run, 0], window.runs[run, 1]
    for y in rows:
        if window.alternate_pixels:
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
def _keep_best(keys: np.ndarray, row: int, bundle: int, incoming: Any) -> None:
    """Merge a sorted run of keys into a bundle's sorted best."""
    last = keys.shape[2] - RUN
    incoming = _lower_half(_load_run(keys, (row, bundle), last), incoming)
    for rank in range(last, 0, -RUN):
        held = _load_run(keys, (row, bundle), rank - RUN)
        _store_run(keys, (row, bundle), rank, _upper_half(held, incoming))
        incoming = _lower_half(held, incoming)
    _store_run(keys, (row, bundle), 0, incoming)


@kernel
def match(queue: Queue, tiles: Int64_2D, plane: Float32_1D, window: SearchWindow, groups: Groups) -> None:
    """Fill ``groups.keys``. A row of ``tiles`` is a first grid row, a count of rows and a bundle."""
    grid, radius, runs = groups.grid, window.radius, len(window.runs)
    step, side = grid.step, 2 * radius + grid.patch
    # A patch is some whole bands of `step` rows, which it shares with the patches above, and a last part.
    full_bands, last_rows = (grid.patch - 1) // step, (grid.patch - 1) % step + 1
    pixels = floats((tiles[0, 1] - 1) * step + side, side + RUN, LANES)
    band_sums, line = floats(max(full_bands, 1), runs * RUN, LANES), floats(LANES + (side + RUN) // step + 1)
    penalties = floats(2, side + RUN, LANES)  # by horizontal offset, for rows inside the bounds and outside
    bins = floats(window.bins, LANES)
    bins[:] = _WORST_KEY
    above, below, before, after = window.bounds

    for tile in claim(queue):
        first, count, bundle = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        corner = reference(grid, first, bundle * LANES) - radius * (grid.stride + 1)
        deinterleave(plane, corner, grid, pixels[: (count - 1) * step + side], line)
        for x in range(side + RUN):
            for lane in range(LANES):
                inside = before <= (bundle * LANES + lane) * step + x - radius <= after
                penalties[0, x, lane], penalties[1, x, lane] = 0 if inside else _OUTSIDE, _OUTSIDE
        for band in range(count + full_bands):
            row, top, oldest = first + band - full_bands, band * step, band % len(band_sums)
            for run in range(runs):
                sums = _add_rows(_zero_run(), pixels, window, run, range(top, top + last_rows), grid.patch)
                if band >= full_bands:
                    outside = 0 if above <= row * step + window.runs[run, 0] - radius <= below else 1
                    distances = _add_runs(sums, _load_run(penalties, (outside,), window.runs[run, 1]))
                    for age in range(oldest, oldest + full_bands):
                        slot = age - full_bands if age >= full_bands else age
                        distances = _add_runs(distances, _load_run(band_sums, (slot,), run * RUN))
                    _update_bins(bins, distances, window, run, groups.index_mask)
                if full_bands > 0 and band < count + full_bands - 1:
                    sums = _add_rows(
                        sums, pixels, window, run, range(top + last_rows, top + step), grid.patch
                    )
                    _store_run(band_sums, (oldest,), run * RUN, sums)
            if band >= full_bands:
                for rank in range(groups.keys.shape[2]):
                    store(groups.keys, (row, bundle, rank), _WORST_KEY)
                for first_bin in range(0, window.bins, RUN):
                    _keep_best(groups.keys, row, bundle, _drain_bins(bins, first_bin))
