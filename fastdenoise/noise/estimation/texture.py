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
"""The quantile of a model's variances that stands for its quiet blocks."""
MOST = 0.6
"""If more of the blocks than this are raised, the quiet ones are the exception."""
_FEWEST_BLOCKS = 20
_STRONG_SHARE, _STRONG_BLOCKS = 0.04, 80  # of all blocks, or this many: a few cells of a map
_FIFTH_PERCENTILE = 1.645  # of a Gaussian, in sigmas
_CHI_SQUARED_SPREAD = 2.8  # over its degrees of freedom: the squared spread that pure noise shows
_CALM = 0.2  # the share of the blocks with the least coarse power


def _alike(powers: Powers, most_spread: float) -> bool:
    """Noise is in every block, so none is much quieter than the rest, and the calmest are nearly white."""
    coarse, middle, fine = powers.bands[[RANKING, MIDDLE, FINE]] + 1e-9
    spread = np.log(np.median(fine) / np.quantile(fine, 0.05)) / _FIFTH_PERCENTILE
    even = spread**2 < most_spread**2 + _CHI_SQUARED_SPREAD / powers.trust.coefficients
    calm = coarse <= np.quantile(coarse, _CALM)
    return bool(even and middle[calm].mean() < FITTED["calm_slope"] * fine[calm].mean())


def _none_rougher(powers: Powers) -> bool:
    median, rough = np.quantile(powers.bands[FINE], (0.5, 0.9))
    return bool(rough < FITTED["most_roughness"] * median)


def _none_coarser(powers: Powers) -> bool:
    """A picture that was shrunk has texture that is white but for its very coarsest part."""
    coarse, fine = np.median(powers.bands[[RANKING, FINE]], axis=1)
    return bool(coarse < FITTED["most_coarseness"] * fine)


def holds_noise(powers: Powers, variances: np.ndarray, rise: np.ndarray, contrast: float) -> bool:
    """Whether the blocks that a model raises really have that noise.

    Fine texture is common at a low contrast and rare at a high one. So the stronger the added noise is beside the
    picture, the less evidence it needs.

    ``variances`` is the model at each block, ``rise`` its multiple of the quiet blocks', and ``contrast`` the
    picture's variance.
    """
    raised, powers = rise > RAISED, powers.relative_to(variances)
    if raised.sum() < _FEWEST_BLOCKS or powers.sparse[raised].any():
        return True
    strength = np.sqrt(variances * (1 - 1 / rise).clip(0) / contrast) * raised
    enough, spread = min(_STRONG_SHARE * len(rise), _STRONG_BLOCKS), FITTED["most_spread"]

    strong = np.flatnonzero(strength > FITTED["strong_noise"])
    if len(strong) > enough:
        return _alike(powers.take(strong), spread)

    steep = np.flatnonzero((strength > FITTED["fairly_strong_noise"]) & (rise > FITTED["steep_rise"]))
    if len(steep) > enough and _alike(powers.take(steep), spread) and _none_rougher(powers.take(steep)):
        return True

    faint = powers.take(np.flatnonzero(raised))
    if raised.mean() > MOST:
        return _alike(faint, spread)
    return _none_coarser(faint) and _alike(faint, FITTED["most_spread_if_faint"])


def without_texture(trend: Trend, blocks: Blocks, chosen: np.ndarray, powers: Powers) -> Trend:
    """A constant instead of a curve that rises only where the picture has fine texture."""
    if not isinstance(trend.response, Curve):
        return trend
    variances = trend.variances(blocks, chosen)
    quiet = float(np.quantile(variances, QUIET_SHARE))
    if holds_noise(powers, variances, variances / quiet, float(blocks.means[chosen].var())):
        return trend
    return trend._replace(sigma=blocks.unit * quiet**0.5, response=None)
