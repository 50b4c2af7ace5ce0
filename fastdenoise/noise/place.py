"""A noise level that varies across the frame."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engines.convolution import local_mean

_BASE_RADIUS = 12
HALO = _BASE_RADIUS + 5
"""How many pixels around a region affect `Evened`."""
_ROUGH = 1.25  # a pixel that is this much noisier than its neighbours is not part of a smooth map
_STRONG = 2.0  # a level
_LIMIT = 2.0  # times the RMS of the detail around a pixel
_RANGE = (1e-4, 1e4)


@dataclass(frozen=True)
class LevelMap:
    """Multiples of the typical sigma at a grid of points, and linear between them."""

    shape: tuple[int, int]  # of the frames that it describes
    rows: tuple[float, ...]
    columns: tuple[float, ...]
    levels: tuple[tuple[tuple[float, ...], ...], ...]  # [channel][row][column]

    def __str__(self) -> str:
        return f"{np.min(self.levels):.2g} to {np.max(self.levels):.2g} times that by place"

    def at(self, rows: Any, columns: Any) -> np.ndarray:
        """Float32 ``(channels, rows, columns)``: the levels where these rows and columns cross."""
        levels = np.array(self.levels, np.float32)
        for axis, wanted, known in ((2, columns, self.columns), (1, rows, self.rows)):
            position = np.interp(wanted, known, np.arange(len(known)))
            before = position.astype(int)
            steps = np.diff(levels, axis=axis, append=levels.take([-1], axis)).take(before, axis)
            steps *= np.expand_dims((position - before).astype(np.float32), () if axis == 2 else 1)
            levels = np.add(levels.take(before, axis), steps, out=steps)
        return levels


def _opening(levels: np.ndarray) -> np.ndarray:
    """The levels without peaks and ridges under three pixels wide. Slopes and steps stay as they are."""
    for extreme in (np.minimum, np.maximum):
        padded = np.pad(levels, [(0, 0)] * (levels.ndim - 2) + [(1, 1)] * 2, "edge")
        rows = extreme(extreme(padded[..., :-2, :], padded[..., 1:-1, :]), padded[..., 2:, :])
        levels = extreme(extreme(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])
    return levels


def _weighted_mean(planes: np.ndarray, levels: np.ndarray, radius: int) -> np.ndarray:
    weights = np.square(1 / levels, dtype=planes.dtype)
    return local_mean(planes * weights, radius) / np.maximum(local_mean(weights, radius), weights.min())


class Evened(NamedTuple):
    """Planes whose noise has the same level everywhere, and what is needed to undo that.

    Only the detail about a local mean is scaled, so that the map's own pattern is not printed on the picture.
    """

    planes: np.ndarray
    base: np.ndarray  # the local mean
    shown: np.ndarray  # what `planes` holds in its place
    levels: np.ndarray
    limit: np.ndarray | None  # on the restored detail

    @classmethod
    def of(cls, planes: np.ndarray, levels: np.ndarray) -> "Evened":
        """From finite, centred planes, and each pixel's sigma as a multiple of the typical one."""
        # A pixel without noise is kept as it is, so it need not look any sharper to the method than the others.
        levels = np.where(levels > 0, levels.clip(*_RANGE), np.float32(1))
        smooth = np.minimum(levels, _ROUGH * _opening(levels))
        if (smooth < levels).any():
            # Scaling a lone noisy pixel back up would magnify a method's error. It moves towards its neighbours
            # until it has their noise, and stays there.
            near = _weighted_mean(planes, levels, 1)
            planes = near + (planes - near) * (smooth / levels)
        base = _weighted_mean(planes, smooth, _BASE_RADIUS)
        detail, limit = planes - base, None
        # Where the noise is strong, the local mean has much of it too, and so is scaled down with the detail.
        shown = base / np.maximum(smooth / _STRONG, 1)
        if smooth.max() > _STRONG:
            limit = np.where(smooth > _STRONG, _LIMIT * np.sqrt(abs(local_mean(detail**2, 2))), np.inf)
        return cls(shown + detail / smooth, base, shown, smooth, limit)

    def restore(self, denoised: np.ndarray) -> np.ndarray:
        detail = (denoised - self.shown) * self.levels
        # What a method carries over from quiet neighbours is magnified here, and must not outgrow the input.
        return self.base + (detail if self.limit is None else detail.clip(-self.limit, self.limit))
