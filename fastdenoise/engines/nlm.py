"""Weighted means of each pixel's neighbours, for non-local means and the bilateral and Yaroslavsky filters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import fastdenoise_kernels as kernels

from ..plan import ImageStats, Plan
from .canvas import Canvas

_MAX_CHROMA_GUIDES = 4
_TILE = (48, 128)


def _tiles(canvas: Canvas) -> np.ndarray:
    """Tops, lefts, heights and widths of about equal tiles."""
    sides = zip((canvas.height, canvas.width), _TILE, strict=True)
    height, width = (math.ceil(side / math.ceil(side / most)) for side, most in sides)
    width += -width % 16
    top, left = np.mgrid[0 : canvas.height : height, 0 : canvas.width : width].reshape(2, -1)
    heights = np.minimum(height, canvas.height - top)
    widths = np.minimum(width, canvas.width + -canvas.width % 16 - left)
    return np.stack([top, left, heights, widths], axis=1).astype(np.int64)


@dataclass(frozen=True)
class Weights:
    """How neighbours are weighted.

    One that is ``r`` pixels away weighs
    ``exp(-max(d - noise_distance, 0) / bandwidth - r**2 / (2 spatial_sigma**2))``. ``d`` is the mean squared
    difference of the two patches in the first ``guide_channels`` planes, in sigmas squared.
    """

    patch_size: int
    search_radius: int
    guide_channels: int
    bandwidth: float
    noise_distance: float = 0.0
    spatial_sigma: float = math.inf
    own_weight: float = 1.0

    @property
    def reach(self) -> int:
        return self.search_radius + self.patch_size - 1

    def average(self, planes: np.ndarray) -> np.ndarray:
        canvas = Canvas.around(planes, self.reach + 1)
        radius, terms = self.search_radius, self.guide_channels * self.patch_size**2
        # Half of the disc: the kernels also apply each offset's opposite.
        offsets = np.mgrid[0 : radius + 1, -radius : radius + 1].reshape(2, -1).T[radius + 1 :]
        offsets = offsets[(offsets**2).sum(1) <= radius * (radius + 1)].astype(np.int64, order="C")
        spatial_terms = (offsets**2).sum(1) / (2 * self.spatial_sigma**2 * math.log(2))
        weighting = kernels.nlm.means.Weighting(
            canvas.pad(planes),
            self.guide_channels,
            offsets,
            spatial_terms.astype(np.float32),
            1 / (self.bandwidth * terms * math.log(2)),
            float(self.noise_distance * terms),
            float(self.own_weight),
        )
        tiles, out = _tiles(canvas), canvas.zeros(len(planes))
        single = self.patch_size == 1 and not self.noise_distance
        average = kernels.nlm.means.neighbourhood_means if single else kernels.nlm.means.non_local_means
        average(len(tiles), tiles, canvas.pixels(self.patch_size), weighting, out)
        return canvas.crop(out)


def plan_means(stats: ImageStats, weights: Callable[[ImageStats, int], Weights]) -> Plan:
    """Plan a filter from ``weights(stats, guide_channels)``.

    Planes with little detail, such as a photograph's chroma, get weights of their own. So edges in the detailed
    planes do not stop them from being averaged.
    """
    strong, faint = stats.detailed_channels, stats.channels - stats.detailed_channels
    first = weights(replace(stats, level=stats.levels[0]), strong)
    if not faint:
        return Plan(first.average, first.reach)
    rest = weights(replace(stats, level=stats.levels[-1]), min(faint, _MAX_CHROMA_GUIDES))
    return Plan(
        lambda planes: np.concatenate([first.average(planes[:strong]), rest.average(planes[strong:])]),
        max(first.reach, rest.reach),
    )
