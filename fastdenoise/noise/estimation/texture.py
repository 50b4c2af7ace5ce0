"""A last check on a curve or a map: fine texture that looks white must not pass for more noise."""

import numpy as np

from ..kinds import Curve
from .blocks import Blocks
from .brightness import Trend
from .fitted import FITTED
from .levels import FINE, MIDDLE, RANKING, Powers

RAISED = 1.45
"""Blocks are raised if a model gives them this multiple of the variance of the quiet ones."""
QUIET_SHARE = 0.15
MOST = 0.6
"""If more of the blocks than this are raised, the quiet ones are the exception."""
_FEWEST_BLOCKS = 20
_STRONG_SHARE, _STRONG_BLOCKS = 0.04, 80  # of all blocks, or this many: a few cells of a map
_FIFTH_PERCENTILE = 1.645  # of a Gaussian, in sigmas
_CHI_SQUARED_SPREAD = 2.8  # over its degrees of freedom: the squared spread that pure noise shows
_LENIENCY = 1.5
_NEARLY_STRONG, _FAR_RAISED = 0.75, 3.5
_MOST_ROUGH = 1.78  # the ninth decile of fine power over its median; pure noise has 1.46
_CALM = 0.2  # of the blocks
_MOST_SLOPE, _MOST_COARSE = 2.2, 1.25  # middle and coarse power, over the fine


def _alike(powers: Powers, leniency: float) -> bool:
    """Noise is in every block, so none is much quieter than the rest, and the calmest are nearly white."""
    coarse, middle, fine = powers.bands[[RANKING, MIDDLE, FINE]] + 1e-9
    spread = np.log(np.median(fine) / np.quantile(fine, 0.05)) / _FIFTH_PERCENTILE
    even = (
        spread**2 < (leniency * FITTED["most_spread"]) ** 2 + _CHI_SQUARED_SPREAD / powers.trust.coefficients
    )
    calm = coarse <= np.quantile(coarse, _CALM)
    return bool(even and middle[calm].mean() < _MOST_SLOPE * fine[calm].mean())


def holds_noise(powers: Powers, variances: np.ndarray, rise: np.ndarray, contrast: float) -> bool:
    """Whether the blocks that a model raises really have that noise.

    ``variances`` is the model at each block, ``rise`` its multiple of the quiet blocks', and ``contrast`` the
    picture's variance.
    """
    raised, powers = rise > RAISED, powers.relative_to(variances)
    if raised.sum() < _FEWEST_BLOCKS or powers.sparse[raised].any():
        return True
    # Fine texture is common at a low contrast and rare at a high one, where less evidence will do.
    strength = np.sqrt(variances * (1 - 1 / rise).clip(0) / contrast) * raised / FITTED["strong_noise"]
    enough = min(_STRONG_SHARE * len(rise), _STRONG_BLOCKS)
    if (strength > 1).sum() > enough:
        return _alike(powers.take(np.flatnonzero(strength > 1)), _LENIENCY)
    if (nearly := (strength > _NEARLY_STRONG) & (rise > _FAR_RAISED)).sum() > enough and _alike(
        some := powers.take(np.flatnonzero(nearly)), _LENIENCY
    ):
        median, rough = np.quantile(some.bands[FINE], (0.5, 0.9))
        if rough < _MOST_ROUGH * median:
            return True
    judged = powers.take(np.flatnonzero(raised))
    if raised.mean() > MOST:
        return _alike(judged, _LENIENCY)
    # A picture that was shrunk has texture that is white but for its very coarsest part.
    coarse, fine = np.median(judged.bands[[RANKING, FINE]], axis=1)
    return bool(coarse < _MOST_COARSE * fine) and _alike(judged, 1)


def without_texture(trend: Trend, blocks: Blocks, chosen: np.ndarray, powers: Powers) -> Trend:
    """A constant instead of a curve that rises only where the picture has fine texture."""
    if not isinstance(trend.response, Curve):
        return trend
    variances = trend.variances(blocks, chosen)
    quiet = float(np.quantile(variances, QUIET_SHARE))
    if holds_noise(powers, variances, variances / quiet, float(blocks.means[chosen].var())):
        return trend
    return trend._replace(sigma=blocks.unit * quiet**0.5, response=None)
