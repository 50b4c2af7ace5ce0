"""Non-local means."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ... import options
from ...engines.nlm import Weights, plan_means
from ...noise import Sigma
from ...pipeline import Shared, public, run
from ...plan import Fitted, ImageStats

FITTED: Fitted = {
    # Of the weights by difference, for the default patch size.
    "bandwidth": {5.0: 1.2, 12.0: 0.8, 25.0: 0.436, 50.0: 0.206, 90.0: 0.22},
    "spatial_sigma": {10.0: 1.74, 25.0: 2.45, 50.0: 3.85},  # of the weights by distance, in pixels
    "own_weight": {5.0: 0.554, 25.0: 0.414, 50.0: 0.3, 90.0: 0.12},  # of the pixel's own patch
}

# Sizes trade time for quality, so they are chosen and not fitted. Their keys are `ImageStats.level`.
_PATCH_SIZES = {7.0: 4, 16.0: 5, 32.0: 6, 45.0: 8, 70.0: 9, 100.0: 10}
_RADII = {16.0: 4, 35.0: 5, 100.0: 7}
_WIDEST_TUNED = 7  # the largest search radius that the tables were tuned for
_NOISE_DISTANCE = 2.0  # the mean squared difference of two noisy copies of one patch


@public
def nlm(
    image: ArrayLike,
    sigma: Sigma = None,
    *,
    patch_size: int | None = None,
    search_radius: int | None = None,
    **shared: Unpack[Shared],
) -> np.ndarray:
    """Denoise by non-local means (NLM).

    Each pixel becomes a weighted mean of those around it. A pair of patches at mean squared difference ``d``
    weighs ``exp(-max(d - 2 sigma**2, 0) / (h sigma)**2)``, less with distance, and lends that weight to all of
    its pixels. ``h`` follows from the noise level. The cost does not grow with the area of a patch.

    Parameters
    ----------
    patch_size : int, optional
        The side of a patch, from 3 to 16. The default grows with the noise.
    search_radius : int, optional
        The radius of the disc that is averaged, from 1 to 32. The default grows from 4 to 7 with the noise.

    References
    ----------
    Buades, Coll and Morel, "A non-local algorithm for image denoising", CVPR 2005.

    Examples
    --------
    >>> fd.psnr(clean, fd.nlm(noisy, 25)) > 27
    True
    """
    chosen = options.given(patch_size=patch_size, search_radius=search_radius)

    def weights(stats: ImageStats, guide_channels: int) -> Weights:
        usual, radius = stats.pick(_PATCH_SIZES), chosen.get("search_radius", stats.pick(_RADII))
        side = chosen.get("patch_size", usual)
        return Weights(
            side,
            radius,
            guide_channels,
            bandwidth=stats.blend(FITTED["bandwidth"]) * usual / side / guide_channels**0.5,
            noise_distance=_NOISE_DISTANCE,
            spatial_sigma=stats.blend(FITTED["spatial_sigma"]) * max(1, radius / _WIDEST_TUNED) ** 0.5,
            own_weight=stats.blend(FITTED["own_weight"]),
        )

    return run(lambda stats: plan_means(stats, weights), image, sigma, shared)
