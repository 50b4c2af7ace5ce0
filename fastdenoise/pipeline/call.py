"""The steps of every call, whether of a method or a booster, and in memory or on Dask.

1. `arrange`: name the axes, and view the data as ``(*items, C, Z, Y, X)``.
2. `measure`: settle a noise model.
3. `normalise`: finite float32 planes with unit white noise and decorrelated channels.
4. Plan: the method chooses its parameters from a sample, and states its halo.
5. `apply`: run the plan on each of the `blocks`.
6. Restore the caller's units, type and layout.

Steps 3 to 5 are taken for each slice, as every method is 2-D. A file streams its frames through these same steps.
"""

import functools
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from ..arrays.axes import slices_of
from ..arrays.layout import is_lazy
from ..noise import Sigma
from ..plan import Planner
from .apply import denoise_frames
from .arrange import Request, Step, arrange, in_callers_form, slice_by_slice
from .measure import settle_noise
from .settings import Settings, Shared


def process(step: Step, image: Any, sigma: Sigma, shared: Shared, **guides: ArrayLike) -> Any:
    """Run ``step`` on the image as volumes, once its noise is settled."""
    settings = Settings.of(shared)
    axes, volumes = arrange(image, sigma, settings, guides)
    # The model is passed on its own, and Dask need not send the stated one along with each task.
    request = Request(axes, replace(settings, noise=None), settings.output_type(volumes.image))
    with settings.running():
        noise = settle_noise(slices_of(volumes.image), sigma, settings.noise)
        result = step(volumes, noise, request)
    return in_callers_form(axes.from_volumes(result), image)


def run(planner: Planner, image: Any, sigma: Sigma, shared: Shared, **guides: ArrayLike) -> Any:
    """Denoise with a method. Guides are further images of the same shape, which reach its plan as further arguments."""
    step = slice_by_slice(functools.partial(denoise_frames, planner))
    if is_lazy(image):
        from .lazy import denoise_lazily  # Dask is optional

        step = functools.partial(denoise_lazily, planner, step)
    return process(step, image, sigma, shared, **guides)
