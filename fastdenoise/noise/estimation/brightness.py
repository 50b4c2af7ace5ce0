"""How the noise depends on brightness: the simplest response that the levels allow."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from ..kinds import Curve, PoissonGaussian, Response, Rician
from .blocks import CLIPPED, Blocks
from .fitted import FITTED
from .levels import NO_LIMIT, SPARSE, Levels, Powers

_BINS = 12
_BLOCKS_PER_BIN = 60
_TRUSTED = 0.5  # a level with a greater error downwards is no evidence of noise
_SLOPE_STIFFNESS, _BEND_STIFFNESS = 1.0, 5.0  # of a curve, in the logarithm of the variance
_MANY_SPARSE = 0.3  # of the blocks
_EXTRA_ZEROS = 0.05  # of the pixels: more than chance adds to those that caught no photon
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
        # Equal means stay together.
        edge = np.searchsorted(ordered, ordered[min(edge, len(order) - 1)], "right")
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
    order = order[levels.variances[order] > FITTED["leap"] * levels.variances[order[len(order) // 8]]]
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


class _Binned(NamedTuple):
    """One channel's noise in bins of brightness, and the trends that could describe it. All in the blocks' units."""

    levels: Levels
    unclipped: (
        Levels  # the same, if a floor is where Gaussian noise was clipped and not where photons ran out
    )
    trusted: np.ndarray  # bool for each bin
    brightness: np.ndarray  # of each bin
    at_floor: np.ndarray  # the share of each bin's pixels that have the lowest value
    blocks: Blocks
    means: np.ndarray  # of the chosen blocks

    @classmethod
    def of(cls, blocks: Blocks, chosen: np.ndarray, powers: Powers) -> "_Binned":
        means = blocks.means[chosen]
        bins = brightness_bins(means)
        levels = Levels.of(powers, bins, bins.max() + 1)
        at_floor, at_top = levels.mean(blocks.at_floor[chosen]), levels.mean(blocks.at_top[chosen])
        # Noise that is clipped on both sides fills the range, and needs no correction.
        one_sided = np.minimum(at_top, at_floor) < CLIPPED
        # Where nearly all pixels are saturated, the correction is large, and would magnify the tip of a stroke too.
        levels = levels._replace(
            variances=levels.variances / _clipped_variance(at_top * one_sided),
            below=levels.below + NO_LIMIT * (at_top > SPARSE),
        )
        trusted = levels.below < _TRUSTED
        levels = _without_leaps(levels)
        left = _clipped_variance(at_floor * one_sided * (at_floor < SPARSE))
        unclipped = levels._replace(variances=levels.variances / left)
        return cls(levels, unclipped, trusted, levels.mean(means), at_floor, blocks, means)

    @property
    def floor(self) -> float | None:
        """The lowest value, if pixels pile up at it."""
        return self.blocks.floor if self.at_floor[0] > CLIPPED else None

    def supports(self, line: np.ndarray) -> bool:
        """Whether a rising line ends near enough to the brightest level that is trusted."""
        return bool(line[-1] < FITTED["furthest_extrapolation"] * line[self.trusted][-1])

    def constant(self, variance: float) -> Trend:
        return Trend(self.blocks.unit * float(variance) ** 0.5, None, self.levels, self.brightness)

    def following(self, response: Response, counted: bool = False) -> Trend:
        sigma = float(np.sqrt(response.variance(self.means * self.blocks.unit).mean()))
        return Trend(sigma, response, self.levels, self.brightness, counted)

    def photons(self, gain: float, read_noise: float, offset: float, counted: bool = False) -> Trend:
        values = self.blocks.unit * np.array([gain, read_noise, offset])
        return self.following(PoissonGaussian(*values.tolist()), counted)

    def along(self, line: np.ndarray) -> Trend:
        """One image shows only the sum of offset and read noise, so the darkest level stands for no light."""
        slope = (line[-1] - line[0]) / (self.brightness[-1] - self.brightness[0])
        zero = self.brightness[0] - line[0] / slope
        dark = max(self.means.min() if self.floor is None else self.floor, zero)
        return self.photons(slope, np.sqrt(slope * (dark - zero)), dark)

    def rician(self, variance: float) -> Trend:
        """The best of the sigmas near that of a constant ``variance``."""
        sigmas = np.sqrt(variance) * np.geomspace(0.8, 1.8, 100)[:, None]
        costs = self.levels.cost(sigmas**2 * Rician(1.0).variance(self.brightness / sigmas))
        sigma = self.blocks.unit * float(sigmas[costs.argmin(), 0])
        return Trend(sigma, Rician(sigma), self.levels, self.brightness)

    def counts(self, step: float) -> tuple[float, float]:
        """The cost and the offset, if each step between values is one photon."""
        if self.floor is None:
            offsets = self.blocks.floor - step * np.arange(_UNSEEN_PHOTONS + 1)
        else:
            # Gaussian noise that was clipped leaves more pixels at the floor than photons of that mean do.
            offsets, photons = np.array([self.floor]), (self.brightness - self.floor) / step
            if (self.at_floor - np.exp(-photons.clip(0)))[self.trusted].min() > _EXTRA_ZEROS:
                return np.inf, self.floor
        costs = self.levels.cost(step * np.maximum(self.brightness - offsets[:, None], step / 1e3))
        return float(costs.min()), float(offsets[costs.argmin()])


def fit_trend(blocks: Blocks, chosen: np.ndarray, powers: Powers, step: float, kind: str | None) -> Trend:
    """From the powers of the chosen blocks. ``step`` is the least difference between values, or 0 to ignore it."""
    binned = _Binned.of(blocks, chosen, powers)
    levels, brightness, trusted, unit = binned.levels, binned.brightness, binned.trusted, blocks.unit
    constant = binned.unclipped.scaled(np.ones(len(brightness)))
    white = binned.constant(constant[0])
    if kind == "rician":
        return binned.rician(constant[0])
    if kind == "white" or not blocks.squarable:
        return white

    constant_cost = float(binned.unclipped.cost(constant))
    line = curve = constant
    line_cost = curve_cost = np.inf
    if len(brightness) > 2 and np.diff(brightness).min() > 0:
        line, curve = _line(levels, brightness, binned.floor), _curve(levels)
        line_cost = float(levels.cost(line)) + FITTED["line_cost"]
        curve_cost = float(levels.cost(curve)) + FITTED["curve_cost"]

    if step and trusted.any():
        # Counts have nothing to fit, so they may do a little worse; and more so if a floor speaks for them.
        cost, offset = binned.counts(step / unit)
        rival = min(constant_cost + 2, line_cost + len(brightness), curve_cost)
        if binned.floor is not None:
            rival += len(brightness)
        elif not binned.supports(brightness - offset):
            # One level may match counts by chance, so they must then beat a constant as any line must.
            rival = min(rival, constant_cost - FITTED["line_cost"])
        if cost <= rival:
            return binned.following(PoissonGaussian(step, 0.0, offset * unit), counted=True)
    if kind == "poisson-gaussian":
        if line_cost < constant_cost:
            return binned.along(line)
        # With no range of brightness to show a slope, all of the variance is put down to photons.
        return binned.photons(constant[0] / np.median(brightness), 0, 0) if binned.means.min() > 0 else white
    if constant_cost <= min(line_cost, curve_cost) or not trusted.any():
        return white
    supported = binned.supports(line)
    if supported and line_cost <= curve_cost:
        return binned.along(line)
    if supported and np.mean(powers.sparse) > _MANY_SPARSE:
        # A curve's inverse is far from right for single photons, however well it fits their variance.
        gain = levels.variances[trusted].sum() / (brightness[trusted] - blocks.floor).sum()
        return binned.photons(gain, 0, blocks.floor)
    return binned.following(Curve(tuple((unit * brightness).tolist()), tuple((unit * curve**0.5).tolist())))
