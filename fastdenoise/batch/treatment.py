"""What a job does to each series of frames."""

import functools
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import options
from ..arrays import mosaic
from ..boosting import BOOSTERS
from ..contract.channel import convert
from ..contract.noise import checked_map, is_map, settle_noise, stated_noise
from ..contract.signature import Settings
from ..files import FileError, Series
from ..files.source import can_hold
from ..methods import METHODS
from ..noise import Kind, NoiseModel, Sigma
from ..presets import denoise


def _described(value: Any) -> Any:
    """Equal for equal settings, in any process."""
    if isinstance(value, Mapping):
        return sorted((key, _described(item)) for key, item in value.items())
    if isinstance(value, NoiseModel):  # its own repr leaves out the long fields
        return [getattr(value, entry.name) for entry in fields(value) if entry.compare]
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
    return float(value) if isinstance(value, int | np.number) else value


def _blockwise(array: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    return (
        function(array, *arguments)
        if isinstance(array, np.ndarray)
        else array.map_blocks(function, *arguments)
    )


@dataclass(frozen=True)
class Treatment:
    sigma: Sigma = None
    noise: NoiseModel | Kind | None = None
    strength: float = 1.0
    method: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    boost: str | None = None
    boost_options: Mapping[str, Any] = field(default_factory=dict)
    dtype: DTypeLike | None = None

    def check(self) -> None:
        """Refuse bad settings before any file is touched."""
        if self.method is not None:
            options.choice("method", self.method, METHODS)
        if self.boost is not None:
            options.choice("boost", self.boost, BOOSTERS)
        elif self.boost_options:
            raise ValueError(f"the booster's option {min(self.boost_options)} needs a boost")
        if "pilot" in self.options:
            raise ValueError("pilot does not apply to files")
        Settings(noise=self.noise, dtype=self.dtype)
        if is_map(self.sigma) and checked_map(self.sigma).ndim > 2:
            raise ValueError(
                f"for files, a map of sigma is one plane, but its shape is {np.asarray(self.sigma).shape}"
            )
        stated_noise(self.sigma, self.noise)
        for function in (self._plain, self.function):
            function(np.zeros((1, 1)), 0, strength=self.strength)

    @property
    def _plain(self) -> Callable[..., Any]:
        method = denoise if self.method is None else METHODS[self.method]
        return functools.partial(method, **self.options) if self.options else method

    @property
    def function(self) -> Callable[..., Any]:
        if self.boost is None:
            return self._plain
        denoiser = (
            METHODS["bm3d"] if self._plain is denoise else self._plain
        )  # the same, and it has tuned values
        return functools.partial(BOOSTERS[self.boost], denoiser=denoiser, **self.boost_options)

    @property
    def name(self) -> str:
        name = self.method or self.options.get("quality", "balanced")
        return name if self.boost is None else f"{self.boost}({name})"

    @functools.cached_property
    def fingerprint(self) -> str:
        settings = _described(
            {entry.name: getattr(self, entry.name) for entry in fields(self)}
            | {"dtype": self.dtype and np.dtype(self.dtype).name}
        )
        return hashlib.sha256(repr((metadata.version("fastdenoise"), settings)).encode()).hexdigest()

    def apply(self, series: Series, found: list[NoiseModel], **shared: Any) -> Series:
        """The denoised series, computed as it is read. The noise model that it uses is added to ``found``."""
        measured = [channel for channel in range(series.shape[-3]) if channel not in series.alpha]
        if series.dtype.kind == "b" or series.bits == 1:  # a mask beside the images
            return series
        if series.lazy:
            if self.boost is not None:
                raise ValueError("a boost needs the whole image in memory, and does not apply to Zarr")
            shared.pop("progress")
        read = functools.lru_cache(1)(series.read)
        shape = (*series.stack, len(measured), *series.shape[-2:])

        def measurements(index: tuple[int, ...]) -> Any:
            frame = read(index)[measured] if series.alpha else read(index)
            return frame if series.no_data is None else _blockwise(frame, np.ma.masked_equal, series.no_data)

        colours = replace(series, shape=shape, read=measurements)
        noise = settle_noise(colours, self.sigma, self.noise, is_mosaic=series.mosaic)
        found.append(NoiseModel.white(np.median(np.asarray(self.sigma))) if is_map(self.sigma) else noise)
        dtype = Settings(dtype=self.dtype).output_type(series)
        if series.no_data is not None and not can_hold(dtype, series.no_data) and self.dtype is not None:
            raise FileError(f"{dtype.name} cannot hold its no-data value {series.no_data:g}")
        call = functools.partial(
            self.function, strength=self.strength, channel_axis=-3, dtype=dtype, **shared
        )

        def denoised(index: tuple[int, ...]) -> Any:
            frame = colours[index]
            if not is_map(self.sigma):
                result = call(frame, noise=noise)
            elif series.mosaic and np.asarray(self.sigma).shape == shape[-2:]:
                result = mosaic.merge(call(mosaic.split(frame), mosaic.split(np.array([self.sigma]))), shape)
            else:
                result = call(frame, self.sigma)
            if series.no_data is not None:
                result = _blockwise(result, np.ma.getdata)
            if series.bits and self.dtype is None:
                result = result.clip(0, 2**series.bits - 1)
            if not series.alpha:
                return result
            whole = convert(read(index), dtype).astype(dtype)
            whole[measured] = result
            return whole

        if self.dtype is None:
            return replace(series, read=denoised)
        return replace(series, read=denoised, dtype=dtype, bits=None, retyped=True)
