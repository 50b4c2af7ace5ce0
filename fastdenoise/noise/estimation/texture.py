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
_CALM = 0.2  # of the blocks
_MOST_SLOPE, _MOST_COARSE = 2.2, 1.25  # middle and coarse power, over the fine


def holds_noise(powers: Powers, variances: np.ndarray, rise: np.ndarray, contrast: float) -> bool:
    """Whether the blocks that a model raises really have that noise.

    ``variances`` is the model at each block, ``rise`` its multiple of the quiet blocks', and ``contrast`` the
    picture's variance.
    """
    raised = rise > RAISED
    # Fine texture is common at a low contrast and rare at a high one, where less evidence will do.
    strong = raised & (variances * (1 - 1 / rise) > FITTED["strong_noise"] ** 2 * contrast)
    some_strong = strong.sum() > min(_STRONG_SHARE * len(rise), _STRONG_BLOCKS)
    lenient = some_strong or raised.mean() > MOST
    judged = powers.relative_to(variances).take(np.flatnonzero(strong if some_strong else raised))
    if len(judged.sparse) < _FEWEST_BLOCKS or judged.sparse.any():
        return True
    coarse, middle, fine = judged.bands[[RANKING, MIDDLE, FINE]] + 1e-9
    # A picture that was shrunk has texture that is white but for its very coarsest part.
    if not lenient and np.median(coarse) > _MOST_COARSE * np.median(fine):
        return False
    # Noise is in every block, so none is much quieter than the rest.
    spread = np.log(np.median(fine) / np.quantile(fine, 0.05)) / _FIFTH_PERCENTILE
    allowed = FITTED["most_spread"] * (_LENIENCY if lenient else 1)
    calm = coarse <= np.quantile(coarse, _CALM)
    even = spread**2 < allowed**2 + _CHI_SQUARED_SPREAD / judged.trust.coefficients
    return bool(even and middle[calm].mean() < _MOST_SLOPE * fine[calm].mean())


def without_texture(trend: Trend, blocks: Blocks, chosen: np.ndarray, powers: Powers) -> Trend:
    """A constant instead of a curve that rises only where the picture has fine texture."""
    if not isinstance(trend.response, Curve):
        return trend
    variances = trend.variances(blocks, chosen)
    quiet = float(np.quantile(variances, QUIET_SHARE))
    if holds_noise(powers, variances, variances / quiet, float(blocks.means[chosen].var())):
        return trend
    return trend._replace(sigma=blocks.unit * quiet**0.5, response=None)
