"""The noise's variance in groups of blocks, and how far each figure can be trusted.

Texture only ever adds power, so every measurement is a firm upper limit. It is a lower limit too only where the
blocks look like noise: as strong at fine frequencies as at middle ones, and as strong as each other.
"""

from typing import NamedTuple

import numpy as np

from .fitted import FITTED

_FLATTEST, _FLATTER = 0.2, 0.6  # shares of a group's blocks
_USUAL_UNEVENNESS = 0.2
_POOLED_TEXTURE, _POOLED_UNEVENNESS = 0.08, 0.7  # up to these, the flatter blocks are measured too
_POOLED_SLOPE = 1.2  # a detector's own bandwidth may give noise this much more middle than fine power
_FAR_TEXTURE = 0.1
_STRIPE_DISTRUST, _FAINT_DISTRUST = 5.0, 2.0
_GOLDEN = 0.618034
NO_LIMIT = 10.0
"""An error, in natural logarithms, that allows any value."""
_OUTLYING = 3.0  # errors; the cost of a worse misfit grows only linearly
SPARSE = 0.65
"""Blocks with more of their pixels at the lowest value hold single photons, and none is flatter than another."""


class Trust(NamedTuple):
    """How a kind of noise is told from texture."""

    coefficients: float  # how many independent ones a block's fine power is worth
    independence: float  # as in `Blocks`
    base_error: float  # by how much real noise departs from any simple model, in natural logarithms
    distrust: float  # how fast unevenness makes a measurement a mere upper limit
    usual_range: float = np.inf  # of the variance, where evenness is the only evidence of noise


class Powers(NamedTuple):
    """Mean squared coefficients of each block.

    Blocks are ranked by one set of frequencies and measured at others, so the choice does not bias the figure.
    """

    bands: np.ndarray  # (5, blocks), with the rows that are named below
    sparse: np.ndarray  # bool
    trust: Trust

    @classmethod
    def of(cls, ranking: np.ndarray, middle: np.ndarray, fine: np.ndarray, trust: Trust) -> "Powers":
        """With no evidence from other channels or from the shape of the fine band."""
        return cls(np.array([ranking, middle, fine, fine, fine]), np.zeros(len(fine), bool), trust)

    def take(self, blocks: np.ndarray) -> "Powers":
        return Powers(self.bands[:, blocks], self.sparse[blocks], self.trust)

    def relative_to(self, variances: np.ndarray) -> "Powers":
        return self._replace(bands=self.bands / variances)


RANKING = 0
MIDDLE = 1  # equal to the fine power for pure noise, and above it for texture
FINE = 2
OWN = 3  # the part of the fine power that the other channels do not share
BROAD = 4  # the fine power as its mean magnitude implies it: less for stripes, which fill a few coefficients


def ranks(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of each value's group that is below it."""
    order = np.argsort(values)
    order = order[np.argsort(groups[order].astype(np.int16), kind="stable")]
    sizes, result = np.bincount(groups), np.empty(len(values))
    result[order] = np.arange(len(values)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return result / sizes[groups]


class Levels(NamedTuple):
    """An entry for each group. Errors are in natural logarithms of the variance."""

    variances: np.ndarray
    above: np.ndarray  # how far above that the truth may be
    below: np.ndarray  # and how far below
    texture: np.ndarray  # the share of the variance that may be the scene's
    unevenness: np.ndarray  # the logarithm of the power of the flatter blocks over that of the flattest
    bands: np.ndarray  # (5, groups): the mean powers of the measured blocks
    groups: np.ndarray  # for each block
    measured: np.ndarray  # the numbers of the blocks that entered the figures

    @classmethod
    def of(
        cls, powers: Powers, groups: np.ndarray, count: int, contrast: np.ndarray | None = None
    ) -> "Levels":
        """For the cells of a map, ``contrast`` is the picture's variance in each one's units."""
        rank, sizes = ranks(groups, powers.bands[RANKING]), np.bincount(groups, minlength=count)
        if powers.sparse.any():
            sparse = (np.bincount(groups, powers.sparse, count) > sizes / 2)[groups]
            rank[sparse] = np.arange(np.count_nonzero(sparse)) * _GOLDEN % 1 * _FLATTER
        # Sums and counts for the flattest blocks, the flatter ones and the rest.
        tiers = (rank >= _FLATTEST).astype(np.intp) + (rank >= _FLATTER)
        cells = tiers * count + groups
        counts = np.bincount(cells, minlength=3 * count).reshape(3, count)
        sums = np.array([np.bincount(cells, band, 3 * count) for band in powers.bands]).reshape(-1, 3, count)
        flattest, flatter = (sums[:, tier] / np.maximum(counts[tier], 1) + 1e-12 for tier in (0, 1))
        unevenness = np.log(flatter[FINE] / flattest[FINE]).clip(0)
        # Where the flatter blocks are pure noise as well, they make the figure more exact.
        flattest_slope = (flattest[MIDDLE] / flattest[OWN].clip(1e-12)).clip(1, _POOLED_SLOPE)
        pooled = flatter[MIDDLE] < (1 + _POOLED_TEXTURE) * flattest_slope * flatter[OWN]
        pooled &= unevenness < _POOLED_UNEVENNESS
        pooled |= np.bincount(groups, powers.sparse, count) > sizes / 2
        used = counts[0] + pooled * counts[1]
        bands = (sums[:, 0] + pooled * sums[:, 1]) / np.maximum(used, 1) + 1e-12

        fine, trust = bands[FINE], powers.trust
        own = bands[OWN] = bands[OWN].clip(fine / 30, fine)
        chance = np.sqrt(2 / (trust.coefficients * trust.independence * used + 1e-3))
        excess = (bands[MIDDLE] / fine - 1).clip(0)
        stripes = (fine / bands[BROAD] - 1 - chance).clip(0)
        leak = FITTED["texture_leak"] * (excess - chance).clip(0, 3) + stripes
        distrust = FITTED["texture_distrust"]
        if contrast is not None:
            # Fine, even texture is common at a low contrast, and rare at a high one. There, how much of a cell's
            # texture is fine can be read from what its rougher blocks add.
            added = sums[:, 1:].sum(1) / np.maximum(counts[1:].sum(0), 1) - flattest
            reach = (added[FINE] + chance * fine).clip(0) / (added[MIDDLE] - added[FINE]).clip(1e-12)
            strong = np.interp(
                np.sqrt(fine / contrast), (FITTED["faint_texture"], 2 * FITTED["faint_texture"]), (0, 1)
            )
            distrust = (
                strong * reach.clip(FITTED["least_distrust"], 1) + (1 - strong) * _FAINT_DISTRUST * distrust
            )
        texture = distrust * (excess + fine / own - 1) + _STRIPE_DISTRUST * stripes
        texture += trust.distrust * (unevenness - _USUAL_UNEVENNESS).clip(0)
        if trust.usual_range < np.inf:
            # Far above the quiet levels, one that looks like noise counts only if all on the way up to it do too.
            order = np.argsort(fine)
            order = order[fine[order] > trust.usual_range * fine[order[count // 4]]]
            texture[order] = np.maximum.accumulate(texture[order]) + _FAR_TEXTURE
        above = np.hypot(chance * np.sqrt(fine / own), trust.base_error)
        below = np.hypot(
            np.hypot(above, FITTED["white_texture"]), np.log((1 - texture).clip(np.exp(-NO_LIMIT)))
        )
        measured = np.flatnonzero(tiers <= pooled[groups])
        return cls(
            own / (1 + leak),
            np.hypot(above, np.log1p(leak)),
            below,
            texture,
            unevenness,
            bands,
            groups,
            measured,
        )

    @property
    def slopes(self) -> np.ndarray:
        """Middle over fine power: 1 for white noise."""
        return self.bands[MIDDLE] / self.bands[FINE]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of a property of the blocks, over those that were measured in each group."""
        members, count = self.groups[self.measured], len(self.variances)
        return np.bincount(members, values[self.measured], count) / np.maximum(
            np.bincount(members, None, count), 1
        )

    def misfits(self, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of a model's variances over the measured ones, and the weight that each deserves."""
        misfit = np.log(model / self.variances)
        errors = np.where(misfit > 0, self.above, self.below)
        return misfit, errors**-2 / np.maximum(abs(misfit) / errors / _OUTLYING, 1)

    def cost(self, model: np.ndarray) -> np.ndarray:
        """Chi-squared of one model, or of each row."""
        misfit, weights = self.misfits(model)
        return (weights * misfit**2).sum(-1)

    def scaled(self, shapes: np.ndarray) -> np.ndarray:
        """The multiple of each row that fits best."""
        model = shapes * (self.variances / shapes).min(-1, keepdims=True) * 1.001
        for _ in range(6):
            misfit, weights = self.misfits(model)
            model = model * np.exp(
                -(weights * misfit).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)
            )
        return model
