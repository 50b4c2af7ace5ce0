"""Small blocks of an image in the cosine domain, where noise and texture are easiest to tell apart."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays.gaps import Region, bridge
from ..arrays.sampling import scatter
from ..engines.algebra import matmul

SIDE = 8
DOWN, ACROSS = np.indices((SIDE, SIDE)).reshape(2, -1)
FREQUENCY = np.hypot(DOWN, ACROSS)
COSINES = np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE)
COSINES /= np.linalg.norm(COSINES, axis=1, keepdims=True)
_TRANSFORM = np.kron(COSINES, COSINES).T.astype(np.float32)
_MOST_BLOCKS = 4096
_PIXELS_PER_BLOCK = 20  # in a small image blocks overlap
_SATURATED = 0.1  # the share of a block at the very top of the range
_SPIKE = 12  # interquartile ranges; Gaussian noise spans about 3.5
_FEWEST_CALM = 16
_MOST_MISSING = 0.35  # of a block
_LARGEST = 1e12  # keeps squares of outliers within float32


class Blocks(NamedTuple):
    """One channel's blocks, for pixels less ``centre`` and divided by ``unit``."""

    coefficients: np.ndarray  # float32 (blocks, SIDE**2); zero for the mean
    means: np.ndarray
    usable: np.ndarray  # bool: not in a gap, saturated or hit by an outlier
    centre: float
    unit: float


def _cut(planes: list[np.ndarray], picks: list[tuple[np.ndarray, ...]]) -> np.ndarray:
    views = (np.lib.stride_tricks.sliding_window_view(plane, (SIDE, SIDE)) for plane in planes)
    return np.concatenate([view[pick].reshape(-1, SIDE**2) for view, pick in zip(views, picks, strict=True)])


def _positions(region: Region, count: int) -> tuple[np.ndarray, ...]:
    """Corners on a jittered grid, denser where gaps would waste most of them."""
    height, width = (side - SIDE + 1 for side in region.values.shape[1:])
    share = (
        1.0
        if region.gaps is None
        else max(1 - min(map(np.count_nonzero, region.gaps)) / region.gaps[0].size, 1e-3)
    )
    spacing = max(math.sqrt(height * width * share / count), math.sqrt(_PIXELS_PER_BLOCK))
    rows, columns = np.meshgrid(
        *(scatter(side, math.ceil(side / spacing)) for side in (height, width)), indexing="ij", copy=False
    )
    if region.gaps is None:
        return rows.ravel(), columns.ravel()
    inside = ~region.gaps[:, rows + SIDE // 2, columns + SIDE // 2].all(0)
    return rows[inside], columns[inside]


def cut_blocks(regions: list[Region]) -> list[Blocks]:
    """Each channel's blocks, at the same places in all channels. Regions are at least a block in size."""
    picks = [_positions(region, math.ceil(_MOST_BLOCKS / len(regions))) for region in regions]
    channels = []
    for channel in range(len(regions[0].values)):
        pixels = _cut([region.values[channel] for region in regions], picks)
        pixels = pixels.astype(np.result_type(pixels, np.float32), copy=False)  # narrow types sort slowly
        usable: np.ndarray = np.ones(len(pixels), bool)
        if any(region.gaps is not None for region in regions):
            gaps = [
                np.zeros(r.values.shape[1:], bool) if r.gaps is None else r.gaps[channel] for r in regions
            ]
            usable = _mend(pixels, _cut(gaps, picks))
        channels.append(_analyse(pixels, usable))
    return channels


def _mend(pixels: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Fill the blocks' gaps in place, and say which are usable: those with no more than is usual."""
    counts = np.count_nonzero(gaps, axis=1)
    patchy = counts[counts <= _MOST_MISSING * SIDE**2]
    usable = counts <= (np.median(patchy) if len(patchy) else 0)
    if counts[usable].any():  # scattered gaps leave too few whole blocks
        bridge(pixels.reshape(-1, SIDE), gaps.reshape(-1, SIDE))
    pixels[~usable] = pixels[usable.argmax(), 0] if usable.any() else 0
    return usable


def _analyse(pixels: np.ndarray, usable: np.ndarray) -> Blocks:
    if not usable.any():
        return Blocks(np.zeros(pixels.shape, np.float32), np.zeros(len(pixels)), usable, 0.0, 1.0)
    # A hot pixel would pass for a bright block with strong noise.
    least, lower, upper, most = np.sort(pixels, axis=1)[:, [0, SIDE**2 // 4, 3 * SIDE**2 // 4, -1]].T.astype(
        float
    )
    calm = usable & ((upper == lower) | (most / _SPIKE - least / _SPIKE <= upper - lower))
    usable = calm if np.count_nonzero(calm) >= _FEWEST_CALM else usable
    sample = np.sort(pixels[usable, ::21], axis=None)
    low, centre, high = (float(sample[int(share * (len(sample) - 1))]) for share in (0.01, 0.5, 0.99))
    unit = high / 2 - low / 2 or float(pixels.max()) / 2 - float(pixels.min()) / 2 or 1.0
    top = pixels == pixels.max()
    if np.count_nonzero(top) > _SATURATED * SIDE**2:
        unsaturated = usable & (np.count_nonzero(top, axis=1) < _SATURATED * SIDE**2)
        usable = unsaturated if unsaturated.any() else usable
    with np.errstate(over="ignore"):
        moderate = 1e-30 < unit < 1e30
        scaled = np.subtract(
            pixels, centre, dtype=np.result_type(pixels, np.float32 if moderate else np.float64)
        )
        scaled /= unit
    coefficients = matmul(scaled.clip(-_LARGEST, _LARGEST, out=scaled), _TRANSFORM)
    means = coefficients[:, 0].astype(float) / SIDE
    coefficients[:, 0] = 0
    return Blocks(coefficients, means, usable, centre, unit)
