"""Whether the noise varies by place as well as by brightness, and which of the two explains more."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from ..kinds import Curve
from .blocks import Blocks, Cut
from .brightness import Trend
from .fitted import FITTED
from .levels import FINE, MIDDLE, NO_LIMIT, RANKING, Levels, Powers

_CELL, _MOST_CELLS = 32, 12  # pixels of the sample, and cells along one side
_CLEAR_RATIO = 1.25  # in variance; a level that is nearer to the typical one costs too little to matter
_CLEAR_ERRORS = 2.0
_MOST_ERRORS, _EVIDENCE = 5.0, 4.0  # so that it takes two cells at least
_FEWEST_CELLS = 6
_WIDE_RANGE = 10.0  # in variance: a trend this steep may be a quiet border instead
_SOME_WHITE = 1.25  # middle over fine power in a quarter of the cells; beyond it, a map would follow texture
_PREFERENCE = 0.93  # a factor on the deviance of the likelier explanation
_CLIPPED = 0.1  # of a cell's pixels
_NEIGHBOUR_ERROR = 0.2  # how much the logarithm of the variance usually differs from that of the cells around
_EDGE_RATIO = 6.0  # in variance: a greater one between neighbours is an edge, such as that of a letterbox
_RAISED, _QUIET_SHARE = 1.7, 0.15  # a cell is raised if it has this multiple of the variance of the quietest share
_MOST_OF_IT = 0.6  # of the frame: beyond it, the quiet part is the exception
_FEWEST_BLOCKS = 20
_FIFTH_PERCENTILE = 1.645  # of a Gaussian, in sigmas
_CHI_SQUARED_SPREAD = 2.8  # over its degrees of freedom: the squared spread that pure noise shows
_LENIENCY = 1.5
_FEWEST_STRONG = 2.5  # cells
_MOST_SLOPE = 2.2  # middle over fine power
_LEAST_LEVEL = 1e-3  # in variance


class Cells(NamedTuple):
    """A grid over the frame."""

    rows: np.ndarray  # of the cells' middles, in the whole frame
    columns: np.ndarray
    numbers: np.ndarray  # for each block, its cell

    @classmethod
    def of(cls, cut: Cut, sample_shape: tuple[int, int]) -> "Cells":
        middles, numbers = [], []
        for positions, length in zip((cut.rows, cut.columns), sample_shape, strict=True):
            distinct, order = np.unique(positions, return_inverse=True)
            count = min(max(length // _CELL, 1), _MOST_CELLS, len(distinct))
            cells = np.arange(len(distinct)) * count // len(distinct)
            middles.append(np.bincount(cells, distinct) / np.bincount(cells))
            numbers.append(cells[order])
        return cls(middles[0], middles[1], numbers[0] * len(middles[1]) + numbers[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.columns)


def _varies(levels: Levels) -> bool:
    """Whether some cells clearly rule out a variance of 1."""
    noise_share = (1 - levels.texture).clip(1e-3)
    too_quiet = -np.log(levels.variances * _CLEAR_RATIO) / levels.above
    too_noisy = np.log(levels.variances * noise_share / _CLEAR_RATIO) * noise_share**0.5 / levels.above
    errors = np.maximum(too_quiet, too_noisy)
    return bool((errors.clip(_CLEAR_ERRORS, _MOST_ERRORS) - _CLEAR_ERRORS).sum() > _EVIDENCE)


def _smooth(levels: Levels, shape: tuple[int, int]) -> np.ndarray:
    """Each cell's variance: that of its trusted neighbours, moved towards its own as far as that is trusted."""
    trust = (1 / (levels.below**2 + _NEIGHBOUR_ERROR**2) ** 2).reshape(shape)

    def spread(values: np.ndarray) -> np.ndarray:
        return (scipy.ndimage.gaussian_filter(values, 0.8, mode="nearest") + 1e-3 * values.mean()).ravel()

    own = levels.variances.reshape(shape)
    around = spread(trust * own) / spread(trust)
    # Smoothing what the first pass missed gives peaks their height back.
    around *= spread(trust * (own / around.reshape(shape)).clip(0.5, 2)) / spread(trust)
    misfit = np.log(around / levels.variances)
    errors = np.where(misfit > 0, levels.above, levels.below)
    shift = misfit * errors**2 / (errors**2 + _NEIGHBOUR_ERROR**2)
    lowest = np.log((1 - levels.texture).clip(1e-9)) - levels.above
    return own * np.exp(shift.clip(lowest, _CLEAR_ERRORS * levels.above)).reshape(shape)


def _widen_edges(grid: np.ndarray) -> np.ndarray:
    """A cell across an edge is measured on its quiet side. It takes the level of its noisy side instead."""
    noisiest = scipy.ndimage.maximum_filter(grid, 3, mode="nearest")
    return np.where(noisiest > _EDGE_RATIO * grid, noisiest, grid)


def _deviance(powers: Powers, variances: np.ndarray, grid: np.ndarray, cells: np.ndarray) -> float:
    """How badly a model predicts the blocks that look like pure noise. Either side of an edge may apply."""
    plain = powers.bands[MIDDLE] < 2 * powers.bands[FINE]
    sides = np.array([grid, _widen_edges(grid), 1 / _widen_edges(1 / grid)]).reshape(3, -1)[:, cells[plain]]
    misfits = abs(np.log((powers.bands[FINE] / variances)[plain] / sides + 1e-9))
    return float(misfits.min(0).clip(max=2).sum())


def _is_noise(raised: Powers, lenient: bool) -> bool:
    """Whether some blocks hold the noise that a model gives them, which has been divided out.

    Noise is in every block, so none is much quieter than the rest. Fine texture leaves some so.
    """
    if len(raised.sparse) < _FEWEST_BLOCKS or raised.sparse.any():
        return True
    quietest, median = np.log(np.quantile(raised.bands[FINE] + 1e-9, (0.05, 0.5)))
    squared_spread = ((median - quietest) / _FIFTH_PERCENTILE) ** 2 - _CHI_SQUARED_SPREAD / raised.trust.coefficients
    calm = raised.bands[:, raised.bands[RANKING] <= np.quantile(raised.bands[RANKING], 0.2)].mean(1)
    allowed = FITTED["most_spread"] * (_LENIENCY if lenient else 1)
    # A picture that was shrunk has texture that is white but for its very coarsest part.
    coarse, _, fine = np.median(raised.bands[: FINE + 1], axis=1)
    if not lenient and coarse > _SOME_WHITE * fine:
        return False
    return bool(squared_spread < allowed**2 and calm[MIDDLE] < _MOST_SLOPE * calm[FINE])


def without_texture(trend: Trend, blocks: Blocks, chosen: np.ndarray, powers: Powers) -> Trend:
    """A constant instead of a curve that rises only where the picture has fine texture."""
    if not isinstance(trend.response, Curve):
        return trend
    variances = trend.variances(blocks, chosen)
    quiet = float(np.quantile(variances, _QUIET_SHARE))
    raised = np.flatnonzero(variances > _RAISED * quiet)
    strong = np.median(variances[raised]) > FITTED["strong_noise"] ** 2 * blocks.means[chosen].var() if len(raised) else True
    if _is_noise(powers.relative_to(variances).take(raised), strong):
        return trend
    return trend._replace(sigma=blocks.unit * quiet**0.5, response=None)


def fit_with_places(
    everywhere: Trend, fit: Callable[[Powers], Trend], blocks: Blocks, chosen: np.ndarray, powers: Powers, cells: Cells
) -> tuple[Trend, np.ndarray | None]:
    """The trend, and a grid of variances relative to it; None if the trend holds ``everywhere``."""
    trend, numbers = everywhere, cells.numbers[chosen]
    # Clipped noise is weaker than the rest, and single photons are too lumpy to compare over so small an area.
    extremes = np.bincount(numbers, (blocks.at_floor + blocks.at_top)[chosen], cells.size)
    sizes, contrast = np.bincount(numbers, None, cells.size), blocks.means[chosen].var() + 1e-12
    clipped = extremes >= _CLIPPED * sizes
    if trend.counted or cells.size < _FEWEST_CELLS or clipped.mean() > 0.5:
        return trend, None

    def by_place(trend: Trend) -> Levels:
        variances = trend.variances(blocks, chosen)
        typical = (np.bincount(numbers, variances, cells.size) + 1e-12) / np.maximum(sizes, 1)
        levels = Levels.of(powers.relative_to(variances), numbers, cells.size, contrast / typical)
        return levels._replace(
            above=levels.above + NO_LIMIT * clipped, below=levels.below + NO_LIMIT * clipped
        )

    levels, variances = by_place(trend), trend.variances(blocks, chosen)
    if (
        np.quantile(levels.slopes[~clipped], 0.25) > _SOME_WHITE
        and np.quantile(levels.texture[~clipped], 0.25) > _SOME_WHITE - 1
    ):
        return trend, None
    grid = _smooth(levels, cells.shape) if _varies(levels) else None
    if trend.response is not None and (grid is not None or variances.max() > _WIDE_RANGE * variances.min()):
        # An area that is both quieter and darker than the rest looks like a trend. So try place alone, too.
        level = trend._replace(response=None)
        alone = _smooth(by_place(level), cells.shape)
        with_trend = _deviance(powers, variances, np.ones(cells.shape) if grid is None else grid, numbers)
        # No sensor's noise leaps from one brightness to the next. Any other trend is the likelier explanation.
        leaps = (
            isinstance(trend.response, Curve)
            and (trend.levels.variances[1:] > _WIDE_RANGE * trend.levels.variances[:-1]).any()
        )
        allowance = 1 / _PREFERENCE if leaps else _PREFERENCE
        if _deviance(powers, level.variances(blocks, chosen), alone, numbers) < allowance * with_trend:
            trend, grid = level, alone
    if grid is None:
        return trend, None
    if trend.response is not None:
        trend = fit(powers.relative_to((grid / np.median(grid)).ravel()[numbers]))
        grid = _smooth(by_place(trend), cells.shape)
    variances, rise = trend.variances(blocks, chosen) * grid.ravel()[numbers], grid / np.quantile(grid, _QUIET_SHARE)
    raised = rise.ravel()[numbers] > _RAISED
    # Fine texture is common at a low contrast and rare at a high one.
    strong = raised & (variances > FITTED["strong_noise"] ** 2 * contrast)
    most, some_strong = raised.mean() > _MOST_OF_IT, strong.sum() > _FEWEST_STRONG * sizes.mean()
    judged = np.flatnonzero(strong if some_strong else raised)
    if not _is_noise(powers.relative_to(variances).take(judged), lenient=bool(most or some_strong)):
        return everywhere, None
    if not most:  # a cell is measured on its flattest blocks, which lowers a peak
        grid = grid * np.interp(rise, (1, 2 * _RAISED), (1, FITTED["peak_margin"]))
    typical = float(np.median(grid))
    return trend.times(typical), (_widen_edges(grid) / typical).clip(_LEAST_LEVEL)
