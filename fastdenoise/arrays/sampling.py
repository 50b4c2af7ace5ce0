"""Bounded samples of frames and stacks, so that planning costs the same at any size."""

import math
from typing import Any

import numpy as np

from .gaps import Region

_MOST_PIXELS = 1 << 20
_BLOCK = 128
_MOST_FRAMES = 8
_GOLDEN = (math.sqrt(5) - 1) / 2


def mosaic(frame: Any, most: int = _MOST_PIXELS) -> Any:
    """A ``(channels, rows, columns)`` frame itself if small, or else evenly spread blocks of it."""
    height, width = frame.shape[-2:]
    if height * width <= most:
        return frame
    rows = min(height, max(_BLOCK, int(height * math.sqrt(most / (height * width)))))
    columns = min(width, most // rows)
    return frame[:, _spread_blocks(height, most // columns)][:, :, _spread_blocks(width, columns)]


def _spread_blocks(length: int, wanted: int) -> np.ndarray:
    if length <= max(wanted, _BLOCK):
        return np.arange(length)
    count = max(1, wanted // _BLOCK)
    # Blocks start on multiples of 16, which keeps the grids of JPEG and of colour sensors intact.
    starts = ((np.arange(count) + 0.5) * length / count - _BLOCK / 2).astype(int) // 16 * 16
    return (starts[:, None] + np.arange(_BLOCK)).ravel()


def stack_sample(frames: Any) -> list[Any]:
    """Mosaics of a few evenly spread frames of a ``(*stack, channels, rows, columns)`` array."""
    stack = frames.shape[:-3]
    wanted = max(_MOST_FRAMES, _MOST_PIXELS // 4 // math.prod(frames.shape[-2:]))
    picks = np.unique(np.linspace(0, math.prod(stack) - 1, min(wanted, math.prod(stack))).round().astype(int))
    return [mosaic(frames[np.unravel_index(pick, stack)], _MOST_PIXELS // len(picks)) for pick in picks]


def scatter(size: int, count: int) -> np.ndarray:
    """Up to ``count`` sorted indices below ``size``, even but locked to no period of the image."""
    if size <= count:
        return np.arange(size)
    steps = np.arange(count)
    return ((steps + steps * _GOLDEN % 1) * (size / count)).astype(np.intp)


def sample_points(region: Region, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of pixels that are samples in the channel with the fewest gaps."""
    height, width = region.values.shape[1:]
    if region.gaps is None:
        flat = scatter(height * width, count)
    else:
        samples = np.flatnonzero(~min(region.gaps, key=np.count_nonzero))
        flat = samples[scatter(len(samples), count)]
    return np.divmod(flat, width)
