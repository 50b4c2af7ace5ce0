"""One call of a method, from the user's arguments to the user's result."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.layout import as_image, check_image, find_channel_axis, is_lazy, to_frames
from ..noise import Sigma
from ..plan import Planner
from .apply import denoise_frames, empty_result
from .arrange import Arrays, in_real_planes
from .measure import settle_noise, sigma_frames
from .settings import Settings, Shared


def run(planner: Planner, image: Any, sigma: Sigma, shared: Shared, **guides: ArrayLike) -> np.ndarray:
    """Denoise ``image``. Guides are further images of its shape, which reach the plan as further planes."""
    settings = Settings.of(shared)
    for name, guide in guides.items():
        if np.shape(guide) != np.shape(image):
            raise ValueError(f"{name} has shape {np.shape(guide)}, but the image has {np.shape(image)}")
    if is_lazy(image):
        from .lazy import run_lazily  # Dask is optional

        check_image(image, allow_complex=True)
        return run_lazily(planner, image, sigma, settings, list(guides.values()))

    array = as_image(image, allow_complex=True)
    axis = find_channel_axis(array.shape, settings.channel_axis)
    others = (as_image(guide, name, allow_complex=array.dtype.kind == "c") for name, guide in guides.items())
    frames = Arrays(array, None, tuple(others)).map(lambda whole: to_frames(whole, axis))
    frames = frames._replace(
        levels=sigma_frames(np.asarray(sigma) if is_lazy(sigma) else sigma, array.shape, axis)
    )
    result, out = empty_result(array, settings.output_type(array))
    with settings.running():
        noise = settle_noise(frames.image, sigma, settings.noise)
        step = functools.partial(denoise_frames, planner, settings.strength)
        in_real_planes(step, frames, noise, to_frames(out, axis))
    return result
