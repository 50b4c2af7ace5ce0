"""What a booster works on: a noisy image, and a black box to call on it."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.axes import Axes
from ..arrays.gaps import bridge, missing
from ..arrays.layout import first_identical, from_frames, to_frames
from ..arrays.sampling import excerpt
from ..noise import NoiseModel
from ..pipeline.arrange import Arrays
from ..pipeline.channel import Channel
from ..pipeline.fit_normalisation import fit_normalisation
from ..pipeline.measure import users_image

Denoiser: TypeAlias = Callable[..., ArrayLike]
_CROP_SIDE = 256


def parameters_of(denoiser: Denoiser) -> set[str]:
    """The keywords that a denoiser names, which must include sigma."""
    if not callable(denoiser):
        raise TypeError(f"denoiser must be a function f(image, sigma), not {denoiser!r}")
    try:
        found = inspect.signature(denoiser).parameters
    except ValueError:  # a compiled function may hide its signature
        found = inspect.Signature().parameters
    if "sigma" not in found or found["sigma"].kind == inspect.Parameter.POSITIONAL_ONLY:
        name = getattr(denoiser, "__name__", "f").strip("<>")
        raise TypeError(
            f"denoiser has no sigma parameter. Wrap it: denoiser=lambda image, sigma: {name}(image, ...), "
            "with its strength set from sigma"
        )
    return set(found)


def black_box_axis(axes: Axes, dimensions: int) -> int | None:
    """Where a black box finds the channels of frames with so many dimensions.

    It gets the caller's own layout if only the channels are out of order. Otherwise they come last.
    """
    others = axes.stack + axes.plane
    if not axes.channels:
        return None
    return dimensions - 1 if axes.depth or others != tuple(sorted(others)) else axes.channels[0]


@dataclass(frozen=True)
class BoostProblem:
    """A noisy image as finite floats in the caller's units and layout, with the denoiser to call on it."""

    noisy: np.ndarray
    has_noise: np.ndarray  # bool, in the same shape: pixels that have noise to remove
    axis: int | None  # of the channels
    noise: NoiseModel
    level: float  # as in `ImageStats`
    originals: list[int]  # for each channel, the first identical one
    denoiser: Denoiser
    channels: list[tuple[tuple[int, ...], Channel]]  # each plane that has noise, by its frame

    @classmethod
    def of(
        cls, frames: Arrays, axis: int | None, noise: NoiseModel, denoiser: Denoiser, strength: float = 1.0
    ) -> "BoostProblem":
        image = from_frames(frames.image, axis)
        if "channel_axis" in parameters_of(denoiser) and image.ndim > 2:
            denoiser = functools.partial(denoiser, channel_axis=axis)
        values = np.ma.getdata(image)
        noisy, has_noise = (
            np.array(values, np.result_type(values, np.float32), order="C"),
            np.zeros(image.shape, bool),
        )
        levels, channels = [], []
        for index in np.ndindex(frames.image.shape[:-3]):
            frame = frames.at(index)
            originals = first_identical(frame.image)
            normalisation = fit_normalisation(frame.map(excerpt).region(), noise, originals, strength)
            keep, frame_has_noise = (
                normalisation.normalise(frame.region()).keep,
                to_frames(has_noise, axis)[index],
            )
            for channel in normalisation.channels:
                frame_has_noise[[channel.index, *channel.copies]] = (
                    True if keep is None else ~keep[channel.index]
                )
                channels.append((index, channel))
            for plane, source in zip(to_frames(noisy, axis)[index], frame.image, strict=True):
                if (absent := missing(source)) is not None:
                    bridge(plane, absent)
            levels += [group.level for group in normalisation.groups] or [1.0]
        return cls(noisy, has_noise, axis, noise, float(np.median(levels)), originals, denoiser, channels)

    @functools.cached_property
    def sigma(self) -> np.ndarray:
        """The noise's standard deviation, shaped to broadcast over the image; 1 where there is none."""
        shape = [-1 if axis == self.axis else 1 for axis in range(self.noisy.ndim)]
        return np.array([value or 1 for value in self.noise.sigma], self.noisy.dtype).reshape(shape)

    def denoise(self, image: np.ndarray, multiple: float = 1.0) -> np.ndarray:
        """Call the black box, for this multiple of the noise. It gets a copy, which it may overwrite."""
        sigma: Any = [multiple * value for value in self.noise.sigma]
        if self.noise.spectra and "noise" in inspect.signature(self.denoiser).parameters:
            sigma = replace(self.noise, sigma=tuple(sigma))  # our own methods take the whole model as sigma
        else:
            sigma = sigma[0] if len(sigma) == 1 else np.array(sigma)
        token = users_image.set(False)
        try:
            result = np.asarray(self.denoiser(image.copy(), sigma=sigma))
        finally:
            users_image.reset(token)
        if result.shape != image.shape:
            raise ValueError(f"denoiser returned shape {result.shape} for an image of shape {image.shape}")
        if not np.isfinite(result).all():
            raise ValueError("denoiser returned NaN or infinite pixels for a finite image")
        return result.astype(image.dtype)

    def mean_square(self, difference: np.ndarray) -> float:
        """Over the pixels that have noise, in units of the noise's variance."""
        return float(np.mean((difference / self.sigma) ** 2, where=self.has_noise, dtype=float))

    def crop(self) -> "BoostProblem":
        """Blocks of the image, and a few frames of a stack, on which to try settings cheaply."""
        frames, has_noise = to_frames(self.noisy, self.axis), to_frames(self.has_noise, self.axis)
        stack, area = frames.shape[:-3], math.prod(frames.shape[-2:])
        if math.prod(stack) * area <= 2 * _CROP_SIDE**2:
            return self
        noisiest = np.unravel_index(has_noise.sum((-3, -2, -1)).argmax(), stack)
        parts = [
            excerpt(array[noisiest], _CROP_SIDE**2)[(None,) * len(stack)] for array in (frames, has_noise)
        ]
        noisy, has_noise = (np.ascontiguousarray(from_frames(part, self.axis)) for part in parts)
        return replace(self, noisy=noisy, has_noise=has_noise) if has_noise.any() else self
