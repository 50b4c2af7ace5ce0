"""One call of a method, from the user's arguments to the user's result."""

import warnings
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .. import progress
from ..arrays.gaps import Region
from ..arrays.layout import as_image, find_channel_axis, to_frames
from ..arrays.sampling import mosaic, stack_sample
from ..noise import NoiseModel, Sigma
from ..noise.estimate import fit
from ..noise.model import per_channel
from ..plan import Plan, Planner, plan_for
from .encoding import Encoding
from .signature import Settings, Shared
from .survey import choose_encoding

_FEWEST_PIXELS_TO_JUDGE = 64
_THINNEST = 8

users_image: ContextVar[bool] = ContextVar("users_image", default=True)
"""False while a booster denoises something of its own making, whose range says nothing about units."""


def _thicken(planes: np.ndarray, noise: float = 1) -> np.ndarray:
    """Extend planes that are thinner than a patch. Mirror images alone would pass their noise off as signal."""
    _, height, width = planes.shape
    if min(height, width) >= _THINNEST:
        return planes
    growth = [(0, 0), (0, max(0, _THINNEST - height)), (0, max(0, _THINNEST - width))]
    thick = np.pad(scipy.ndimage.uniform_filter(planes, (1, 5, 5)), growth, "symmetric")
    thick += min(noise, planes.std()) * np.random.default_rng(0).standard_normal(thick.shape, np.float32)
    thick[:, :height, :width] = planes
    return thick


@dataclass(frozen=True)
class Recipe:
    """Everything decided about one frame. It denoises any region of that frame."""

    encoding: Encoding
    plan: Plan | None  # None if no channel has noise

    @classmethod
    def decide(
        cls, planner: Planner, sample: Region, noise: NoiseModel, originals: list[int], strength: float
    ) -> "Recipe":
        encoding = choose_encoding(sample, noise, originals, strength)
        return cls(encoding, plan_for(planner, encoding.scene(sample)) if encoding.channels else None)

    def apply(self, region: Region, out: np.ndarray, *guides: Region) -> None:
        planes, keep = self.encoding.encode(region)
        if self.plan is not None:
            extra = (_thicken(self.encoding.encode(guide)[0], noise=0) for guide in guides)
            planes = self.plan.apply(_thicken(planes), *extra)[:, : out.shape[1], : out.shape[2]]
        self.encoding.decode(planes, region.values, keep, out)


def first_identical(frame: np.ndarray) -> list[int]:
    """For each channel, the first one with the same pixels."""
    if len(frame) == 1:
        return [0]
    values, masks = np.ma.getdata(frame), np.ma.getmaskarray(frame)
    originals: list[int] = []
    alike: dict[bytes, list[int]] = {}
    for index, plane in enumerate(values):
        earlier = alike.setdefault(plane[len(plane) // 2].tobytes(), [])
        twins = (c for c in earlier if np.array_equal(values[c], plane, equal_nan=True))
        originals.append(next((c for c in twins if np.array_equal(masks[c], masks[index])), index))
        earlier.append(index)
    return originals


def settle_noise(frames: np.ndarray, sigma: Sigma, noise: NoiseModel | None = None) -> NoiseModel:
    """The caller's noise model, checked against the frames, or else one estimated from them."""
    if sigma is not None and noise is not None:
        raise ValueError("pass either sigma or noise, not both")
    if sigma is None and noise is None:
        return fit([Region.of(frame) for frame in stack_sample(frames)])
    noise = noise or (sigma if isinstance(sigma, NoiseModel) else NoiseModel(per_channel("sigma", sigma)))
    if len(noise.sigma) not in (1, frames.shape[-3]):
        raise ValueError(
            f"{'noise' if sigma is None else 'sigma'} has {len(noise.sigma)} values, but the image has {frames.shape[-3]} channel(s)"
        )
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


def empty_result(image: np.ndarray, dtype: np.dtype) -> tuple[Any, np.ndarray]:
    """What the call will return, and the plain array inside it."""
    if dtype.kind != "f" and image.dtype.kind == "f" and not np.isfinite(np.ma.getdata(image)).all():
        raise ValueError(f"dtype={dtype} cannot hold the image's NaN or infinite pixels")
    out = np.empty(image.shape, dtype)
    if not isinstance(image, np.ma.MaskedArray):
        return out, out
    fill_value = image.fill_value if dtype == image.dtype else None
    return np.ma.MaskedArray(out, np.ma.getmask(image).copy(), fill_value=fill_value), out


def run(planner: Planner, image: ArrayLike, sigma: Sigma, shared: Shared, **guides: ArrayLike) -> np.ndarray:
    """Denoise ``image``. Guides are further images of its shape, which reach the plan as further planes."""
    settings, array = Settings.of(shared), as_image(image)
    axis = find_channel_axis(array.shape, settings.channel_axis)
    frames, guide_frames = to_frames(array, axis), []
    for name, guide in guides.items():
        if (guide := as_image(guide, name)).shape != array.shape:
            raise ValueError(f"{name} has shape {guide.shape}, but the image has {array.shape}")
        guide_frames.append(to_frames(guide, axis))
    result, out = empty_result(array, settings.output_type(array))

    with settings.running():
        noise = settle_noise(frames, sigma, settings.noise)
        for index in progress.steps(list(np.ndindex(frames.shape[:-3]))):
            frame = frames[index]
            region, sample = Region.of(frame), mosaic(frame)
            recipe = Recipe.decide(
                planner,
                region if sample is frame else Region.of(sample),
                noise,
                first_identical(frame),
                settings.strength,
            )
            recipe.apply(region, to_frames(out, axis)[index], *(Region.guide(g[index]) for g in guide_frames))
    return result
