"""Explicit time steps of a diffusion."""

import math

import numpy as np

import fastdenoise_kernels as kernels

from .. import progress
from ..plan import Plan
from .canvas import Canvas

_LONGEST_STEP = 0.2  # beyond a quarter the scheme is unstable


def plan_flow(durations: np.ndarray, contrast: float | None) -> Plan:
    """Evolve each plane for its duration: by diffusion at this contrast, or with None by curvature."""
    count = max(1, math.ceil(durations.max() / _LONGEST_STEP))
    flow = kernels.stencils.Flow(
        contrast is None, (durations / count).astype(np.float32), float(contrast or 1)
    )

    def apply(planes: np.ndarray) -> np.ndarray:
        canvas = Canvas.around(planes, 1)
        current, spare = canvas.pad(planes), canvas.zeros(len(planes))
        for _ in progress.steps(range(count)):
            kernels.stencils.evolve(
                math.ceil(canvas.height / kernels.stencils.ROWS),
                current,
                canvas.pixels(),
                canvas.height,
                flow,
                spare,
            )
            current, spare = canvas.mirror(spare), current
        return canvas.crop(current)

    return Plan(apply, min(count, 8 + math.ceil(4 * math.sqrt(2 * durations.max()))))
