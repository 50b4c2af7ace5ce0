"""Which noise model a call works with."""

import warnings
from contextvars import ContextVar

import numpy as np

from ..arrays.gaps import Region
from ..arrays.sampling import stack_sample
from ..noise import NoiseModel, Sigma
from ..noise.estimate import fit
from ..noise.model import per_channel

_FEWEST_PIXELS_TO_JUDGE = 64

users_image: ContextVar[bool] = ContextVar("users_image", default=True)
"""False while a booster denoises something of its own making, whose range says nothing about units."""


def stated_noise(sigma: Sigma, noise: NoiseModel | None, channels: int | None) -> NoiseModel | None:
    """The caller's model, checked against the number of channels if that is known."""
    if sigma is not None and noise is not None:
        raise ValueError("pass either sigma or noise, not both")
    name = "noise" if sigma is None else "sigma"
    if sigma is not None:
        noise = sigma if isinstance(sigma, NoiseModel) else NoiseModel(per_channel("sigma", sigma))
    if noise is not None and channels is not None and len(noise.sigma) not in (1, channels):
        raise ValueError(f"{name} has {len(noise.sigma)} values, but the image has {channels} channel(s)")
    return noise


def settle_noise(frames: np.ndarray, sigma: Sigma, noise: NoiseModel | None = None) -> NoiseModel:
    """The caller's model, or else one estimated from the frames."""
    noise = stated_noise(sigma, noise, frames.shape[-3])
    if noise is None:
        return fit([Region.of(frame) for frame in stack_sample(frames)])
    _warn_about_units(frames, noise)
    return noise


def _warn_about_units(image: np.ndarray, noise: NoiseModel) -> None:
    sigma, values = min(noise.sigma), np.ma.getdata(image)
    if values.size < _FEWEST_PIXELS_TO_JUDGE or noise.responses or not users_image.get():
        return
    for part in (values[(0,) * (values.ndim - 2)][:8, :64], values):  # a corner usually settles it
        span = float(np.fmax.reduce(part, axis=None)) - float(np.fmin.reduce(part, axis=None))
        if 2 * span >= sigma:
            return
    if span > 0:
        message = f"sigma={sigma:g} is in the image's own units, and its values span only {span:g}"
        warnings.warn(message, UserWarning, stacklevel=5)
