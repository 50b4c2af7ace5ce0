"""The contract around a black box: what a booster works on, and how its result returns to the caller."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.gaps import Region, bridge, missing
from ..arrays.layout import as_image, find_channel_axis, from_frames, to_frames
from ..arrays.sampling import mosaic
from ..contract.channel import convert, keeping_light, lost_light
from ..contract.frames import empty_result, first_identical
from ..contract.noise import settle_noise, users_image
from ..contract.signature import Settings, Shared
from ..contract.survey import choose_encoding
from ..noise import NoiseModel, Sigma

Denoiser: TypeAlias = Callable[..., ArrayLike]
_CROP_SIDE = 256


def _parameters(denoiser: Denoiser) -> set[str]:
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


@dataclass(frozen=True)
class Task:
    """A noisy image as finite floats in the caller's units and layout, with the denoiser to call on it."""

    noisy: np.ndarray
    live: np.ndarray  # bool, in the same shape: pixels that have noise to remove
    axis: int | None
    noise: NoiseModel
    level: float  # as in `Scene`
    originals: list[int]  # for each channel, the first identical one
    denoiser: Denoiser
    sparse: list[tuple[int, ...]]  # the frame and channel of each plane with few photons

    @classmethod
    def of(
        cls, image: np.ndarray, axis: int | None, noise: NoiseModel, denoiser: Denoiser, strength: float = 1.0
    ) -> "Task":
        keywords = _parameters(denoiser)
        if "channel_axis" in keywords and image.ndim > 2:
            denoiser = functools.partial(denoiser, channel_axis=axis)
        values = np.ma.getdata(image)
        noisy, live = (
            np.array(values, np.result_type(values, np.float32), order="C"),
            np.zeros(image.shape, bool),
        )
        frames, levels, sparse = to_frames(image, axis), [], []
        for index in np.ndindex(frames.shape[:-3]):
            region = Region.of(frame := frames[index])
            originals = first_identical(frame)
            encoding = choose_encoding(Region.of(mosaic(frame)), noise, originals, strength)
            keep, alive = encoding.encode(region)[1], to_frames(live, axis)[index]
            for channel in encoding.channels:
                alive[[channel.index, *channel.copies]] = True if keep is None else ~keep[channel.index]
                sparse += [(*index, c) for c in (channel.index, *channel.copies) if channel.sparse]
            for plane, source in zip(to_frames(noisy, axis)[index], frames[index], strict=True):
                if (absent := missing(source)) is not None:
                    bridge(plane, absent)
            levels.append(encoding.level)
        return cls(noisy, live, axis, noise, float(np.median(levels)), originals, denoiser, sparse)

    @functools.cached_property
    def sigma(self) -> np.ndarray:
        """The noise's standard deviation, shaped to broadcast over the image; 1 where there is none."""
        shape = [-1 if axis == self.axis else 1 for axis in range(self.noisy.ndim)]
        return np.array([value or 1 for value in self.noise.sigma], self.noisy.dtype).reshape(shape)

    def denoise(self, image: np.ndarray, multiple: float = 1.0) -> np.ndarray:
        """Call the black box, for this multiple of the noise. It gets a copy, which it may spoil."""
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
        """Over the live pixels, in units of the noise's variance."""
        return float(np.mean((difference / self.sigma) ** 2, where=self.live, dtype=float))

    def crop(self) -> "Task":
        """Blocks of the image, and a few frames of a stack, on which to try settings cheaply."""
        frames, live = to_frames(self.noisy, self.axis), to_frames(self.live, self.axis)
        stack, area = frames.shape[:-3], math.prod(frames.shape[-2:])
        if math.prod(stack) * area <= 2 * _CROP_SIDE**2:
            return self
        liveliest = np.unravel_index(live.sum((-3, -2, -1)).argmax(), stack)
        parts = [mosaic(array[liveliest], _CROP_SIDE**2)[(None,) * len(stack)] for array in (frames, live)]
        noisy, live = (np.ascontiguousarray(from_frames(part, self.axis)) for part in parts)
        return replace(self, noisy=noisy, live=live) if live.any() else self


def _run_stabilised(algorithm: Callable[[Task], Any], task: Task, strength: float) -> np.ndarray:
    """Noise that depends on brightness is first made even, at its typical size in the caller's units."""
    noise, noisy = task.noise, task.noisy.copy() if task.noise.responses else task.noisy
    sigma = np.broadcast_to(noise.sigma, len(task.originals))
    uneven = [(c, response) for c in range(len(sigma)) if (response := noise.response(c))]
    for channel, response in uneven:
        planes = to_frames(noisy, task.axis)[..., channel, :, :]
        planes[...] = response.stabilise(planes) * sigma[channel]
    even = replace(noise, sigma=tuple(strength * value for value in noise.sigma), responses=())
    estimate = algorithm(replace(task, noisy=noisy, noise=even))
    for channel, response in uneven:
        planes = to_frames(estimate, task.axis)[..., channel, :, :]
        planes[...] = response.restore(planes / sigma[channel])
    return estimate


def boost(
    algorithm: Callable[[Task], Any], image: ArrayLike, sigma: Sigma, denoiser: Denoiser, shared: Shared
) -> np.ndarray:
    """Run a booster under the contract."""
    settings, array = Settings.of(shared), as_image(image)
    axis = find_channel_axis(array.shape, settings.channel_axis)
    result, out = empty_result(array, settings.output_type(array))
    with settings.running():
        noise = settle_noise(to_frames(array, axis), sigma, settings.noise)
        task = Task.of(array, axis, noise, denoiser, max(settings.strength, 1))
        out[...] = convert(np.ma.getdata(array), out.dtype)
        if settings.strength and task.live.any():
            estimate = _run_stabilised(algorithm, task, max(settings.strength, 1))
            if settings.strength < 1:
                estimate += (1 - settings.strength) * (task.noisy - estimate)
            planes, given, live = (to_frames(whole, axis) for whole in (estimate, task.noisy, task.live))
            for at in task.sparse:
                planes[at] += lost_light(np.where(live[at], given[at] - planes[at], 0))
                planes[at] = keeping_light(planes[at], given[at], out.dtype)
            np.copyto(out, convert(estimate, out.dtype), "unsafe", where=task.live)
    return result
