"""Means over a window, weighted by the distance between patches or pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import fastdenoise_kernels as kernels

from ..plan import ImageStats, Plan
from .canvas import Canvas

_MOST_FAINT_GUIDES = 4
_TILE = (48, 128)


def _tiles(canvas: Canvas) -> np.ndarray:
    """Tops, lefts, heights and widths of about equal tiles."""
    height, width = (
        math.ceil(side / math.ceil(side / most))
        for side, most in zip((canvas.height, canvas.width), _TILE, strict=True)
    )
    width += -width % 16
    top, left = np.mgrid[0 : canvas.height : height, 0 : canvas.width : width].reshape(2, -1)
    sizes = (
        np.minimum(height, canvas.height - top),
        np.minimum(width, canvas.width + -canvas.width % 16 - left),
    )
    return np.stack([top, left, *sizes], axis=1).astype(np.int64)


@dataclass(frozen=True)
class Weights:
    """A neighbour at distance ``r`` weighs ``exp(-max(d - allowance, 0) / bandwidth - r**2 / (2 spread**2))``,
    where ``d`` is the mean squared difference of their patches in the first ``guides`` planes."""

    patch_size: int
    search_radius: int
    guides: int
    bandwidth: float
    allowance: float = 0.0
    spread: float = math.inf
    own_weight: float = 1.0

    @property
    def reach(self) -> int:
        return self.search_radius + self.patch_size - 1

    def average(self, planes: np.ndarray) -> np.ndarray:
        canvas = Canvas.around(planes, self.reach + 1)
        radius, terms = self.search_radius, self.guides * self.patch_size**2
        offsets = np.mgrid[0 : radius + 1, -radius : radius + 1].reshape(2, -1).T[radius + 1 :]
        offsets = offsets[(offsets**2).sum(1) <= radius * (radius + 1)].astype(np.int64, order="C")
        remoteness = (offsets**2).sum(1) / (2 * self.spread**2 * math.log(2))
        window = kernels.windows.Window(
            canvas.pad(planes),
            self.guides,
            offsets,
            remoteness.astype(np.float32),
            1 / (self.bandwidth * terms * math.log(2)),
            float(self.allowance * terms),
            float(self.own_weight),
        )
        tiles, out = _tiles(canvas), canvas.zeros(len(planes))
        single = self.patch_size == 1 and not self.allowance
        average = kernels.windows.neighbourhood_means if single else kernels.windows.non_local_means
        average(len(tiles), tiles, canvas.pixels(self.patch_size), window, out)
        return canvas.crop(out)


def plan_means(stats: ImageStats, weights: Callable[[ImageStats, int], Weights]) -> Plan:
    """From ``weights(scene, guides)``. Planes with little detail, such as a photograph's colour, have weights
    of their own, and so are averaged across the others' edges."""
    strong, faint = stats.detailed_channels, stats.channels - stats.detailed_channels
    first = weights(replace(stats, level=stats.levels[0]), strong)
    if not faint:
        return Plan(first.average, first.reach)
    rest = weights(replace(stats, level=stats.levels[-1]), min(faint, _MOST_FAINT_GUIDES))
    return Plan(
        lambda planes: np.concatenate([first.average(planes[:strong]), rest.average(planes[strong:])]),
        max(first.reach, rest.reach),
    )
