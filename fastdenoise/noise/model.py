"""What is known about an image's noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike

from . import spectrum as spectra
from .variance import PoissonGaussian, Response


def per_channel(name: str, value: object, *, signed: bool = False) -> tuple[float, ...]:
    """A finite number, or one per channel."""
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or one per channel, not {value!r}")
    if numbers.ndim > 1 or numbers.size == 0:
        raise ValueError(f"{name} must be a number or one per channel, but its shape is {numbers.shape}")
    if not np.isfinite(numbers).all() or (not signed and (numbers < 0).any()):
        raise ValueError(f"{name} must be finite{'' if signed else ' and not negative'}, not {value}")
    return tuple(numbers.astype(float).reshape(-1).tolist())


def frozen(array: np.ndarray) -> Any:
    """Nested tuples."""
    return tuple(array.tolist()) if array.ndim == 1 else tuple(map(frozen, array))


def _plane(name: str, value: ArrayLike) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim != 2 or not np.isfinite(array).all() or not array.any():
        raise ValueError(f"{name} must be a two-dimensional array of finite real numbers, not all zero")
    return array.astype(float)


@dataclass(frozen=True)
class NoiseModel:
    """An immutable description of noise, from `estimate_noise` or from one of the three constructors.

    Attributes
    ----------
    sigma : tuple of float
        The typical standard deviation, for all channels or for each. A channel with 0 has no noise.
    responses : tuple
        Empty, or for each entry of ``sigma`` how the noise depends on brightness: None if it does not, an object
        with ``gain``, ``read_noise`` and ``offset``, or a curve with ``levels`` and ``sigmas``.
    spectra : tuple
        Empty for white noise that is independent between channels. Otherwise 32x32 power spectra, in the order
        of an FFT, of the noise once each channel's variance is scaled to 1: one for all channels, or one per axis.
    axes : tuple
        Empty, or the orthonormal mixes of channels that ``spectra`` describe.

    Examples
    --------
    >>> print(fd.NoiseModel.poisson_gaussian(2.5, read_noise=3, offset=100))
    Poisson-Gaussian with gain 2.5, read noise 3, offset 100
    """

    sigma: tuple[float, ...]
    responses: tuple[Response | None, ...] = ()
    spectra: tuple[tuple[tuple[float, ...], ...], ...] = field(default=(), repr=False)
    axes: tuple[tuple[float, ...], ...] = field(default=(), repr=False)

    @classmethod
    def white(cls, sigma: ArrayLike) -> "NoiseModel":
        """White Gaussian noise with this standard deviation, for all channels or for each."""
        return cls(per_channel("sigma", sigma))

    @classmethod
    def poisson_gaussian(
        cls, gain: ArrayLike = 1.0, read_noise: ArrayLike = 0.0, offset: ArrayLike = 0.0
    ) -> "NoiseModel":
        """Pixels are ``offset + gain * photons`` plus Gaussian read noise, all in the image's own units.

        Each argument is a number or one per channel. The defaults describe plain photon counts.
        """
        values = (
            per_channel("gain", gain),
            per_channel("read_noise", read_noise),
            per_channel("offset", offset, signed=True),
        )
        if min(values[0]) == 0:
            raise ValueError("gain must be above 0; without photon noise, use NoiseModel.white")
        if len({len(value) for value in values} - {1}) > 1:
            raise ValueError("gain, read_noise and offset differ in their number of channels")
        responses = tuple(
            PoissonGaussian(*row) for row in np.transpose(np.broadcast_arrays(*values)).tolist()
        )
        return cls(tuple(float(np.hypot(r.gain, r.read_noise)) for r in responses), responses)

    @classmethod
    def correlated(
        cls,
        sigma: ArrayLike | None = None,
        *,
        kernel: ArrayLike | None = None,
        spectrum: ArrayLike | None = None,
    ) -> "NoiseModel":
        """Stationary Gaussian noise, alike and independent in all channels.

        Parameters
        ----------
        sigma : float or sequence of float, optional
            Its standard deviation. By default that follows from the scale of ``kernel`` or ``spectrum``.
        kernel : array_like, optional
            The noise is unit white noise convolved with this.
        spectrum : array_like, optional
            Or its power on a grid of any size, in the order of ``np.fft.fft2``, with the variance as its mean.
        """
        if kernel is not None and spectrum is None:
            taps = _plane("kernel", kernel)
            power = abs(scipy.fft.fft2(taps, [2 * side + 1 for side in taps.shape])) ** 2
        elif kernel is None and spectrum is not None:
            if ((power := _plane("spectrum", spectrum)) < 0).any():
                raise ValueError("spectrum must not be negative")
        else:
            raise ValueError("pass either kernel or spectrum")
        shape = spectra.from_covariance(scipy.fft.ifft2(power / power.mean()).real)
        return cls(
            per_channel("sigma", power.mean() ** 0.5 if sigma is None else sigma), (), (frozen(shape),)
        )

    def response(self, channel: int) -> Response | None:
        return self.responses[min(channel, len(self.responses) - 1)] if self.responses else None

    def spectra_along(self, mixes: np.ndarray) -> np.ndarray | None:
        """The spectra of unit-norm ``(planes, channels)`` mixes of the channels, or None for white noise."""
        if not self.spectra:
            return None
        shares = np.einsum("pc,ac->pa", mixes, self.axes) ** 2 if self.axes else np.ones((len(mixes), 1))
        return np.einsum("pa,ayx->pyx", shares, self.spectra)

    def __str__(self) -> str:
        parts = [
            str(self.response(c) or (f"sigma {value:.3g}" if value else "none"))
            for c, value in enumerate(self.sigma)
        ]
        text = (
            parts[0] if len(parts) == 1 else "; ".join(f"channel {c}: {part}" for c, part in enumerate(parts))
        )
        if not self.spectra:
            return text
        covariance = np.fft.ifft2(np.sum(self.spectra, 0)).real
        across, down = covariance[0, 1] / covariance[0, 0], covariance[1, 0] / covariance[0, 0]
        return f"{text}; correlated (neighbours {across:.2f} across, {down:.2f} down)"


Sigma: TypeAlias = float | Sequence[float] | np.ndarray | NoiseModel | None
