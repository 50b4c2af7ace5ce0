"""How the noise's power depends on frequency, from the flattest blocks at each brightness."""

import numpy as np

from ..spectrum import GRID, coefficient_variances
from .blocks import SIDE, cosines, orders
from .fitted import FITTED
from .levels import ranks
from .white import band_means

FREQUENCY = np.hypot(*np.indices((SIDE, SIDE))).ravel()
_FEWEST_BLOCKS = 24
_COARSE_EMPHASIS = 1.5  # texture shows first at low frequencies
_PEAK_SHARE = 0.5
_SHARPENING_STEPS = 1
_HALVES = np.stack([half == orders(SIDE) % 2 for half in (0, 1)]) & (FREQUENCY > 0)
_RINGS = (FREQUENCY > 1.9) & (FREQUENCY < 3.2), (FREQUENCY > 3.5) & (FREQUENCY < 5.2)
_POSITIONS = np.indices((SIDE, SIDE)).reshape(2, -1, 1)
_NEAR = np.exp(-((_POSITIONS - _POSITIONS.swapaxes(1, 2)) ** 2).sum(0) / 2) * (FREQUENCY > 0)
_NEAR /= _NEAR.sum(1, keepdims=True)


def flattest_power(power: np.ndarray, bins: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """``(2, planes, frequencies)``: the mean power of each bin's flattest blocks, and of the next flattest.

    ``power`` is ``(planes, blocks, frequencies)``. Each half of the frequencies is measured on the blocks that the
    other half finds flat, relative to a rough spectrum that is ``expected``.
    """
    weights = (
        _HALVES[:, None] / (expected + 1e-3 * expected.mean() + 1e-20) / (1 + FREQUENCY) ** _COARSE_EMPHASIS
    )
    roughness = np.sum([band_means(plane, weights[:, number]) for number, plane in enumerate(power)], 0)
    share = max(FITTED["flattest"], min(_FEWEST_BLOCKS / power.shape[1], 0.3))
    means = np.zeros((2, *expected.shape))
    for ranking, measured in zip(roughness, _HALVES[::-1], strict=True):
        rank = ranks(bins, ranking)
        means[0] += power[:, rank < share].mean(1) * measured
        means[1] += power[:, (rank >= share) & (rank < 3 * share)].mean(1) * measured
    return means


def at_rank_zero(flattest: np.ndarray, flatter: np.ndarray, blocks: float) -> np.ndarray:
    """Noise is the same in every block, but texture grows with a block's rank. So extrapolate backwards."""
    growth = np.einsum("pf,gf->pg", np.log((flatter + 1e-20) / (flattest + 1e-20)), _NEAR)
    return flattest * np.exp(-FITTED["extrapolation"] * (growth - blocks**-0.5).clip(0))


def _bell(level: float, steepness: float, ring: np.ndarray) -> np.ndarray:
    """A Gaussian spectrum that has this level on a ring of frequencies."""
    return level * np.exp(steepness * ((FREQUENCY[ring] ** 2).mean() - FREQUENCY**2))


def _continued(power: np.ndarray) -> np.ndarray:
    """The bell through the power on two rings of middle frequencies. The spectrum of filtered noise is like it."""
    inner, outer = (power[ring].mean() + 1e-20 for ring in _RINGS)
    span = (FREQUENCY[_RINGS[1]] ** 2).mean() - (FREQUENCY[_RINGS[0]] ** 2).mean()
    return _bell(inner, np.log(max(inner / outer, 1)) / span, _RINGS[0])


def without_scene(variances: np.ndarray, belief: float) -> np.ndarray:
    """Cap the lowest frequencies. A scene's power keeps rising towards zero, and that of noise levels off.

    In the first plane, which has the most texture, a ``belief`` of 0 allows only a camera's usual slope.
    """
    capped, outer = variances + 1e-20, _RINGS[1]
    for row in capped:
        np.minimum(row, _continued(row), out=row, where=FREQUENCY < 2.5)
    first = capped[0]
    usual = np.minimum(first, _bell(first[outer].mean(), FITTED["usual_steepness"], outer))
    np.copyto(first, first**belief * usual ** (1 - belief), where=FREQUENCY[outer].min() > FREQUENCY)
    capped[:, 0] = np.maximum(capped[:, 1], capped[:, SIDE])
    return capped


def as_spectra(variances: np.ndarray) -> np.ndarray:
    """Spectra on the model's grid under which a block's coefficients have these variances."""
    position = np.minimum(abs(np.fft.fftfreq(GRID)) * 2 * SIDE, SIDE - 1)
    weights = np.maximum(1 - abs(position[:, None] - np.arange(SIDE)), 0)
    target = np.log(variances + 1e-20).reshape(-1, SIDE, SIDE)
    knots = target.copy()
    # Each coefficient also gathers its neighbours' power, which flattens a peak: undo that step by step.
    for remaining in reversed(range(_SHARPENING_STEPS + 1)):
        beside = (knots[:, 0, 1] + knots[:, 1, 0]) / 2
        knots[:, 0, 0] = beside + _PEAK_SHARE * (beside - knots[:, 1, 1]).clip(0, 1)
        spectra = np.exp(weights @ knots @ weights.T)
        if remaining:
            knots += (target - np.log(coefficient_variances(spectra, cosines(SIDE)).swapaxes(1, 2))).clip(
                -1, 1
            )
    return spectra
