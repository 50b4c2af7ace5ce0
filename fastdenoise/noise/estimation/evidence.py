"""Whether grain that is not white is noise, and by how much flat blocks understate it."""

from typing import NamedTuple

import numpy as np

from .fitted import FITTED

_SMALL_SHARE = 0.003  # of the variance; a smaller one excuses no more
_USUAL_PATCHINESS = (0.08, 0.3)  # of noise, and of noise after JPEG
_PASSING = (0.6, 1.1)
_CHANCE_SKEW = 0.05
_CHANCE_UNEVENNESS = 1.5  # over the root of the number of blocks
_LEAST_MARGIN, _MARGINS = 0.25, np.geomspace(1, 4, 9)
_THRESHOLD = 2.7  # in sigmas: about where a method stops removing a coefficient
_MARGIN_BLOCKS = 600


class Evidence(NamedTuple):
    unevenness: float  # as in `Levels`, where the picture is plainest
    share: float  # the grain's variance over the picture's
    skew: float  # of the pixels of flat blocks
    patchiness: float  # of those blocks
    peaky: bool  # whether a few peaks tower over the rest of the picture, as stars do
    white_floor: float  # from 0 to 1: how clearly there is white noise beneath the grain
    shared: bool  # whether channels have it in common
    quantisation: float  # the step of JPEG compression in the image's units, or 0
    sigma: float  # of the grain, in those units
    blocks: float  # how many separate ones all this was measured on

    @property
    def hidden(self) -> float:
        """From 0 to 1: how far JPEG hides the grain. One that is stronger than its steps passes through."""
        return float(np.interp(self.sigma / self.quantisation, _PASSING, (1, 0))) if self.quantisation else 0.0

    @property
    def doubt(self) -> float:
        """At 1, the grain is left to the scene. A mistake costs more where it is more of the picture."""
        allowed = FITTED["most_unevenness"] * max(self.share, _SMALL_SHARE) ** -FITTED["share_power"]
        allowed *= FITTED["unevenness_if_compressed"] ** self.hidden
        return (
            (self.unevenness + _CHANCE_UNEVENNESS / self.blocks**0.5) / allowed
            + FITTED["doubt_per_patchiness"] * max(self.patchiness - float(np.interp(self.hidden, (0, 1), _USUAL_PATCHINESS)), 0)
            # Grain that is skewed like the peaks above it is likely to be fainter peaks.
            + FITTED["doubt_among_peaks"] * max(self.skew - _CHANCE_SKEW, 0) * self.peaky
            + FITTED["doubt_from_white_floor"] * self.white_floor
        )

    @property
    def convincing(self) -> bool:
        return self.doubt < 1

    def margin(self, coefficients: np.ndarray, variances: np.ndarray) -> float:
        """The multiple of the measured sigma to tell methods, from the strongest plane's blocks and noise.

        Flat blocks understate noise that is uneven, skewed or compressed. Making up for that is cheap in a smooth
        picture and erases a detailed one, so the margin stops where much more than the noise would be removed.
        Under doubt it shrinks, and may end below 1.
        """
        wanted = 1 + FITTED["margin_per_skew"] * float(np.clip(abs(self.skew) - _CHANCE_SKEW, 0, 1))
        wanted += FITTED["margin_per_unevenness"] * min(self.unevenness, 1) * max(self.shared, self.hidden)
        wanted += FITTED["margin_if_shared"] * self.shared + FITTED["margin_if_compressed"] * self.hidden
        multiple = np.interp(self.hidden, (0, 1), (FITTED["most_removed"], FITTED["most_removed_if_compressed"]))
        allowed = multiple * variances[1:].mean()
        power, removed = coefficients[:: len(coefficients) // _MARGIN_BLOCKS + 1, 1:] ** 2, []
        for margin in _MARGINS:
            limits = (_THRESHOLD**2 * assumed_variances(variances, margin)[1:]).astype(np.float32)
            removed.append((power / (1 + np.minimum(power / limits, 1e6) ** 2)).mean())
            if removed[-1] > allowed or margin > wanted:
                break
        affordable = float(np.interp(allowed, removed, _MARGINS[: len(removed)]))
        return min(wanted, affordable) * float(
            np.clip((1 - self.doubt) / FITTED["doubt_range"], _LEAST_MARGIN, 1)
        )


def assumed_variances(variances: np.ndarray, margin: float) -> np.ndarray:
    """The spectrum that methods are told, from one plane's measured one.

    Near edges, processing leaves fine artefacts that no flat block shows, so a part of the margin is white.
    """
    if margin < 1:
        return margin**2 * variances
    return (
        margin ** FITTED["margin_power"] * variances
        + FITTED["white_share"] * (margin**2 - 1) * variances.mean()
    )
