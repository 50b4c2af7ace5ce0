"""From a caller's arrays to real frames and a noise model: what plain calls, boosters and Dask share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import progress
from ..arrays import mosaic
from ..arrays.gaps import Region
from ..arrays.layout import is_lazy
from ..arrays.sampling import scatter
from ..noise import NoiseModel
from ..noise.estimate import shows_mosaic

_POINTS = 64  # along each side, to find a map's typical sigma


class Arrays(NamedTuple):
    """An image as ``(*stack, channels, rows, columns)``, with other arrays of that shape that go with it."""

    image: Any
    levels: Any = None  # each pixel's sigma, as a multiple of the noise model's
    guides: tuple[Any, ...] = ()  # further images, which reach the plan as further planes

    def map(self, function: Callable[[Any], Any]) -> "Arrays":
        levels = None if self.levels is None else function(self.levels)
        return Arrays(function(self.image), levels, tuple(map(function, self.guides)))

    def at(self, index: Any) -> "Arrays":
        return self.map(lambda array: array[index])

    def region(self) -> Region:
        return Region.of(self.image)._replace(levels=self.levels)

    def with_levels(self, noise: NoiseModel) -> tuple["Arrays", NoiseModel]:
        """The same noise as a model with a typical sigma, and levels about 1 or None if they are all 1."""
        shape = self.image.shape
        if noise.places is not None:
            levels = noise.places.at(np.arange(shape[-2]), np.arange(shape[-1]))
            return self._replace(levels=np.broadcast_to(levels, shape)), replace(noise, places=None)
        if self.levels is None:
            return self, noise
        typical = typical_levels(self.levels)
        noise = replace(noise, sigma=tuple((typical * noise.sigma).tolist()))
        # A lazy map would have to be read whole to show that it is even.
        if not is_lazy(self.levels) and (self.levels == typical[:, None, None]).all():
            return self._replace(levels=None), noise
        return self._replace(levels=relative_levels(self.levels, typical)), noise


def typical_levels(levels: Any) -> np.ndarray:
    """For each channel, the median of the levels above 0; or 0 if there are none."""
    rows, columns = (scatter(side, _POINTS) for side in levels.shape[-2:])
    points = np.moveaxis(np.asarray(levels[..., rows, :][..., columns], float), -3, 0)
    return np.array(
        [
            np.median(some[some > 0]) if some.any() else float(levels[..., channel, :, :].max())
            for channel, some in enumerate(points)
        ]
    )


def relative_levels(levels: Any, typical: np.ndarray) -> Any:
    return (levels / np.where(typical > 0, typical, 1)[:, None, None]).astype(np.float32)


Step: TypeAlias = Callable[[Arrays, NoiseModel, np.ndarray], None]
"""Denoise real frames under a model, into the last argument."""


def describes_grid(noise: NoiseModel) -> bool:
    """Whether the model holds only for the pixels as they lie, and not for colour planes split from them."""
    return bool(noise.spectra or noise.places or noise.by_frame)


def is_mosaic(frames: Any, noise: NoiseModel) -> bool:
    """A model that describes the frame's own grid settles it. Otherwise the pixels do."""
    return noise.mosaic or (not describes_grid(noise) and shows_mosaic(frames))


def in_real_planes(step: Step, frames: Arrays, noise: NoiseModel, out: np.ndarray) -> None:
    """Run a step on each part of complex frames, and on the four colour planes of a Bayer mosaic as channels."""
    if frames.image.dtype.kind == "c":
        for part in progress.steps((np.real, np.imag)):
            step(frames.map(part)._replace(levels=frames.levels), noise, part(out))
    elif is_mosaic(frames.image, noise):
        planes = frames.map(mosaic.split)
        step(planes, replace(noise, mosaic=True), result := np.empty(planes.image.shape, out.dtype))
        out[...] = mosaic.merge(result, out.shape)
    else:
        step(frames, noise, out)
