"""Explicit time steps of a diffusion."""

import math

import numpy as np

import fastdenoise_kernels as kernels

from .. import progress
from ..plan import Plan
from .canvas import Canvas

_LONGEST_STEP = 0.2  # beyond a quarter the scheme is unstable


def plan_diffusion(durations: np.ndarray, contrast: float | None) -> Plan:
    """Evolve each plane for its duration: by Perona-Malik diffusion, or by curvature if ``contrast`` is None."""
    count = max(1, math.ceil(durations.max() / _LONGEST_STEP))
    module, rates = kernels.local_filters.diffusion, (durations / count).astype(np.float32)
    diffusion = module.Diffusion(contrast is None, rates, float(contrast or 1))

    def apply(planes: np.ndarray) -> np.ndarray:
        canvas = Canvas.around(planes, 1)
        current, spare = canvas.pad(planes), canvas.zeros(len(planes))
        tiles = math.ceil(canvas.height / module.ROWS_PER_TILE)
        for _ in progress.steps(range(count)):
            module.evolve(tiles, current, canvas.pixels(), canvas.height, diffusion, spare)
            current, spare = canvas.mirror(spare), current
        return canvas.crop(current)

    return Plan(apply, min(count, 8 + math.ceil(4 * math.sqrt(2 * durations.max()))))
