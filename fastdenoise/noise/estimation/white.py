"""The least noise that fits: white, and independent between channels."""

import functools
from typing import NamedTuple

import numpy as np

from ...engines.algebra import matmul
from ..kinds import PoissonGaussian
from .blocks import Blocks, orders, pixel_skew
from .brightness import Trend, fit_trend
from .fitted import FITTED
from .levels import FINE, OWN, SPARSE, Powers, Trust
from .places import Cells, fit_with_places
from .texture import without_texture

_BASE_ERROR = 0.04  # as in `Trust`
_MOST_PREDICTORS = 6  # the nearest channels; in a spectrum those are the most alike
_RIDGE = 0.02  # of each predictor's variance, as neighbouring bands are nearly the same
_GAUSSIAN_MAGNITUDE = np.sqrt(2 / np.pi)  # the mean absolute value at a sigma of 1
_MOST_SKEW = 1.5  # more comes from sparse photons, whose blocks are not chosen for flatness
_ROUNDING = 0.6  # in steps: weaker white noise is the rounding of the pixels
UNCLIPPED = 0.05
"""A block with a smaller share of clipped pixels still shows the skew of the noise."""
PLAINEST = 0.25
"""The share of the bins of brightness that show the noise best."""


class ChannelNoise(NamedTuple):
    trend: Trend
    places: np.ndarray | None  # a grid of variances, relative to the trend
    slope: float = 1.0  # middle over fine power where the picture is plainest: 1 for white noise
    shared: float = 1.0  # likewise all fine power over the channel's own: 1 for independent noise
    floor_slope: float = 1.0  # that ratio at the one brightness where it is surely lowest, above rounding
    skew: float = 0.0  # of the pixels of the flat blocks
    first: Trend | None = None  # the trend before place and texture were accounted for

    def variances(self, blocks: Blocks, chosen: np.ndarray, cells: Cells) -> np.ndarray:
        """At some blocks, in their units."""
        by_place = 1 if self.places is None else self.places.ravel()[cells.numbers[chosen]]
        return self.trend.variances(blocks, chosen) * by_place


@functools.cache
def bands(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which coefficients rank the blocks, and which are the middle and the finest frequencies."""
    order = orders(side)
    fine = order > side - (side < 8)
    middle = (order % 2 == 1) & (order > 1) & ~fine
    return (order > 0) & ~middle & ~fine, middle, fine


def band_means(power: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``(bands, blocks)`` from ``(blocks, frequencies)`` and each band's ``(bands, frequencies)`` weights."""
    return matmul(power, weights.T).T.astype(float)


def _unshared_power(channels: list[Blocks]) -> list[np.ndarray]:
    """Each channel's fine power, less the part that its neighbours predict.

    A scene's detail is much the same in all colours, and white noise is not. The prediction is fitted at middle
    frequencies, where the scene is stronger.
    """
    _, middle, fine = bands(channels[0].side)
    usable = np.array([blocks.usable for blocks in channels])[..., None]
    detail = np.array([blocks.coefficients[::3, middle] for blocks in channels]) * usable[:, ::3]
    detail /= np.sqrt(np.einsum("cbf,cbf->b", detail, detail) + 1e-12)[:, None]  # a few edges must not decide
    finest = np.array([blocks.coefficients[:, fine] for blocks in channels]) * usable
    powers = []
    for channel in range(len(channels)):
        near = np.argsort(abs(np.arange(len(channels)) - channel), kind="stable")[: 1 + _MOST_PREDICTORS]
        covariance = np.einsum("ibf,jbf->ij", detail[near], detail[near]).astype(float)
        others = covariance[1:, 1:] + np.diag(_RIDGE * covariance.diagonal()[1:] + 1e-12)
        weights = np.append(1, -np.linalg.solve(others, covariance[0, 1:])).astype(np.float32)
        unshared = np.einsum("c,cbf->bf", weights, finest[near])
        powers.append(np.einsum("bf,bf->b", finest[channel], unshared) / fine.sum())
    return powers


def fit_white(
    channels: list[Blocks], cells: Cells | None, steps: list[float], kind: str | None
) -> list[ChannelNoise]:
    """For channels that all have usable blocks. ``steps`` are their least differences between values.

    Without ``cells``, the level is the same everywhere.
    """
    masks = np.array(bands(channels[0].side))
    weights, count = masks / masks.sum(1, keepdims=True), masks[2].sum()
    unshared = _unshared_power(channels) if len(channels) > 1 else [None]
    found = []
    for blocks, own, step in zip(channels, unshared, steps, strict=True):
        ranking, middle, fine = band_means(blocks.coefficients**2, weights)
        (magnitude,) = band_means(abs(blocks.coefficients), weights[2:])
        broad = magnitude**2 / (_GAUSSIAN_MAGNITUDE**2 + (1 - _GAUSSIAN_MAGNITUDE**2) / count)
        trust = Trust(count, blocks.independence, _BASE_ERROR, FITTED["unevenness_distrust"])
        powers = Powers(
            np.array([ranking, middle, fine, fine if own is None else own, broad]),
            blocks.at_floor > SPARSE,
            trust,
        )
        chosen = np.flatnonzero(blocks.usable)
        fit = functools.partial(fit_trend, blocks, chosen, step=step, kind=kind)
        powers = powers.take(chosen)
        trend, places = without_texture(first := fit(powers), blocks, chosen, powers), None
        if cells:
            trend, places = fit_with_places(trend, fit, blocks, chosen, powers, cells)

        levels, flat = trend.levels, chosen[trend.levels.measured]
        shared = levels.bands[FINE] / levels.bands[OWN]
        floor_slopes = levels.slopes * shared * np.exp(levels.above - _BASE_ERROR)
        above_rounding = levels.variances > (_ROUNDING * step / blocks.unit) ** 2
        skew = pixel_skew(blocks.coefficients, flat[blocks.at_top[flat] < UNCLIPPED])
        if isinstance(trend.response, PoissonGaussian) and not trend.counted:
            # Pulses of varying height give a long tail, which the flattest blocks lack.
            trend = trend.times(1 + FITTED["long_tail"] * np.clip(skew, 0, _MOST_SKEW))
        found.append(
            ChannelNoise(
                trend,
                places,
                float(np.quantile(levels.slopes, PLAINEST)),
                float(np.quantile(shared, PLAINEST)),
                float(floor_slopes.min(where=above_rounding, initial=np.inf)),
                skew,
                first,
            )
        )
    return found
