"""Block matching and 3-D filtering."""

import functools
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

import fastdenoise_kernels as kernels

from ... import options, progress
from ...engines import groups
from ...engines.canvas import Canvas, aligned_zeros
from ...engines.groups import Search
from ...noise import Sigma
from ...noise.spectrum import coefficient_variances
from ...pipeline import Shared, public, run
from ...plan import ImageStats, Plan

PATCH = 8
GROUP_SIZES = (4, 8, 16, 32)
BALANCED = (
    Search(PATCH, 3, 16, 16, bins_per_member=8),
    Search(PATCH, 4, 22, 32, shift=2, bins_per_member=4, alternate_pixels=True),
)
FAST = (
    Search(PATCH, 4, 8, 8, bins_per_member=8, alternate_pixels=True),
    Search(PATCH, 6, 12, 16, shift=2, bins_per_member=4, alternate_pixels=True),
)

_KAISER_BETA = 2.5
_BIOR_FREQUENCIES = (0, 1, 2.5, 2.5, 5.5, 5.5, 5.5, 5.5)
_RADIAL_FREQUENCIES = (0, 2, 5, 9)
# Multiples of sigma by radial frequency, for the group's mean and for its other Haar coefficients, at low
# and at high noise. Overlapping patches share noise, which the paper's single value cannot account for.
_LEVELS = (12.0, 40.0)
_THRESHOLDS = np.array(
    [[[2.8, 2.25, 2.8, 1.9], [2.9, 2.7, 3.1, 2.1]], [[3.0, 2.5, 3.2, 1.6], [3.15, 2.4, 3.05, 2.15]]]
)
_WIENER_NOISE = np.array(
    [[[1.85, 1.2, 0.5, 1.4], [1.05, 0.9, 0.64, 1.4]], [[2.3, 1.2, 0.5, 2.8], [1.15, 0.9, 0.62, 2.0]]]
)
# The weights of a group's reference, nearest, middle and furthest patch, in each stage. The others were chosen
# to resemble the reference's noise too, so its own estimate keeps the most of it.
_MEMBER_WEIGHTS = ((1.0, 1.6, 1.0, 1.0), (1.0, 3.1, 1.0, 0.7))


def _repeat_across_lanes(table: np.ndarray) -> np.ndarray:
    """Repeat a last axis of eight across the lanes."""
    tiled = aligned_zeros((*table.shape[:-1], kernels.simd.LANES))
    tiled[...] = np.tile(table, kernels.simd.SEGMENTS)
    return tiled


@functools.cache
def _basis(wiener: bool) -> np.ndarray:
    """The 1-D analysis functions, as rows."""
    return np.array(
        (kernels.group_filters.transforms.DCT if wiener else kernels.group_filters.transforms.BIOR).forward(
            [*np.eye(PATCH)]
        )
    )


@functools.cache
def _taper() -> np.ndarray:
    return np.kaiser(PATCH, _KAISER_BETA).astype(np.float32)


@dataclass(frozen=True)
class Stage:
    """One pass of matching and filtering."""

    search: Search
    wiener: bool
    noise_power: np.ndarray
    variances: np.ndarray
    member_weights: np.ndarray
    skip_chroma_rows: bool = False  # as in the kernel's `Stage`

    @classmethod
    def tuned(cls, stats: ImageStats, search: Search, wiener: bool) -> "Stage":
        low, high = _WIENER_NOISE if wiener else _THRESHOLDS
        mean, others = low + (high - low) * stats.blend(dict(zip(_LEVELS, (0, 1), strict=True)))
        frequencies = np.arange(PATCH) if wiener else np.array(_BIOR_FREQUENCIES)
        radial = np.hypot.outer(frequencies, frequencies)
        multiples = np.interp(radial, _RADIAL_FREQUENCIES, others)[:, None].repeat(search.group_size, 1)
        multiples[:, 0] = np.interp(radial, _RADIAL_FREQUENCIES, mean)
        multiples[0, 0, 0] = 1e-6  # the group's brightness is kept, whatever the image's offset
        variances = (
            np.ones((stats.channels, PATCH, PATCH))
            if stats.spectra is None
            else coefficient_variances(stats.spectra, _basis(wiener))
        )
        skip_chroma_rows = stats.smooth_colour and 2 * search.step <= PATCH
        return replace(cls.scaled(search, wiener, multiples, variances), skip_chroma_rows=skip_chroma_rows)

    @classmethod
    def scaled(cls, search: Search, wiener: bool, multiples: np.ndarray, variances: np.ndarray) -> "Stage":
        """From ``multiples[u, member, v]`` of the noise's ``variances[channel, u, v]``."""
        gains = (_basis(wiener) ** 2).sum(1)
        supports = np.array(kernels.group_filters.transforms.haar_supports(search.group_size))
        noise_power = (variances * np.outer(gains, gains))[:, :, None] * supports[:, None] * multiples**2
        size = search.group_size
        member_weights = np.interp(
            np.arange(size), (0, 1, size / 2, size - 1), _MEMBER_WEIGHTS[wiener]
        ).astype(np.float32)
        return cls(
            search, wiener, _repeat_across_lanes(noise_power), _repeat_across_lanes(variances), member_weights
        )

    def run(self, canvas: Canvas, noisy: np.ndarray, pilot: np.ndarray) -> np.ndarray:
        stage = kernels.group_filters.bm3d.StageInputs(
            noisy,
            pilot,
            self.wiener,
            self.search.search_radius,
            self.noise_power,
            self.variances,
            _taper(),
            self.member_weights,
            self.skip_chroma_rows,
        )
        sums = kernels.layout.Sums(canvas.zeros(len(noisy)), canvas.zeros(len(noisy)))
        groups.filter_groups(
            canvas, pilot[0], self.search, kernels.group_filters.bm3d.filter_groups, stage, sums
        )
        return groups.normalise(canvas, sums, _taper())


def plan_bm3d(stats: ImageStats, searches: tuple[Search, ...] = BALANCED) -> Plan:
    searches = FAST if stats.coarse else searches
    stages = [Stage.tuned(stats, search, wiener=i > 0) for i, search in enumerate(searches)]

    def apply(planes: np.ndarray, pilot: np.ndarray | None = None) -> np.ndarray:
        canvas = groups.canvas_for(planes, *searches)
        noisy = canvas.pad(planes)
        estimate = noisy if pilot is None else canvas.pad(pilot)
        for stage in progress.steps(stages if pilot is None else stages[1:]):
            estimate = stage.run(canvas, noisy, estimate)
        return canvas.crop(estimate)

    halo, alignment = groups.halo_and_alignment(searches)
    return Plan(apply, halo, 2 * alignment if stats.smooth_colour else alignment)


@public
def bm3d(
    image: ArrayLike,
    sigma: Sigma = None,
    *,
    search_radius: int | None = None,
    group_size: int | None = None,
    step: int | None = None,
    pilot: ArrayLike | None = None,
    **shared: Unpack[Shared],
) -> np.ndarray:
    """Denoise by block matching and 3-D filtering (BM3D).

    Stacks of similar 8x8 patches are sparse in a 3-D transform. The first stage thresholds their
    coefficients. The second matches again on that pilot, and scales each noisy coefficient by the Wiener
    gain ``b**2 / (b**2 + sigma**2)``, where ``b`` is the pilot's. Channels are decorrelated, and share the
    groups matched on the strongest.

    Unlike the paper, groups have a fixed size, thresholds vary with frequency, nearer patches weigh more, and
    a group's mean is shrunk only where its members agree. For speed, the search may pass over a few of the
    nearest patches, and the second stage compares every other pixel.

    Parameters
    ----------
    search_radius : int, optional
        How far to look for similar patches, from 1 to 32. The default is 16 in the first stage, then 22.
    group_size : {4, 8, 16, 32}, optional
        Patches in a group. The default is 16, then 32.
    step : int, optional
        The distance between reference patches, from 1 to 8. The default is 3, then 4.
    pilot : array_like, optional
        An estimate of the clean image, in its shape and units, to use instead of the first stage.

    References
    ----------
    Dabov, Foi, Katkovnik and Egiazarian, "Image denoising by sparse 3-D transform-domain collaborative
    filtering", IEEE Transactions on Image Processing 16(8), 2007.

    Examples
    --------
    >>> fd.psnr(clean, fd.bm3d(noisy, 25)) > 28
    True
    """
    chosen = options.given(patch_size=PATCH, search_radius=search_radius, group_size=group_size, step=step)
    if group_size is not None:
        options.choice("group_size", group_size, GROUP_SIZES)
    fitting = (search.overridden(chosen) for search in BALANCED)  # a small window holds fewer patches
    searches = tuple(replace(s, group_size=max(n for n in GROUP_SIZES if n <= s.group_size)) for s in fitting)
    guides = {} if pilot is None else {"pilot": pilot}
    return run(functools.partial(plan_bm3d, searches=searches), image, sigma, shared, **guides)
