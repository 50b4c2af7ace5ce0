"""Small blocks of a sample in the cosine domain, where noise and texture are easiest to tell apart."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ...arrays.gaps import bridge
from ...engines.algebra import matmul
from .sample import Sample

SIDE, SMALL_SIDE = 8, 4
_COUNTS = {SIDE: 3400, SMALL_SIDE: 8000}
_SPIKE = 12  # interquartile ranges; Gaussian noise spans about 3.5
_FEWEST_BLOCKS, _MOMENT_BLOCKS = 16, 300
_MOST_MISSING = 0.35  # of a block
CLIPPED = 0.1
"""If a greater share of some pixels have the channel's lowest or highest value, their noise was clipped."""
_LARGEST_PIXEL = 1e300  # keeps sums of a few pixels within float64
_LARGEST = 1e8  # keeps sums of squares of outliers within float32


@functools.cache
def cosines(side: int) -> np.ndarray:
    """The orthonormal 1-D DCT, as rows."""
    rows = np.cos(np.pi * np.outer(np.arange(side), np.arange(side) + 0.5) / side)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@functools.cache
def transform(side: int) -> np.ndarray:
    """From a block's pixels to its coefficients, as the right-hand factor."""
    return np.kron(cosines(side), cosines(side)).T.astype(np.float32)


def orders(side: int) -> np.ndarray:
    """Each coefficient's vertical plus horizontal frequency."""
    return np.indices((side, side)).sum(0).ravel()


def pixel_skew(coefficients: np.ndarray, chosen: np.ndarray) -> float:
    """The skew of some blocks' pixels, once each block's slope is removed and its variance is 1."""
    if len(chosen) < _FEWEST_BLOCKS:
        return 0.0
    side = math.isqrt(coefficients.shape[1])
    detail = coefficients[chosen[:: len(chosen) // _MOMENT_BLOCKS + 1]] * (orders(side) > 1)
    pixels = matmul(detail, transform(side).T).astype(float)
    pixels /= np.sqrt(np.einsum("bp,bp->b", pixels, pixels) / side**2 + 1e-20)[:, None]
    return float((pixels * pixels * pixels).mean())


def patchiness(coefficients: np.ndarray, chosen: np.ndarray) -> float:
    """How much quieter parts of some blocks are than their spectra would leave them: about 0 for noise.

    Edges, strokes and stars gather a block's power in one place. Random signs keep its spectrum and spread it out.
    """
    if len(chosen) < _FEWEST_BLOCKS:
        return 0.0
    detail = coefficients[chosen[:: len(chosen) // _MOMENT_BLOCKS + 1]] * (orders(SIDE) > 1)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), detail.shape)
    pixels = matmul(np.concatenate([detail, detail * signs]), transform(SIDE).T).reshape(2, -1, SIDE, SIDE)
    steps = np.diff(pixels, axis=2)[..., 1:] ** 2 + np.diff(pixels, axis=3)[:, :, 1:] ** 2
    actual, spread = np.log(steps / (steps.mean((2, 3), keepdims=True) + 1e-20) + 0.01).mean((1, 2, 3))
    return float(spread - actual)


class Blocks(NamedTuple):
    """One channel's blocks. Every array has an entry for each, in the same order in all channels."""

    coefficients: np.ndarray  # float32 (blocks, side**2), in multiples of `unit`; zero for the mean
    means: np.ndarray  # in multiples of `unit`
    usable: np.ndarray  # bool: not in a gap, saturated or hit by an outlier
    at_floor: np.ndarray  # the share of its pixels that have the channel's lowest value
    at_top: np.ndarray  # and the highest
    floor: float  # that lowest value, in multiples of `unit`
    unit: float  # a typical span of the pixels, which keeps squares within float32
    independence: float  # overlapping blocks repeat each other: each is worth this share of a separate one

    @property
    def side(self) -> int:
        return math.isqrt(self.coefficients.shape[1])

    @property
    def squarable(self) -> bool:
        """Whether variances in the image's own units fit in float64."""
        return 1e-100 < self.unit < 1e100

    def variance(self, chosen: np.ndarray) -> float:
        """Of the pixels of some blocks."""
        some = chosen[:: len(chosen) // _MOMENT_BLOCKS + 1]
        return float(self.means[chosen].var() + (self.coefficients[some] ** 2).mean())


class Cut(NamedTuple):
    """A sample cut into squares."""

    pixels: np.ndarray  # (channels, blocks, side, side), as the user gave them
    gaps: np.ndarray | None
    rows: np.ndarray  # of each block's middle, in the whole frame
    columns: np.ndarray
    independence: float

    @classmethod
    def of(cls, sample: Sample, side: int) -> "Cut":
        down, across = sample.corners(side, _COUNTS[side])

        def squares(planes: list[np.ndarray]) -> np.ndarray:
            views = (np.lib.stride_tricks.sliding_window_view(p, (side, side), (1, 2)) for p in planes)
            return np.concatenate([view[:, y, x] for view in views], axis=1)

        y, x = (grid.ravel() for grid in np.meshgrid(down, across, indexing="ij"))
        gaps = None
        if any(region.gaps is not None for region in sample.regions):
            gaps = squares(
                [np.zeros(r.values.shape, bool) if r.gaps is None else r.gaps for r in sample.regions]
            )
        rows, columns = (
            np.tile(at + side // 2, len(sample.regions)) for at in (sample.rows[y], sample.columns[x])
        )
        covered = len(sample.rows) * len(sample.columns) / (len(y) * side**2)
        return cls(squares([r.values for r in sample.regions]), gaps, rows, columns, min(1.0, 1.5 * covered))

    def complete(self, channel: int) -> np.ndarray:
        """A channel's squares that have no gap, as float64. Unlike its `Blocks`, they include outliers."""
        squares = self.pixels[channel]
        squares = squares if self.gaps is None else squares[~self.gaps[channel].any((1, 2))]
        return squares.astype(float).clip(-_LARGEST_PIXEL, _LARGEST_PIXEL)

    def blocks(self, channel: int) -> Blocks:
        side = self.pixels.shape[-1]
        # Floats, as narrow types sort slowly.
        pixels = self.pixels[channel].reshape(-1, side**2).astype(np.result_type(self.pixels, np.float32))
        usable = np.ones(len(pixels), bool)
        if self.gaps is None:
            return _analyse(pixels, usable, side, self.independence)
        usable = _fill_gaps(pixels, gaps := self.gaps[channel].reshape(pixels.shape), side)
        blocks = _analyse(pixels, usable, side, self.independence)
        # Filled pixels have no noise, so the rest must stand for them.
        present = (1 - gaps.mean(1, keepdims=True, dtype=np.float32)).clip(1 - _MOST_MISSING)
        return blocks._replace(coefficients=blocks.coefficients / np.sqrt(present))


def _fill_gaps(pixels: np.ndarray, gaps: np.ndarray, side: int) -> np.ndarray:
    """Fill the blocks' gaps in place, and say which are usable: those with no more than is usual."""
    counts = np.count_nonzero(gaps, axis=1)
    patchy = counts[counts <= _MOST_MISSING * side**2]
    usable = counts <= (np.median(patchy) if len(patchy) else 0)
    if counts[usable].any():  # scattered gaps leave too few whole blocks
        bridge(pixels.reshape(-1, side), gaps.reshape(-1, side))
    pixels[~usable] = pixels[usable.argmax(), 0] if usable.any() else 0
    return usable


def _analyse(pixels: np.ndarray, usable: np.ndarray, side: int, independence: float) -> Blocks:
    size, ordered = side**2, np.sort(pixels, axis=1)
    least, lower, middle, upper, most = ordered[:, [0, size // 4, size // 2, 3 * size // 4, -1]].T.astype(
        float
    )
    floor, top = least.min(), most.max()
    at_floor, at_top = np.zeros((2, len(pixels)))
    for share, extreme, reached in ((at_floor, floor, least == floor), (at_top, top, most == top)):
        share[reached] = np.count_nonzero(pixels[reached] == extreme, axis=1) / size
    # A hot pixel would pass for a bright block with strong noise. Sparse photons rise from the floor.
    calm = (
        (lower == floor)
        | (upper == top)
        | (most / _SPIKE - least / _SPIKE <= upper - lower)
        | (upper == lower)
    )
    for wanted in (most > least, calm):
        if np.count_nonzero(usable & wanted) >= _FEWEST_BLOCKS:
            usable = usable & wanted
    spans = (most / 2 - least / 2)[usable & (most > least)]
    unit = float(np.median(spans)) if len(spans) else 1.0
    with np.errstate(over="ignore"):
        kind = np.result_type(pixels, np.float32 if 1e-30 < unit < 1e30 else np.float64)
        scaled = np.subtract(pixels, middle[:, None].astype(pixels.dtype), dtype=kind)
        scaled /= unit
    coefficients = np.ascontiguousarray(matmul(scaled.clip(-_LARGEST, _LARGEST, out=scaled), transform(side)))
    means = middle / unit + coefficients[:, 0] / side
    coefficients[:, 0] = 0
    return Blocks(coefficients, means, usable, at_floor, at_top, floor / unit, unit, independence)
