"""The noise's variance in groups of blocks, and how far each figure can be trusted.

Texture only ever adds power, so every measurement is a firm upper limit. It is a lower limit too only where the
blocks look like noise: as strong at fine frequencies as at middle ones, and as strong as each other.
"""

from typing import NamedTuple

import numpy as np

from .fitted import FITTED

_FLATTEST, _FLATTER = 0.2, 0.6  # the shares of a group's blocks at which its first two tiers end
_GOLDEN = 0.618034  # its multiples spread evenly over any interval
_TINY = 1e-12  # keeps powers of zero out of quotients and logarithms
_MOST_SHARED = 30  # fine power over the channel's own part of it; a smaller part is lost in chance
_MOST_EXCESS = 3  # texture with more middle power than this is too coarse to leak any further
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


class _Tiers(NamedTuple):
    """Each group's blocks in three tiers: the flattest, the flatter and the rest."""

    numbers: np.ndarray  # for each block, its tier
    counts: np.ndarray  # (3, groups)
    sums: np.ndarray  # (5, 3, groups): of the blocks' powers
    sparse: np.ndarray  # bool for each group

    @classmethod
    def of(cls, powers: Powers, groups: np.ndarray, count: int) -> "_Tiers":
        rank = ranks(groups, powers.bands[RANKING])
        sparse = np.bincount(groups, powers.sparse, count) > np.bincount(groups, None, count) / 2
        # A block with fewer photons is no flatter, so those of sparse groups are dealt out blindly.
        rank[sparse[groups]] = np.arange(np.count_nonzero(sparse[groups])) * _GOLDEN % 1 * _FLATTER
        numbers = (rank >= _FLATTEST).astype(np.intp) + (rank >= _FLATTER)
        cells = numbers * count + groups
        counts = np.bincount(cells, minlength=3 * count).reshape(3, count)
        sums = np.array([np.bincount(cells, band, 3 * count) for band in powers.bands])
        return cls(numbers, counts, sums.reshape(-1, 3, count), sparse)

    def mean(self, *weights: float | np.ndarray) -> np.ndarray:
        """``(5, groups)``: the mean powers of the tiers that have a weight of 1."""
        total = sum(weight * self.sums[:, tier] for tier, weight in enumerate(weights))
        count = sum(weight * self.counts[tier] for tier, weight in enumerate(weights))
        return total / np.maximum(count, 1) + _TINY

    @property
    def unevenness(self) -> np.ndarray:
        return np.log(self.mean(0, 1)[FINE] / self.mean(1)[FINE]).clip(0)

    @property
    def pooled(self) -> np.ndarray:
        """Whether a group's flatter blocks look as much like pure noise as its flattest, and so can join them."""
        flattest, flatter = self.mean(1), self.mean(0, 1)
        slope = (flattest[MIDDLE] / flattest[OWN].clip(_TINY)).clip(1, FITTED["pooled_slope"])
        white = flatter[MIDDLE] < (1 + FITTED["pooled_texture"]) * slope * flatter[OWN]
        return (white & (self.unevenness < FITTED["pooled_unevenness"])) | self.sparse


def _distrust_in_cells(
    tiers: _Tiers, fine: np.ndarray, chance: np.ndarray, contrast: np.ndarray
) -> np.ndarray:
    """``texture_distrust`` for the cells of a map.

    Fine, even texture is common at a low contrast, and rare at a high one. There, how much of a cell's texture is
    fine can be read from what its rougher blocks add.
    """
    added = tiers.mean(0, 1, 1) - tiers.mean(1)
    fine_share = (added[FINE] + chance * fine).clip(0) / (added[MIDDLE] - added[FINE]).clip(_TINY)
    strong = np.interp(np.sqrt(fine / contrast) / FITTED["faint_texture"], (1, 2), (0, 1))
    return strong * fine_share.clip(FITTED["least_distrust"], 1) + (1 - strong) * FITTED["faint_distrust"]


def _doubt_far_levels(texture: np.ndarray, fine: np.ndarray, usual_range: float) -> None:
    """Far above the quiet levels, one that looks like noise counts only if all on the way up to it do too."""
    order = np.argsort(fine)
    far = order[fine[order] > usual_range * fine[order[len(order) // 4]]]
    texture[far] = np.maximum.accumulate(texture[far]) + FITTED["far_texture"]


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
        tiers, trust = _Tiers.of(powers, groups, count), powers.trust
        pooled, unevenness = tiers.pooled, tiers.unevenness
        bands = tiers.mean(1, pooled)
        fine = bands[FINE]
        own = bands[OWN] = bands[OWN].clip(fine / _MOST_SHARED, fine)
        blocks = tiers.counts[0] + pooled * tiers.counts[1]
        chance = np.sqrt(2 / (trust.coefficients * trust.independence * blocks + 1e-3))

        # Four signs of texture, each 0 for pure noise.
        excess = (bands[MIDDLE] / fine - 1).clip(0)
        shared = fine / own - 1
        stripes = (fine / bands[BROAD] - 1 - chance).clip(0)
        uneven = (unevenness - FITTED["usual_unevenness"]).clip(0)
        distrust = (
            FITTED["texture_distrust"]
            if contrast is None
            else _distrust_in_cells(tiers, fine, chance, contrast)
        )
        texture = distrust * (excess + shared) + FITTED["stripe_distrust"] * stripes + trust.distrust * uneven
        _doubt_far_levels(texture, fine, trust.usual_range)

        # The part of the fine power that is likely to be texture comes off. What may be texture widens the error.
        leak = FITTED["texture_leak"] * (excess - chance).clip(0, _MOST_EXCESS) + stripes
        error = np.hypot(chance * np.sqrt(fine / own), trust.base_error)
        noise_share = (1 - texture).clip(np.exp(-NO_LIMIT))
        return cls(
            variances=own / (1 + leak),
            above=np.hypot(error, np.log1p(leak)),
            below=np.hypot(np.hypot(error, FITTED["white_texture"]), np.log(noise_share)),
            texture=texture,
            unevenness=unevenness,
            bands=bands,
            groups=groups,
            measured=np.flatnonzero(tiers.numbers <= pooled[groups]),
        )

    @property
    def slopes(self) -> np.ndarray:
        """Middle over fine power: 1 for white noise."""
        return self.bands[MIDDLE] / self.bands[FINE]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of a property of the blocks, over those that were measured in each group."""
        members, count = self.groups[self.measured], len(self.variances)
        sizes = np.bincount(members, None, count).clip(1)
        return np.bincount(members, values[self.measured], count) / sizes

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
        # Reweighted least squares, from just above the lowest level: each is a firm upper limit.
        model = shapes * (self.variances / shapes).min(-1, keepdims=True) * 1.001
        for _ in range(6):
            misfit, weights = self.misfits(model)
            model = model / np.exp(np.average(misfit, -1, weights, keepdims=True))
        return model
