"""Noise whose variance depends on brightness, and transforms that make it 1 everywhere."""

import functools
import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy

_ANSCOMBE = 3 / 8
_TABLE_SIZE = 1024
_EXACT_PHOTONS = 40.0  # above this many, the asymptotic inverse is exact enough
_EXACT_READ_NOISE = 6.0  # in photons, likewise


class _Table:
    """A smooth function by linear interpolation on an even grid, continued straight beyond it."""

    def __init__(self, xs: np.ndarray, ys: np.ndarray) -> None:
        self.start, self.scale = float(xs[0]), (_TABLE_SIZE - 1) / float(xs[-1] - xs[0])
        values = np.interp(np.linspace(xs[0], xs[-1], _TABLE_SIZE), xs, ys)
        self.slopes = np.diff(values).astype(np.float32)
        self.intercepts = (values[:-1] - np.arange(_TABLE_SIZE - 1) * np.diff(values)).astype(np.float32)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        steps = (values - self.start) * self.scale
        cells = np.fmin(np.fmax(steps, 0), _TABLE_SIZE - 2).astype(np.intp)
        steps *= self.slopes.take(cells)
        steps += self.intercepts.take(cells)
        return steps


@dataclass(frozen=True)
class PoissonGaussian:
    """A pixel is ``offset + gain * photons + read noise``."""

    gain: float
    read_noise: float
    offset: float

    def __str__(self) -> str:
        return f"Poisson-Gaussian with gain {self.gain:.3g}, read noise {self.read_noise:.3g}, offset {self.offset:.4g}"

    def variance(self, brightness: np.ndarray) -> np.ndarray:
        return self.gain * np.maximum(brightness - self.offset, 0) + self.read_noise**2

    @property
    def _floor(self) -> float:
        return _ANSCOMBE + (self.read_noise / self.gain) ** 2

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        """The generalised Anscombe transform, less its value at the offset."""
        photons = np.maximum((values - self.offset) / self.gain, -self._floor)
        return 2 * photons / (np.sqrt(photons + self._floor) + math.sqrt(self._floor))

    def _asymptotic(self, stable: np.ndarray) -> np.ndarray:
        return stable * (stable / 4 + math.sqrt(self._floor)) + 1 / 4

    @functools.cached_property
    def _correction(self) -> _Table:
        """What the asymptotic inverse lacks at few photons, by the expected stabilised value."""
        means, counts = _EXACT_PHOTONS * np.linspace(0, 1, 129) ** 2, np.arange(int(2.5 * _EXACT_PHOTONS))
        odds = np.exp(
            scipy.special.xlogy(counts, means[:, None]) - means[:, None] - scipy.special.gammaln(counts + 1)
        )
        nodes = np.linspace(-5, 5, 101)
        weights = np.exp(-(nodes**2) / 2)
        pixels = self.offset + self.gain * counts[:, None] + self.read_noise * nodes
        expected = np.einsum("mc,c->m", odds, np.average(self.stabilise(pixels), 1, weights))
        lack = means - self._asymptotic(expected)
        lack[-2:] = 0
        return _Table(expected, lack)

    def restore(self, stable: np.ndarray) -> np.ndarray:
        """The brightness whose stabilised pixels have this mean: the exact unbiased inverse."""
        stable = np.maximum(stable, -2 * math.sqrt(self._floor))
        photons = self._asymptotic(stable)
        if self.read_noise < _EXACT_READ_NOISE * self.gain:
            photons += self._correction(stable)
        return photons * self.gain + self.offset


@dataclass(frozen=True)
class Curve:
    """Standard deviations at some brightnesses. The variance is linear between them, and level beyond."""

    levels: tuple[float, ...]
    sigmas: tuple[float, ...]

    def __str__(self) -> str:
        low, high = (int(np.argmin(self.sigmas)), int(np.argmax(self.sigmas)))
        return (
            f"a curve from sigma {self.sigmas[low]:.3g} at {self.levels[low]:.4g} "
            f"to {self.sigmas[high]:.3g} at {self.levels[high]:.4g}"
        )

    def variance(self, brightness: np.ndarray) -> np.ndarray:
        return np.interp(brightness, self.levels, np.square(self.sigmas))

    @functools.cached_property
    def _tables(self) -> tuple[_Table, _Table]:
        """Both directions, for brightness measured from the first level in units of its sigma."""
        unit, margin = self.sigmas[0], 4 * max(self.sigmas) / self.sigmas[0]
        xs = np.linspace(-margin, (self.levels[-1] - self.levels[0]) / unit + margin, _TABLE_SIZE)

        def variance(x: np.ndarray) -> np.ndarray:
            return self.variance(self.levels[0] + unit * x) / unit**2

        stable = np.cumsum(variance(xs) ** -0.5) * (xs[1] - xs[0])
        stable -= np.interp(0, xs, stable)
        # To second order, stabilising lowers the mean by a quarter of the variance's slope.
        spread = np.sqrt(variance(xs))
        slope = (variance(xs + spread) - variance(xs - spread)) / (2 * spread)
        return _Table(xs, stable), _Table(stable, xs + slope / 4)

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        return self._tables[0]((values - self.levels[0]) / self.sigmas[0])

    def restore(self, stable: np.ndarray) -> np.ndarray:
        return self._tables[1](stable) * self.sigmas[0] + self.levels[0]


Response: TypeAlias = PoissonGaussian | Curve
