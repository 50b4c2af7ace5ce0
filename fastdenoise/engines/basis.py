"""Threshold every patch in a basis that is chosen for the window of the image in which it lies."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastdenoise_kernels as kernels

from .. import progress
from . import groups
from .canvas import Canvas

_WINDOWS_PER_STRIP = 512
_MOST_JOINT = 3
_VECTOR_OVERRUN = 8  # pixels that kernels may touch past a patch's right edge


def joint_planes(channels: int) -> list[slice]:
    """Planes are filtered jointly in threes, which keeps the cost linear in their number."""
    return [slice(first, first + _MOST_JOINT) for first in range(0, channels, _MOST_JOINT)]


def bases(analysis: np.ndarray, synthesis: np.ndarray, thresholds: Any, softness: float = 0.0) -> Any:
    """The kernel's ``Bases``, from analysis and synthesis functions that are both ``(bases, axes, pixels)``."""
    arrays = analysis, synthesis.swapaxes(1, 2), np.broadcast_to(thresholds, analysis.shape[1])
    forward, backward, limits = (np.array(array, np.float32, order="C") for array in arrays)
    return kernels.patch_filters.basis.Bases(forward, backward, limits, float(softness))


@dataclass(frozen=True)
class BasisWindows:
    """Square windows of ``side`` by ``side`` patch corners, ``spacing`` pixels apart. Each has one basis."""

    patch_size: int
    side: int
    spacing: int
    block: int = 1  # strips hold a multiple of this many rows of windows

    def filter(self, planes: np.ndarray, choose: Callable[[Callable[[], np.ndarray]], Any]) -> np.ndarray:
        """Denoise ``planes``, a strip of windows at a time.

        ``choose(moments)`` must return the `bases` of a strip's windows, in reading order. It may call
        ``moments()`` for their patches' mean outer products, ``(rows, columns, pixels, pixels)``, with patch
        means removed.
        """
        canvas = Canvas.around(planes, self.patch_size + _VECTOR_OVERRUN)
        padded, grid = canvas.pad(planes), canvas.pixels(self.patch_size)
        sums = kernels.layout.Sums(canvas.zeros(len(planes)), canvas.zeros(1))
        (tops, heights), (lefts, widths) = map(self._spans, planes.shape[1:])
        # Windows this many apart write to no common pixel, so they can run in parallel.
        period = math.ceil((self.side + self.patch_size + _VECTOR_OVERRUN) / self.spacing)
        strip = self.block * math.ceil(max(period, _WINDOWS_PER_STRIP / len(lefts)) / self.block)

        for first in progress.steps(range(0, len(tops), strip)):
            rows = slice(first, first + strip)
            corners = canvas.position(0, 0) + tops[rows, None] * canvas.stride + lefts
            windows = np.stack(np.broadcast_arrays(corners, heights[rows, None], widths), -1).reshape(-1, 3)

            def moments(windows: np.ndarray = windows) -> np.ndarray:
                out = np.empty((len(windows), *[len(planes) * self.patch_size**2] * 2), np.float32)
                kernels.patch_filters.basis.second_moments(len(windows), windows, grid, padded, out)
                out /= (windows[:, 1] * windows[:, 2]).astype(np.float32)[:, None, None]
                return out.reshape(-1, len(lefts), *out.shape[1:])

            chosen, numbers = choose(moments), np.arange(len(windows)).reshape(corners.shape)
            for y, x in np.ndindex(period, period):
                selected = numbers[y::period, x::period].flatten()
                kernels.patch_filters.basis.shrink_patches(
                    len(selected), selected, windows, grid, padded, chosen, sums
                )
        return canvas.crop(groups.normalise(canvas, sums, np.ones(self.patch_size)))

    def _spans(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Starts and lengths along one axis. Patches overhang the image by half."""
        overhang = self.patch_size // 2
        starts = np.arange(0, max(length - self.side, 0) + self.spacing, self.spacing, dtype=np.int64)
        starts = starts[starts < length]
        return starts - overhang, np.minimum(self.side, length - starts)
