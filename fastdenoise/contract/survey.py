"""Settle a frame's encoding from a few thousand of its pixels."""

import math

import numpy as np

from ..arrays.gaps import Region
from ..arrays.sampling import sample_points
from ..noise import NoiseModel
from ..noise.spectrum import GRID
from ..noise.variance import PoissonGaussian
from ..plan import TYPICAL_CONTRAST
from .channel import Channel
from .encoding import Encoding

_POINTS = 2048
_LEVELS = (1e-4, 120.0)
_FINEST_NOISE = 1e-6  # of the contrast: float32 planes cannot hold anything finer
_NOISELESS = 0.15  # of the noise in the other channels
_DETAIL_SHIFT, _SHAPE_SHIFT = 2, 7
_CLEAR_DETAIL, _FAINT_CORRELATION = 0.3, 0.3
_RIVAL_DETAIL = 0.1
_COLOURS = 3
_FEW_PHOTONS = 5
_MODERATE = 1e30  # sums of larger values could overflow
_SPARSE_SHARE = 0.15
_FAINTEST_PLANE = 1e-4  # in variance
# Spectra measured on the flattest blocks understate processed noise elsewhere, and any noise coarser than a
# block. In a photograph's colour planes, which have little detail, assuming too much costs far less than blotches.
_CAUTION = np.interp(np.hypot.outer(*[np.fft.fftfreq(GRID)] * 2), (0, 0.08, 0.16, 0.3), (1.8, 1.6, 1.3, 1.2))
_FAINT_CAUTION = 7.5
# A ratio of the planes' variances. Demosaicing shares noise between channels, and stains do not.
_SHARED_NOISE = 1.8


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


def _principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, int]:
    """The axes of the channels' differences, strongest first, and how many are strong."""
    variances, axes = np.linalg.eigh(covariance)
    axes, signal = axes.T[::-1], variances - 2  # the difference of two pixels has twice their noise
    strong = max(1, int((signal > _RIVAL_DETAIL * max(signal[-1], 2)).sum()))
    return (axes * np.where(axes.sum(1) < 0, -1, 1)[:, None]).astype(np.float32), strong


def _unrelated(covariance: np.ndarray) -> bool:
    """Whether the channels' differences show detail in every one, and little that any two share."""
    signal = covariance.diagonal() - 2
    if signal.min() < _CLEAR_DETAIL:
        return False
    return bool((abs(np.triu(covariance, 1)) < _FAINT_CORRELATION * np.sqrt(np.outer(signal, signal))).all())


def _channel(
    index: int, copies: tuple[int, ...], values: np.ndarray, noise: NoiseModel, sigma: float, strength: float
) -> Channel | None:
    """None if there is no noise to remove."""
    ordered, response = np.sort(values[~np.isnan(values)]), noise.response(index)
    if len(ordered) == 0 or sigma == 0:
        return None
    tail = len(ordered) // 100
    marks = ordered[[tail, len(ordered) // 2, -1 - tail]]
    low, centre, high = (marks if response is None else response.stabilise(marks)).tolist()
    scale = (sigma if response is None else 1.0) * max(strength, 1)
    if scale <= max(_FINEST_NOISE * high - _FINEST_NOISE * low, np.finfo(float).tiny):
        return None
    few_photons = (
        isinstance(response, PoissonGaussian) and marks[1] - response.offset < _FEW_PHOTONS * response.gain
    )
    floored = ordered[int(_SPARSE_SHARE * len(ordered))] == ordered[0] < ordered[-1] < _MODERATE
    sparse = bool(few_photons or floored)
    return Channel(
        index, copies, response, centre, scale, ((low - centre) / scale, (high - centre) / scale), sparse
    )


def choose_encoding(
    sample: Region, noise: NoiseModel, originals: list[int], strength: float = 1.0
) -> Encoding:
    """``originals[c]`` is the first channel identical to channel ``c``."""
    y, x = sample_points(sample, _POINTS)
    sigma = np.broadcast_to(noise.sigma, len(sample.values)) * (strength > 0)
    if len(sigma) > 1:
        sigma = np.where(_noiseless(sample, y, x, sigma), 0.0, sigma)
    values = _pixels(sample, y, x)
    originals = [
        first if math.isclose(sigma[first], sigma[index]) else index for index, first in enumerate(originals)
    ]
    found = (
        _channel(
            index,
            tuple(c for c, first in enumerate(originals) if first == index != c),
            values[index],
            noise,
            float(sigma[index]),
            strength,
        )
        for index in sorted(set(originals))
    )
    if not (channels := tuple(filter(None, found))):
        return Encoding((), np.eye(0), np.ones(0))

    def bulk_of(pixels: np.ndarray) -> np.ndarray:
        encoded = np.array([c.encode(pixels[c.index]).clip(*c.bulk) for c in channels])
        return np.where(np.isnan(encoded), 0, encoded)

    def detail_covariance(shift: int) -> np.ndarray:
        detail = encoded - bulk_of(_pixels(sample, y + shift, x + shift))
        return np.einsum("ip,jp->ij", detail, detail) / len(y)

    encoded, rotation, detailed, scales = bulk_of(values), np.eye(len(channels)), 1, np.ones(len(channels))
    apart = len(channels) > 1 and len(y) >= _POINTS and _unrelated(detail_covariance(_SHAPE_SHIFT))
    if len(channels) > 1 and not apart:
        rotation, detailed = _principal_axes(detail_covariance(_DETAIL_SHIFT))
    mixes, photograph = np.zeros((len(channels), len(sigma))), False
    mixes[:, [channel.index for channel in channels]] = rotation
    if (spectra := noise.spectra_along(mixes)) is not None:
        spectra += _FAINTEST_PLANE
        if noise.axes:
            powers = spectra.mean((1, 2))
            photograph = len(channels) == _COLOURS and bool(powers.max() > _SHARED_NOISE * powers.min())
            spectra[:1] *= _CAUTION
            spectra[1:] *= _FAINT_CAUTION if photograph else _CAUTION
        scales = np.sqrt(spectra.mean((1, 2)))
        spectra /= scales[:, None, None] ** 2
    level = TYPICAL_CONTRAST * scales[0] / math.sqrt(max(encoded.var(1).mean() - 1, 1e-6))
    return Encoding(
        channels,
        rotation,
        scales,
        spectra,
        min(max(level, _LEVELS[0]), _LEVELS[1]),
        detailed,
        max(1 - strength, 0),
        apart,
        photograph,
    )
