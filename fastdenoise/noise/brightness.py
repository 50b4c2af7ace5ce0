"""How the noise's variance depends on brightness, from the flattest blocks at each brightness."""

from typing import NamedTuple

import numpy as np

from .blocks import ACROSS, DOWN, Blocks

# Choosing blocks by some frequencies and measuring at others keeps the choice from biasing the measure.
_CHOOSING = (DOWN + ACROSS > 0) & (DOWN + ACROSS <= 4)
_MEASURING = DOWN + ACROSS > 4
_BANDS = np.stack([_CHOOSING / _CHOOSING.sum(), _MEASURING / _MEASURING.sum()]).astype(np.float32)
_BINS = 12
_SMOOTH_NOISE = 8.0  # coarse over fine power; beyond it the fine band may hold more texture than noise
_LEAST_ECHO = 0.55  # the share of a trend that the coarse band must then repeat
_FLAT_SHARE = 0.25
_BASE_ERROR, _TEXTURE_ERROR = 0.05, 0.15  # relative: always, and per unit of log coarseness
_GOOD_FIT = 2.0
_STIFFNESS = 27.0
_BLOCKS_PER_BIN = 60


class Trend(NamedTuple):
    """Variance at some brightnesses, up to a common factor: one value, a line through two, or a curve."""

    levels: np.ndarray
    variances: np.ndarray

    @property
    def line(self) -> tuple[float, float]:
        """The slope, and the variance at zero."""
        slope = np.diff(self.variances)[0] / np.diff(self.levels)[0]
        return slope, self.variances[0] - slope * self.levels[0]

    def __call__(self, brightness: np.ndarray) -> np.ndarray:
        if len(self.levels) == 2:
            return np.maximum(np.polyval(self.line, brightness), self.variances.min() / 4)
        return np.interp(brightness, self.levels, self.variances)


def _measure(
    blocks: Blocks, choosing: np.ndarray, measuring: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin of brightness: its level, its noise variance, and the relative error to expect of that."""
    order = np.flatnonzero(blocks.usable)
    order = order[np.argsort(blocks.means[order])]
    # Bins are half by population and half by range, as a few bright pixels say most about the slope.
    ordered = blocks.means[order].clip(max=blocks.means[order[max(len(order) - _BLOCKS_PER_BIN // 2, 0)]])
    progress = np.linspace(0, 1, len(order)) + (ordered - ordered[0]) / (ordered[-1] - ordered[0] or 1)
    edges = [0]
    for edge in np.searchsorted(progress, np.linspace(0, 2, _BINS + 1)[1:-1]):
        if min(edge - edges[-1], len(order) - edge) >= _BLOCKS_PER_BIN:
            edges.append(edge)
    rows = []
    for members in np.split(order, edges[1:]):
        flattest = members[np.argsort(choosing[members])[: int(np.ceil(_FLAT_SHARE * len(members)))]]
        typical = np.median(measuring[flattest])
        kept = flattest[measuring[flattest] <= 3 * typical + measuring[members].mean() * (typical == 0)]
        rows.append((blocks.means[kept].mean(), measuring[kept].mean(), choosing[kept].mean(), len(kept)))
    levels, variances, coarseness, counts = np.array(rows, float).T
    variances = np.maximum(variances, 1e-6 * variances.max() + 1e-30)
    # Where even the flattest blocks are coarser than elsewhere, texture has leaked into the measure.
    ratios = np.maximum(coarseness / variances, 0.5)
    texture = np.log(ratios / np.quantile(ratios, 0.2)).clip(0)
    return levels, variances, np.sqrt(0.12 / counts + _BASE_ERROR**2 + (_TEXTURE_ERROR * texture) ** 2)


def _corroborated(blocks: Blocks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_measure`; for smooth noise, level unless the coarse band shows the same trend."""
    coarse, fine = np.einsum("bf,kf->kb", blocks.coefficients**2, _BANDS)
    levels, variances, errors = _measure(blocks, coarse, fine)
    usual = np.quantile([coarse[blocks.usable], fine[blocks.usable]], _FLAT_SHARE, axis=1)
    if usual[0] <= _SMOOTH_NOISE * usual[1]:
        return levels, variances, errors
    logs = np.log([variances, _measure(blocks, fine, coarse)[1]])
    seen, echo = logs - logs.mean(1, keepdims=True)
    if seen @ echo >= _LEAST_ECHO * (seen @ seen):
        return levels, variances, errors
    return levels, np.full(len(levels), np.median(variances)), errors


def _fit(design: np.ndarray, variances: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, float]:
    """A fit in relative error that distrusts points above it, as texture only adds; and its mean misfit."""
    fitted, trust = variances, np.ones(len(errors))
    for _ in range(5):
        weights = trust / (errors * fitted)
        solution = np.linalg.lstsq(design * weights[:, None], variances * weights)[0]
        fitted = np.maximum(design @ solution, variances / 8)
        misfits = np.log(variances / fitted) / errors
        trust = 1 / np.sqrt(1 + misfits.clip(0) ** 2 / 4)
    return design @ solution, float(np.mean((misfits * trust) ** 2))


def fit_trend(blocks: Blocks) -> Trend:
    """The simplest of a constant, a rising line and a smooth curve that explains the blocks."""
    levels, variances, errors = _corroborated(blocks)
    level, level_misfit = _fit(np.ones((len(levels), 1)), variances, errors)
    if len(levels) < 3 or np.diff(levels).min() <= 0:
        return Trend(levels[:1], level[:1])
    line, line_misfit = _fit(np.vander(levels, 2), variances, errors)
    rises = line[-1] > 1.3 * line[0] > 0
    if level_misfit < _GOOD_FIT and not (rises and level_misfit > 2 * line_misfit + 0.5):
        return Trend(levels[:1], level[:1])
    if rises and line_misfit < _GOOD_FIT:
        return Trend(levels[[0, -1]], line[[0, -1]])
    bends = np.diff(np.eye(len(levels)), 2, axis=0) * _STIFFNESS
    logs = np.linalg.solve(np.diag(errors**-2) + bends.T @ bends, np.log(variances) / errors**2)
    return Trend(levels, np.exp(logs))
