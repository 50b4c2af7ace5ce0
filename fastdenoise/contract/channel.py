"""The way from one channel of a user's pixels to unit noise, and back to a user's type."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..noise.variance import Response

FLUX_WINDOW = 49
_FEW_COUNTS = 2
_SINGLE_COUNTS = 0.35  # of the lit pixels: more in faint photon counts, fewer in noisy shadows clipped at 0
_PLASTIC = 1.324717957  # its powers spread a dither evenly over any small area


@dataclass(frozen=True)
class Channel:
    index: int
    copies: tuple[int, ...]  # identical channels, which take this one's result
    response: Response | None  # applied first, if the noise depends on brightness
    centre: float
    sigma: float
    bulk: tuple[float, float]  # the encoded range that holds nearly all pixels
    sparse: bool  # whether photons are so few, or zeros so many, that the noise is far from Gaussian

    def limits(self, headroom: float) -> tuple[float, float]:
        low, high = self.bulk
        return low - (high - low) / 2 - headroom, high + (high - low) / 2 + headroom

    def _working_type(self, *types: np.dtype) -> np.dtype:
        moderate = 1e-30 < self.sigma < 1e30 and abs(self.centre) < 1e30
        return np.result_type(np.float32 if moderate else np.float64, *types)

    def encode(self, values: np.ndarray) -> np.ndarray:
        kind = self._working_type(values.dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # that is an outlier or a gap, and is replaced
            if self.response is not None:
                values = self.response.stabilise(values.astype(kind, copy=False))
            encoded = np.subtract(values, self.centre, dtype=kind)
            encoded *= 1 / self.sigma
        return encoded

    def decode(self, encoded: np.ndarray, *types: np.dtype) -> np.ndarray:
        """Finite floats that are at least as precise as the given types."""
        with np.errstate(over="ignore"):
            values = np.multiply(encoded, self.sigma, dtype=self._working_type(*types))
            values += self.centre
            if self.response is not None:
                values = self.response.restore(values)
        most = np.finfo(values.dtype).max
        return values.clip(-most, most, out=values)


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


def lost_light(removed: np.ndarray) -> np.ndarray:
    """What to add back to a sparse plane. Patches with few photons look most alike, so methods favour them."""
    return scipy.ndimage.uniform_filter(removed, FLUX_WINDOW)


def keeping_light(plane: np.ndarray, source: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The plane, dithered where it has so few counts that rounding to ``dtype`` would change its brightness."""
    if dtype.kind == "f":
        return plane
    faint, (y, x) = abs(plane) < _FEW_COUNTS, np.ogrid[: len(plane), : plane.shape[1]]
    if np.count_nonzero(source[faint] == 1) <= _SINGLE_COUNTS * np.count_nonzero(source[faint]):
        return plane
    # The phase differs between frames, so that no pattern builds up in a stack.
    phase = plane.sum(dtype=float, where=faint) % 1
    return np.where(faint, plane + ((phase + y / _PLASTIC + x / _PLASTIC**2) % 1 - 0.5), plane)
