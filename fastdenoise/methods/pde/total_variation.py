"""Total variation."""

import math
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

import fastdenoise_kernels as kernels

from ... import options, progress
from ...engines.canvas import Canvas
from ...noise import Sigma
from ...pipeline import Shared, public, run
from ...plan import Fitted, ImageStats, Plan

FITTED: Fitted = {
    # Of the total variation, in sigmas.
    "weight": {0.0: 0.02, 2.0: 0.25, 10.0: 0.57, 25.0: 0.755, 50.0: 1.02, 120.0: 1.4},
}

_ITERATIONS = 16
_MOST_HALO = 64


def minimise(planes: np.ndarray, weights: np.ndarray, iterations: int) -> np.ndarray:
    canvas, channels = Canvas.around(planes, 1), len(planes)
    noisy = canvas.pad(planes)
    duals, extrapolated = canvas.zeros(4 * channels).reshape(2, 2, channels, -1)
    module = kernels.local_filters.total_variation
    state = module.DualState(noisy, duals, extrapolated, canvas.pad(planes), weights.astype(np.float32))
    tiles, grid = math.ceil(canvas.height / module.ROWS_PER_TILE), canvas.pixels()
    for iteration in progress.steps(range(iterations)):
        momentum = iteration / (iteration + 3) if iteration < iterations - 1 else 0.0
        module.half_step(tiles, state, grid, canvas.height, momentum)  # the duals
        module.half_step(tiles, state, grid, canvas.height, -1.0)  # the estimate
    return canvas.crop(state.estimate)


@public
def total_variation(
    image: ArrayLike,
    sigma: Sigma = None,
    *,
    weight: float | None = None,
    iterations: int | None = None,
    **shared: Unpack[Shared],
) -> np.ndarray:
    """Denoise by minimising total variation.

    Minimises ``|x - y|**2 / 2 + weight sigma sum(|grad x|)`` by accelerated projection of the dual.
    Decorrelated channels are filtered separately.

    Parameters
    ----------
    weight : float, optional
        Above 0 and up to 100. The default grows with the noise, and is about 0.75.
    iterations : int, optional
        The default of 16 is enough for the default weight; a large one needs more.

    References
    ----------
    Rudin, Osher and Fatemi, "Nonlinear total variation based noise removal algorithms", Physica D 60, 1992.

    Examples
    --------
    >>> fd.psnr(clean, fd.total_variation(noisy, 25)) > 26
    True
    """
    fixed = None if weight is None else options.real("weight", weight, 0, 100, above=True)
    count = options.given(iterations=iterations).get("iterations", _ITERATIONS)

    def plan(stats: ImageStats) -> Plan:
        weights = np.broadcast_to(fixed or stats.blend_each(FITTED["weight"]), stats.channels)
        return Plan(lambda planes: minimise(planes, weights, count), min(count, _MOST_HALO))

    return run(plan, image, sigma, shared)
