"""Power spectra of stationary noise: ``(GRID, GRID)`` in the order of an FFT, with the variance as their mean."""

from typing import NamedTuple

import numpy as np
import scipy

GRID = 32
RADIUS = 6
"""Of the filters that whiten noise and colour it again."""
_WHITENING_FLOOR = 0.35  # of the variance; a lower one would blow up fine detail that has little noise


def _lags(size: int) -> np.ndarray:
    return (np.arange(size) + size // 2) % size - size // 2


def from_covariance(covariance: np.ndarray) -> np.ndarray:
    """From a circular autocovariance of any shape. Lags beyond the grid's reach are dropped."""
    kept = np.zeros((GRID, GRID))
    rows, columns = (_lags(side)[abs(_lags(side)) < min(side, GRID) / 2] for side in covariance.shape)
    kept[np.ix_(rows, columns)] = covariance[np.ix_(rows, columns)]
    power = scipy.fft.fft2(kept).real.clip(0)
    return power * (kept[0, 0] / (power.mean() or 1))


def coefficient_variances(spectra: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """``[plane, u, v]``: the variance of a coefficient on rows ``v`` down and ``u`` across, at unit norm."""
    responses = abs(np.fft.fft(basis, GRID)) ** 2
    responses /= responses.sum(1, keepdims=True)
    return np.einsum("pvx,ux->puv", np.einsum("pyx,vy->pvx", spectra, responses), responses)


def halved(spectra: np.ndarray) -> np.ndarray:
    """The spectra of the noise in means of 2x2 cells."""
    cell = np.cos(np.pi * np.arange(GRID) / GRID) ** 2
    covariances = scipy.fft.ifft2(spectra * np.outer(cell, cell)).real[:, ::2, ::2]
    return np.array([from_covariance(covariance) for covariance in covariances]) + 1e-9


def _taps(response: np.ndarray) -> np.ndarray:
    lags = np.arange(-RADIUS, RADIUS + 1)
    return scipy.fft.ifft2(response).real[:, lags[:, None], lags]


def _response(taps: np.ndarray) -> np.ndarray:
    grid, lags = np.zeros((len(taps), GRID, GRID)), np.arange(-RADIUS, RADIUS + 1)
    grid[:, lags[:, None], lags] = taps
    return scipy.fft.fft2(grid).real


def colouring(spectra: np.ndarray) -> np.ndarray:
    """Taps that turn unit white noise into noise with these spectra."""
    return _taps(np.sqrt(spectra))


class Whitening(NamedTuple):
    """A filter that makes noise nearly white with unit variance, and nearly its inverse."""

    forward: np.ndarray
    backward: np.ndarray
    remaining: np.ndarray  # the spectra after `forward`: 1, but less where there was next to no noise
    coarse_gain: float  # of the first plane's brightness

    @classmethod
    def of(cls, spectra: np.ndarray) -> "Whitening":
        # The colouring filter is smooth and short, so it is cut first and the other made to undo it.
        amplitudes = np.sqrt(spectra + _WHITENING_FLOOR)
        backward = _taps(amplitudes)
        forward = _taps(1 / np.maximum(_response(backward), amplitudes / 2))
        gains = _response(forward)
        return cls(forward, backward, spectra * gains**2, 1 / float(amplitudes[0, :3, :3].mean()))
