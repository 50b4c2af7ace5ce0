"""One call of a method, from the user's arguments to the user's result."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.layout import as_image, check_image, find_channel_axis, to_frames
from ..noise import Sigma
from ..plan import Planner
from .frames import denoise_frames, empty_result
from .noise import settle_noise
from .signature import Settings, Shared


def run(planner: Planner, image: Any, sigma: Sigma, shared: Shared, **guides: ArrayLike) -> np.ndarray:
    """Denoise ``image``. Guides are further images of its shape, which reach the plan as further planes."""
    settings = Settings.of(shared)
    for name, guide in guides.items():
        if np.shape(guide) != np.shape(image):
            raise ValueError(f"{name} has shape {np.shape(guide)}, but the image has {np.shape(image)}")
    if type(image).__module__.startswith("dask."):
        from .lazy import run_lazily  # Dask is optional

        check_image(image)
        return run_lazily(planner, image, sigma, settings, list(guides.values()))

    array = as_image(image)
    axis = find_channel_axis(array.shape, settings.channel_axis)
    frames, others = (
        to_frames(array, axis),
        [to_frames(as_image(guide, name), axis) for name, guide in guides.items()],
    )
    result, out = empty_result(array, settings.output_type(array))
    with settings.running():
        noise = settle_noise(frames, sigma, settings.noise)
        denoise_frames(planner, noise, settings.strength, frames, to_frames(out, axis), others)
    return result
