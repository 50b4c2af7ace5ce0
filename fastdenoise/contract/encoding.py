"""The way from a user's pixels to the planes that methods see, and back."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays.gaps import Region, bridge
from ..arrays.sampling import sample_points
from ..noise import NoiseModel
from ..plan import Scene

_POINTS = 4096
_TYPICAL_CONTRAST = 50.0  # the standard deviation of a 0..255 photograph
_LEVELS = (1.0, 120.0)
_HEADROOM = 1000.0  # in sigmas: pixels further outside the bulk would swamp float32 sums
_LEARNING_HEADROOM = 4.0
_FINEST_NOISE = 1e-6  # of the contrast: float32 planes cannot hold anything finer
_NOISELESS = 0.15  # of the noise in the other channels
_DETAIL_SHIFT = 2
_RIVAL_DETAIL = 0.1
_PIXELS_PER_BLOCK = 1 << 17  # conversions run on blocks that stay in the cache


@dataclass(frozen=True)
class Channel:
    """How one of the user's channels maps to unit noise."""

    index: int
    copies: tuple[int, ...]  # identical channels, which take this one's result
    centre: float
    sigma: float
    bulk: tuple[float, float]  # the encoded range that holds nearly all pixels

    def limits(self, headroom: float) -> tuple[float, float]:
        low, high = self.bulk
        return low - (high - low) / 2 - headroom, high + (high - low) / 2 + headroom

    def _working_type(self, *types: np.dtype) -> np.dtype:
        moderate = 1e-30 < self.sigma < 1e30 and abs(self.centre) < 1e30
        return np.result_type(np.float32 if moderate else np.float64, *types)

    def encode(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # what overflows is an outlier, and is clipped
            encoded = np.subtract(values, self.centre, dtype=self._working_type(values.dtype))
            encoded *= 1 / self.sigma
        return encoded

    def decode(self, encoded: np.ndarray, *types: np.dtype) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = np.multiply(encoded, self.sigma, dtype=self._working_type(*types))
            values += self.centre
        return values


def _row_blocks(plane: np.ndarray) -> list[slice]:
    rows = math.ceil(_PIXELS_PER_BLOCK / plane.shape[1])
    return [slice(top, top + rows) for top in range(0, len(plane), rows)]


def convert(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Values that a cast to ``dtype`` keeps: rounded for integers, and within the type's range."""
    if values.dtype == dtype:
        return values
    if dtype.kind == "f":
        most = np.finfo(dtype).max
        if values.dtype.kind != "f" and dtype.itemsize < 4:
            values = values.astype(np.float64)
        if values.dtype.kind == "f" and np.finfo(values.dtype).max > most:
            return np.where(np.isinf(values), values, values.clip(-most, most))
        return values
    limits = np.iinfo(dtype)
    if values.dtype.kind != "f":
        own = np.iinfo(values.dtype)
        return values.clip(max(limits.min, own.min), min(limits.max, own.max))
    rounded = np.rint(values, dtype=np.result_type(values, dtype, np.float32))
    # The largest 64-bit integers round up, out of range, as floats.
    top = float(limits.max) if float(limits.max) <= limits.max else np.nextafter(float(limits.max), 0)
    return rounded.clip(limits.min, top, out=rounded)


def _mix(planes: np.ndarray, matrix: np.ndarray) -> None:
    if len(planes) > 1:
        for rows in _row_blocks(planes[0]):
            planes[:, rows] = np.einsum("ij,jyx->iyx", matrix, planes[:, rows])


@dataclass(frozen=True)
class Encoding:
    channels: tuple[Channel, ...]  # those with noise to remove; the others pass through
    rotation: np.ndarray  # orthogonal, so the noise stays white
    level: float
    detailed: int = 1

    def encode(self, region: Region, headroom: float = _HEADROOM) -> tuple[np.ndarray, np.ndarray | None]:
        """The planes, and where the result must be the input again: at gaps and at extreme outliers."""
        planes = np.empty((len(self.channels), *region.values.shape[1:]), np.float32)
        keep = None if region.gaps is None else region.gaps.copy()
        for channel, plane in zip(self.channels, planes, strict=True):
            low, high = channel.limits(headroom)
            for rows in _row_blocks(plane):
                encoded = channel.encode(region.values[channel.index, rows])
                if not low <= encoded.min() <= encoded.max() <= high:
                    keep = np.zeros(region.values.shape, bool) if keep is None else keep
                    keep[channel.index, rows] |= (encoded < low) | (encoded > high)
                    encoded.clip(low, high, out=encoded)
                plane[rows] = encoded
            if region.gaps is not None:
                bridge(plane, region.gaps[channel.index])
        _mix(planes, self.rotation)
        return planes, keep

    def decode(
        self, planes: np.ndarray, source: np.ndarray, keep: np.ndarray | None, out: np.ndarray
    ) -> None:
        """Write denoised planes into ``out``, and ``source`` where they do not apply. Spoils ``planes``."""
        _mix(planes, self.rotation.T)
        untouched = set(range(len(source)))
        for channel, plane in zip(self.channels, planes, strict=True):
            for rows in _row_blocks(plane):
                target, values = (
                    out[channel.index, rows],
                    channel.decode(plane[rows], source.dtype, out.dtype),
                )
                most = np.finfo(values.dtype).max
                target[...] = convert(values.clip(-most, most, out=values), out.dtype)
                if keep is not None and (kept := keep[channel.index, rows]).any():
                    np.copyto(target, convert(source[channel.index, rows], out.dtype), "unsafe", where=kept)
            for copy in channel.copies:
                out[copy] = out[channel.index]
            untouched -= {channel.index, *channel.copies}
        for index in untouched:
            out[index] = convert(source[index], out.dtype)

    def scene(self, sample: Region) -> Scene:
        return Scene(
            self.level, len(self.channels), self.detailed, lambda: self.encode(sample, _LEARNING_HEADROOM)[0]
        )


def _pixels(region: Region, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``(channels, points)`` float64, NaN at gaps; points past the edge wrap around."""
    at = (slice(None), rows % region.values.shape[1], columns % region.values.shape[2])
    values = region.values[at].astype(np.float64)
    if region.gaps is not None:
        values[region.gaps[at]] = np.nan
    return values


def _noiseless(sample: Region, y: np.ndarray, x: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Which channels are smooth where others are noisy, as alpha is."""
    y, x = y[::2], x[::2]
    a, b, c, d = (_pixels(sample, y + down, x + right) for down in (0, 1) for right in (0, 1))
    steps = abs((a - b) - (c - d)) / 2
    if sample.gaps is not None:  # the soft edge of a mask is rough, but never far from its fill
        for down, right in ((-4, -4), (-4, 4), (4, -4), (4, 4)):
            steps[np.isnan(_pixels(sample, y + down, x + right))] = np.nan
    roughness = np.nansum(steps, 1) / np.maximum(np.isfinite(steps).sum(1), 1)
    return roughness < _NOISELESS * np.minimum(roughness.max(), sigma)


def _principal_axes(detail: np.ndarray) -> tuple[np.ndarray, int]:
    """The axes of ``(channels, points)`` differences, strongest first, and how many are strong."""
    variances, axes = np.linalg.eigh(np.einsum("ip,jp->ij", detail, detail) / detail.shape[1])
    axes, signal = axes.T[::-1], variances - 2  # the difference of two pixels has twice their noise
    strong = max(1, int((signal > _RIVAL_DETAIL * max(signal[-1], 2)).sum()))
    return (axes * np.where(axes.sum(1) < 0, -1, 1)[:, None]).astype(np.float32), strong


def choose_encoding(sample: Region, noise: NoiseModel, originals: list[int]) -> Encoding:
    """Settle an encoding. ``originals[c]`` is the first channel identical to channel ``c``."""
    y, x = sample_points(sample, _POINTS)
    sigma = np.broadcast_to(noise.sigma, len(sample.values))
    if len(sigma) > 1:
        sigma = np.where(_noiseless(sample, y, x, sigma), 0.0, sigma)
    values = _pixels(sample, y, x)
    originals = [first if sigma[first] == sigma[index] else index for index, first in enumerate(originals)]

    channels = []
    for index in sorted(set(originals)):
        ordered = np.sort(values[index][~np.isnan(values[index])])
        if len(ordered) == 0:
            continue
        tail = len(ordered) // 100
        low, centre, high = ordered[[tail, len(ordered) // 2, -1 - tail]].tolist()
        if sigma[index] > max(_FINEST_NOISE * (high - low), np.finfo(float).tiny):
            copies = tuple(c for c, first in enumerate(originals) if first == index != c)
            scale = float(sigma[index])
            channels.append(
                Channel(index, copies, centre, scale, ((low - centre) / scale, (high - centre) / scale))
            )
    if not channels:
        return Encoding((), np.eye(0, dtype=np.float32), _LEVELS[0])

    def bulk_of(pixels: np.ndarray) -> np.ndarray:
        return np.array([np.nan_to_num(c.encode(pixels[c.index]).clip(*c.bulk)) for c in channels])

    encoded, rotation, detailed = bulk_of(values), np.eye(1, dtype=np.float32), 1
    if len(channels) > 1:
        shifted = bulk_of(_pixels(sample, y + _DETAIL_SHIFT, x + _DETAIL_SHIFT))
        rotation, detailed = _principal_axes(encoded - shifted)
    level = _TYPICAL_CONTRAST / math.sqrt(max(encoded.var(1).mean() - 1, 1e-6))
    return Encoding(tuple(channels), rotation, min(max(level, _LEVELS[0]), _LEVELS[1]), detailed)
