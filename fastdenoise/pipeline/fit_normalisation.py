"""Settle a frame's encoding from a few thousand of its pixels."""

import math

import numpy as np

from ..arrays.gaps import Region
from ..arrays.sampling import sample_points
from ..noise import NoiseModel
from ..noise.estimation.evidence import assumed_variances
from ..noise.estimation.fitted import FITTED
from ..noise.estimation.values import Values, has_smooth_alpha
from ..plan import TYPICAL_CONTRAST
from . import mixing
from .channel import Channel
from .normalise import Group, Normalisation

_POINTS = 2048
_LEVELS = (1e-4, 120.0)
_NOISELESS = 0.15  # of the noise in the other channels
_DETAIL_SHIFT, _SHAPE_SHIFT = 2, 7
_COLOURS = 3
_ALPHA_SQUARES, _ALPHA_SIDE = 256, 6
_FAINTEST_PLANE = 1e-4  # in variance
# A ratio of the planes' variances. Demosaicing shares noise between channels, and stains do not.
_SHARED_NOISE = 1.8
_LONG_TAILS = 1.15  # Gaussian noise needs less of a margin


def _pixels(region: Region, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``(channels, *points)`` float64, NaN at gaps; points past the edge wrap around."""
    at = (slice(None), rows % region.values.shape[1], columns % region.values.shape[2])
    values = region.values[at].astype(np.float64)
    if region.gaps is not None:
        values[region.gaps[at]] = np.nan
    return values


def _noiseless(sample: Region, y: np.ndarray, x: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Which channels are smooth where others have the ``expected`` sigma, as alpha is."""
    a, b, c, d = (_pixels(sample, y[::2] + down, x[::2] + right) for down in (0, 1) for right in (0, 1))
    steps = abs((a - b) - (c - d)) / 2
    if sample.gaps is not None:  # the soft edge of a mask is rough, but never far from its fill
        for down, right in ((-4, -4), (-4, 4), (4, -4), (4, 4)):
            steps[np.isnan(_pixels(sample, y[::2] + down, x[::2] + right))] = np.nan
    roughness = np.nansum(steps, 1) / np.maximum(np.isfinite(steps).sum(1), 1)
    noiseless = roughness < _NOISELESS * np.minimum(roughness.max(), expected)
    if len(expected) in (2, 4):  # an intricate mask is rough, but not in the way that noise is
        some, offsets = np.s_[:: len(y) // _ALPHA_SQUARES + 1, None, None], np.arange(_ALPHA_SIDE)
        squares = _pixels(sample._replace(gaps=None), y[some] + offsets[:, None], x[some] + offsets)
        noiseless[-1] |= has_smooth_alpha([Values.of(channel) for channel in squares])
    return noiseless


def _expected_sigma(noise: NoiseModel, values: np.ndarray) -> np.ndarray:
    """Each channel's, at the brightness of its ``(channels, points)`` values."""
    sigma = np.broadcast_to(noise.sigma, len(values)).copy()
    for index, pixels in enumerate(values):
        if (response := noise.response(index)) and len(pixels := pixels[~np.isnan(pixels)]):
            sigma[index] = np.sqrt(response.variance(np.median(pixels, keepdims=True))[0])
    return sigma


def _assumed_spectra(noise: NoiseModel, mixes: np.ndarray) -> tuple[np.ndarray | None, bool]:
    """What methods are told of each mix of channels, and whether they are a photograph's colours."""
    spectra = noise.spectra_along(mixes)
    if spectra is None:
        return None, False
    spectra += _FAINTEST_PLANE
    if not noise.margins:
        return spectra, False
    if np.ptp(spectra) < 1e-9:  # white channels beside others that are not
        return None, False
    powers = spectra.mean((1, 2))
    photograph = len(mixes) == _COLOURS and bool(powers.max() > _SHARED_NOISE * powers.min())
    margins = noise.shares(mixes) @ noise.margins
    spectra = np.array([assumed_variances(s, m) for s, m in zip(spectra, margins, strict=True)])
    if photograph:  # colour planes have little detail, so assuming too much costs far less than blotches
        spectra[1:] *= FITTED["colour_margin"]
    return spectra, photograph


def fit_normalisation(
    sample: Region, noise: NoiseModel, originals: list[int], strength: float = 1.0
) -> Normalisation:
    """``originals[c]`` is the first channel identical to channel ``c``."""
    y, x = sample_points(sample, _POINTS)
    values = _pixels(sample, y, x)
    sigma = np.broadcast_to(noise.sigma, len(values)) * (strength > 0)
    judged = noise.mosaic or (
        noise.estimated and len(noise.sigma) == len(sigma)
    )  # channel by channel, already
    if len(sigma) > 1 and not judged:
        sigma = np.where(_noiseless(sample, y, x, _expected_sigma(noise, values)), 0.0, sigma)
    originals = [
        first if math.isclose(sigma[first], sigma[index]) else index for index, first in enumerate(originals)
    ]
    found = (
        Channel.of(index, originals, values[index], noise, strength)
        for index in sorted(set(originals))
        if sigma[index]
    )
    if not (channels := list(filter(None, found))):
        return Normalisation((), np.eye(0), np.ones(0))

    def bulk_of(pixels: np.ndarray) -> np.ndarray:
        normalised = np.array([c.normalise(pixels[c.index]).clip(*c.bulk) for c in channels])
        return np.where(np.isnan(normalised), 0, normalised)

    def differences(shift: int) -> np.ndarray:
        detail = normalised - bulk_of(_pixels(sample, y + shift, x + shift))
        if sample.levels is not None:
            detail /= np.maximum(sample.levels[:, y, x][[c.index for c in channels]], 1)
        return detail

    normalised = bulk_of(values)
    several = len(channels) > 1
    members = mixing.related_groups(differences(_SHAPE_SHIFT)) if several else [np.zeros(1, int)]
    detail = differences(_DETAIL_SHIFT) if several else normalised
    groups, rotations, scales, start = [], [], [], 0
    for group in members:
        rotation, detailed = mixing.principal_axes(detail[group]) if len(group) > 1 else (np.eye(1), 1)
        mixes = np.zeros((len(group), len(sigma)))
        mixes[:, [channels[member].index for member in group]] = rotation
        spectra, photograph = _assumed_spectra(noise, mixes)
        scale = np.ones(len(group)) if spectra is None else np.sqrt(spectra.mean((1, 2)))
        level = TYPICAL_CONTRAST * scale[0] / math.sqrt(max(normalised[group].var(1).mean() - 1, 1e-6))
        groups.append(
            Group(
                slice(start, start := start + len(group)),
                min(max(level, _LEVELS[0]), _LEVELS[1]),
                detailed,
                None if spectra is None else spectra / scale[:, None, None] ** 2,
                photograph,
                photograph
                or bool(noise.margins and (noise.shares(mixes) @ noise.margins).max() > _LONG_TAILS),
            )
        )
        rotations.append(rotation)
        scales.append(scale)
    rotation = np.zeros((len(channels),) * 2)
    for planes, block in zip(groups, rotations, strict=True):
        rotation[planes.planes, planes.planes] = block
    return Normalisation(
        tuple(channels[member] for member in np.concatenate(members)),
        rotation,
        np.concatenate(scales),
        tuple(groups),
        max(1 - strength, 0),
        sample.levels is not None,
    )
