"""How the noise depends on brightness: the simplest response that the levels allow."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from ..kinds import Curve, PoissonGaussian, Response, Rician
from .blocks import Blocks
from .levels import NO_LIMIT, SPARSE, Levels, Powers

_BINS = 12
_BLOCKS_PER_BIN = 60
_LINE_COST, _CURVE_COST = 8.0, 24.0  # in chi-squared: what each must gain over a constant
_TRUSTED = 0.5  # a level with a greater error downwards is no evidence of noise
_FURTHEST_EXTRAPOLATION = 6.0  # in variance, beyond the brightest trusted level
_SLOPE_STIFFNESS, _BEND_STIFFNESS = 1.0, 5.0
_LEAP = 3.0  # in variance
_MANY_SPARSE = 0.3  # of the blocks
_SOME_CLIPPED = 0.1  # of the pixels
_UNSEEN_PHOTONS = 3  # the darkest pixel of a bright field has a few photons, not none


class Trend(NamedTuple):
    """One channel's noise, in the image's units."""

    sigma: float  # typical
    response: Response | None
    levels: Levels  # the evidence, in the blocks' units
    brightness: np.ndarray  # of those levels
    counted: bool = False  # whether the values are whole numbers of photons

    @property
    def trusted(self) -> bool:
        return bool((self.levels.below < _TRUSTED).any())

    def times(self, factor: float) -> "Trend":
        """With this multiple of the variance."""
        response, ratio = self.response, float(factor) ** 0.5
        if isinstance(response, PoissonGaussian):
            response = replace(
                response, gain=response.gain * ratio**2, read_noise=response.read_noise * ratio
            )
        elif isinstance(response, Curve):
            response = replace(response, sigmas=tuple(sigma * ratio for sigma in response.sigmas))
        elif isinstance(response, Rician):
            response = Rician(response.sigma * ratio)
        return self._replace(sigma=self.sigma * ratio, response=response)

    def at_least(self, share: float, blocks: Blocks) -> "Trend":
        """With no less than this share of the typical variance at any brightness."""
        levels, least = self.brightness * blocks.unit, share * self.sigma**2
        if self.response is None or self.response.variance(levels).min() >= least:
            return self
        variances = np.maximum(self.response.variance(levels), least)
        return self._replace(response=Curve(tuple(levels.tolist()), tuple(np.sqrt(variances).tolist())))

    def variances(self, blocks: Blocks, chosen: np.ndarray) -> np.ndarray:
        """At some blocks, in their units."""
        typical = (self.sigma / blocks.unit) ** 2
        if self.response is None:
            return np.full(len(blocks.means[chosen]), typical)
        return np.maximum(
            self.response.variance(blocks.means[chosen] * blocks.unit) / blocks.unit**2, typical / 1e3
        )


def brightness_bins(means: np.ndarray) -> np.ndarray:
    """Half by population and half by range, as a few bright pixels say most about the slope."""
    order = np.argsort(means)
    ordered = means[order].clip(max=means[order[max(len(order) - _BLOCKS_PER_BIN // 2, 0)]])
    progress = np.linspace(0, 1, len(order)) + (ordered - ordered[0]) / (ordered[-1] - ordered[0] or 1)
    edges = [0]
    for edge in np.searchsorted(progress, np.linspace(0, 2, _BINS + 1)[1:-1]):
        edge = np.searchsorted(
            ordered, ordered[min(edge, len(order) - 1)], "right"
        )  # equal means stay together
        if min(edge - edges[-1], len(order) - edge) >= _BLOCKS_PER_BIN:
            edges.append(edge)
    return np.searchsorted(ordered[np.array(edges[1:], int) - 1], means)


def _clipped_variance(share: np.ndarray) -> np.ndarray:
    """What is left of a unit variance when this share of Gaussian noise is clipped on one side."""
    share = share.clip(1e-9, 0.97)
    limit = scipy.special.ndtri(share)
    density = np.exp(-(limit**2) / 2) / np.sqrt(2 * np.pi)
    return share * limit**2 + 1 - share + limit * density - (share * limit + density) ** 2


def _without_leaps(levels: Levels) -> Levels:
    """Noise changes smoothly, so a level far above the quiet ones counts only if most on the way up to it do."""
    order = np.argsort(levels.variances)
    order = order[levels.variances[order] > _LEAP * levels.variances[order[len(order) // 8]]]
    below = levels.below.copy()
    doubtful = np.cumsum(below[order] > 2 * _TRUSTED) > np.arange(1, len(order) + 1) / 2
    below[order[doubtful]] = NO_LIMIT
    return levels._replace(below=below)


def _line(levels: Levels, brightness: np.ndarray, floor: float | None) -> np.ndarray:
    """The best rising line. If pixels pile up at a floor, one that starts there is among those tried."""
    starts = np.geomspace(1e-3, 30, 32) * (brightness[-1] - brightness[0])
    if floor is not None and floor < brightness[0]:
        starts = np.append(starts, brightness[0] - floor)
    lines = levels.scaled(brightness - brightness[0] + starts[:, None])
    return lines[levels.cost(lines).argmin()]


def _curve(levels: Levels) -> np.ndarray:
    """A smooth curve, which stays level where the measurements are only upper limits."""
    identity = np.eye(len(levels.variances))
    slopes, bends = np.diff(identity, 1, 0) * _SLOPE_STIFFNESS, np.diff(identity, 2, 0) * _BEND_STIFFNESS
    stiffness, curve = slopes.T @ slopes + bends.T @ bends, levels.variances / 1.001
    for _ in range(4):
        weights = levels.misfits(curve)[1]
        curve = np.exp(np.linalg.solve(np.diag(weights) + stiffness, weights * np.log(levels.variances)))
    return curve


def _counts(levels: Levels, brightness: np.ndarray, floor: float, step: float) -> tuple[float, float]:
    """The cost and the offset, if each step between values is one photon."""
    offsets = floor - step * np.arange(_UNSEEN_PHOTONS + 1)
    costs = levels.cost(step * np.maximum(brightness - offsets[:, None], step / 1e3))
    return float(costs.min()), float(offsets[costs.argmin()])


def fit_trend(blocks: Blocks, chosen: np.ndarray, powers: Powers, step: float, kind: str | None) -> Trend:
    """From the powers of the chosen blocks. ``step`` is the least difference between values, or 0 to ignore it."""
    means, unit = blocks.means[chosen], blocks.unit
    bins = brightness_bins(means)
    levels = Levels.of(powers, bins, bins.max() + 1)
    brightness, at_floor = levels.mean(means), levels.mean(blocks.at_floor[chosen])
    # Where nearly all pixels are saturated, the correction is large, and would magnify the tip of a stroke as well.
    at_top = levels.mean(blocks.at_top[chosen])
    one_sided = (
        np.minimum(at_top, at_floor) < _SOME_CLIPPED
    )  # noise that is clipped on both sides fills the range
    levels = levels._replace(
        variances=levels.variances / _clipped_variance(at_top * one_sided),
        below=levels.below + NO_LIMIT * (at_top > SPARSE),
    )
    trusted = levels.below < _TRUSTED
    levels = _without_leaps(levels)

    def described(response: Response, counted: bool = False) -> Trend:
        sigma = float(np.sqrt(response.variance(means * unit).mean()))
        return Trend(sigma, response, levels, brightness, counted)

    def photons(line: np.ndarray) -> Trend:
        # One image shows only the sum of offset and read noise: the darkest level stands for no light at all.
        slope = (line[-1] - line[0]) / (brightness[-1] - brightness[0])
        zero = brightness[0] - line[0] / slope
        dark = max(blocks.floor if at_floor[0] > _SOME_CLIPPED else means.min(), zero)
        values = unit * np.array([slope, np.sqrt(slope * (dark - zero)), dark])
        return described(PoissonGaussian(*values.tolist()))

    # A floor may be where Gaussian noise was clipped, which lowers its variance, or where photons run out.
    clipped = levels._replace(
        variances=levels.variances / _clipped_variance(at_floor * one_sided * (at_floor < SPARSE))
    )
    constant = clipped.scaled(np.ones(len(brightness)))
    white = Trend(unit * float(constant[0]) ** 0.5, None, levels, brightness)
    if kind == "rician":
        sigmas = np.sqrt(constant[0]) * np.geomspace(0.8, 1.8, 100)
        costs = levels.cost(sigmas[:, None] ** 2 * Rician(1.0).variance(brightness / sigmas[:, None]))
        sigma = unit * float(sigmas[costs.argmin()])
        return Trend(sigma, Rician(sigma), levels, brightness)
    if kind == "white" or not 1e-100 < unit < 1e100:  # squares of larger or smaller values leave float64
        return white

    constant_cost = float(clipped.cost(constant))
    line = curve = constant
    line_cost = curve_cost = np.inf
    if len(brightness) > 2 and np.diff(brightness).min() > 0:
        line, curve = (
            _line(levels, brightness, blocks.floor if at_floor[0] > _SOME_CLIPPED else None),
            _curve(levels),
        )
        line_cost, curve_cost = float(levels.cost(line)) + _LINE_COST, float(levels.cost(curve)) + _CURVE_COST
    if step and trusted.any():
        cost, offset = _counts(levels, brightness, blocks.floor, step / unit)
        if cost <= min(constant_cost + 2, line_cost + len(brightness), curve_cost) + len(brightness) * (
            at_floor[0] > _SOME_CLIPPED
        ):
            return described(PoissonGaussian(step, 0.0, offset * unit), counted=True)
    if kind == "poisson-gaussian":
        # With no range of brightness to show a slope, all of the variance is put down to photons.
        if line_cost < constant_cost:
            return photons(line)
        if means.min() <= 0:
            return white
        return described(PoissonGaussian(unit * float(constant[0] / np.median(brightness)), 0.0, 0.0))
    if constant_cost <= min(line_cost, curve_cost) or not trusted.any():
        return white
    supported = line[-1] < _FURTHEST_EXTRAPOLATION * line[trusted][-1]
    if supported and line_cost <= curve_cost:
        return photons(line)
    if supported and np.mean(powers.sparse) > _MANY_SPARSE:
        # A curve's inverse is far from right for single photons, however well it fits their variance.
        gain = levels.variances[trusted].sum() / (brightness[trusted] - blocks.floor).sum()
        return described(PoissonGaussian(unit * float(gain), 0.0, unit * blocks.floor))
    return described(Curve(tuple((unit * brightness).tolist()), tuple((unit * curve**0.5).tolist())))
