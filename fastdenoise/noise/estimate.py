"""Estimate a noise model from one noisy image."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.gaps import Region
from ..arrays.layout import ChannelAxis, as_image, find_channel_axis, to_frames
from ..arrays.sampling import stack_sample
from . import frequency
from .blocks import SIDE, Blocks, cut_blocks
from .brightness import Trend, fit_trend
from .model import NoiseModel, frozen
from .variance import Curve, PoissonGaussian, Response

_MAD_TO_SIGMA = 1.4826
_ROUNDING_ONLY = 0.005  # of half a channel's range: about the rounding of 8-bit pixels
_NOISELESS = 0.1  # of the noisiest channel's
_INDEPENDENT = 1.3  # the most that white planes' variances may differ by


def _from_differences(regions: list[Region]) -> NoiseModel:
    """For images too thin for a block."""
    sigma = []
    for channel in range(len(regions[0].values)):
        steps = []
        for values, gaps in regions:
            plane = np.where(
                False if gaps is None else gaps[channel], np.nan, values[channel].astype(float) / 4
            )
            steps.append(abs(np.diff(plane, 2, axis=int(np.argmax(plane.shape)))).ravel())
        finite = (merged := np.concatenate(steps))[np.isfinite(merged)]
        sigma.append(_MAD_TO_SIGMA * float(np.median(finite)) / 6**0.5 * 4 if len(finite) else 0.0)
    return NoiseModel(tuple(sigma))


def _describe(blocks: Blocks, trend: Trend, factor: float) -> tuple[float, Response | None]:
    """The typical sigma and the response, in the image's units."""
    trend = Trend(trend.levels, trend.variances * factor)
    sigma = blocks.unit * float(np.sqrt(trend(blocks.means[blocks.usable]).mean()))
    if len(trend.levels) == 1:
        return sigma, None
    if len(trend.levels) > 2:
        return sigma, Curve(
            frozen(blocks.centre + blocks.unit * trend.levels), frozen(blocks.unit * trend.variances**0.5)
        )
    # Only the sum of offset and read noise shows in one image: take the darkest level for no light at all.
    slope, intercept = trend.line
    dark = max(blocks.means[blocks.usable].min(), -intercept / slope)
    read_noise = max(slope * dark + intercept, 0) ** 0.5
    return sigma, PoissonGaussian(
        *(
            float(value)
            for value in (blocks.unit * slope, blocks.unit * read_noise, blocks.centre + blocks.unit * dark)
        )
    )


def _axes(coefficients: np.ndarray) -> np.ndarray:
    """The channels' principal axes in the flatter half of the blocks, where noise has most say."""
    energy = np.einsum("cbf,cbf->b", coefficients, coefficients)
    flatter = coefficients[:, np.argsort(energy)[: len(energy) // 2 + 1 : 2]].reshape(len(coefficients), -1)
    return np.linalg.eigh(np.einsum("in,jn->ij", flatter, flatter).astype(float))[1].T[::-1]


def fit(regions: list[Region]) -> NoiseModel:
    """One model for some regions with the same channels."""
    if min(regions[0].values.shape[1:]) < SIDE:
        return _from_differences(regions)
    channels = cut_blocks(regions)
    trends = {c: fit_trend(blocks) for c, blocks in enumerate(channels) if blocks.usable.any()}
    typical = {c: float(np.median(trend.variances)) ** 0.5 for c, trend in trends.items()}
    least = max(min(_ROUNDING_ONLY, _NOISELESS * max(typical.values(), default=0)), 1e-7)
    noisy = [c for c in trends if typical[c] > least]
    if not noisy:
        return NoiseModel((0.0,) * len(channels)) if trends else _from_differences(regions)

    # A channel that is mostly fill, as a soft mask is, would leave the others few blocks to share.
    counts = {c: np.count_nonzero(channels[c].usable) for c in noisy}
    alone = [c for c in noisy if 2 * counts[c] < max(counts.values())]
    noisy = [c for c in noisy if c not in alone]
    usable = np.logical_and.reduce([channels[c].usable for c in noisy])
    factors, axes, spectra = np.ones(len(noisy)), np.eye(len(channels)), None
    if usable.any():
        scales = [trends[c](channels[c].means[usable]).astype(np.float32)[:, None] ** -0.5 for c in noisy]
        even = np.stack(
            [channels[c].coefficients[usable] * scale for c, scale in zip(noisy, scales, strict=True)]
        )
        mixes = _axes(even) if len(noisy) > 1 else np.ones((1, 1))
        variances, white = frequency.measure(np.einsum("pc,cbf->pbf", mixes.astype(np.float32), even))
        powers = frequency.as_spectra(variances)
        factors = mixes.T**2 @ powers.mean((1, 2))
        if not white.all() or variances[:, 0].max() > _INDEPENDENT * variances[:, 0].min():
            # The channels' own variances move into sigma, which turns the axes a little.
            left, _, right = np.linalg.svd(scaled := mixes / factors**0.5)
            axes[np.ix_(noisy, noisy)] = left @ right
            spectra = np.ones((len(channels), *powers.shape[1:]))
            spectra[noisy] = powers * (scaled**2).sum(1)[:, None, None]

    described = {
        c: _describe(channels[c], trends[c], factor) for c, factor in zip(noisy, factors, strict=True)
    }
    described |= {c: _describe(channels[c], trends[c], 1.0) for c in alone}
    sigma, responses = zip(*(described.get(c, (0.0, None)) for c in range(len(channels))), strict=True)
    correlation = () if spectra is None else (frozen(spectra), frozen(axes))
    return NoiseModel(sigma, responses if any(responses) else (), *correlation)


def estimate_noise(image: ArrayLike, *, channel_axis: ChannelAxis = "auto") -> NoiseModel:
    """Estimate how an image's noise depends on brightness, frequency and channel.

    The flattest 8x8 blocks at each brightness give the variance, and the flattest overall give a spectrum for
    each decorrelated channel. Texture is told from noise by how it varies between blocks. Saturated, constant
    and missing regions are ignored. The result is the simplest model that fits, and one for a whole stack.

    Parameters
    ----------
    image, channel_axis
        As for `denoise`.

    Returns
    -------
    NoiseModel
        Print it, or pass it as ``noise=`` for other images from the same source.

    References
    ----------
    Ponomarenko et al., "An automatic approach to lossy compression of AVIRIS images", IGARSS 2007. Colom,
    Lebrun, Buades and Morel, "Nonparametric multiscale blind estimation of intensity-frequency-dependent
    noise", IEEE Transactions on Image Processing 24(10), 2015.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(clean / 2)
    >>> round(fd.estimate_noise(3 * counts).responses[0].gain)
    3
    """
    array = as_image(image)
    frames = to_frames(array, find_channel_axis(array.shape, channel_axis))
    return fit([Region.of(frame) for frame in stack_sample(frames)])


def estimate_sigma(image: ArrayLike, *, channel_axis: ChannelAxis = "auto") -> float | tuple[float, ...]:
    """Estimate the noise's typical standard deviation, in the image's own units.

    This is the ``sigma`` of `estimate_noise`. For real noise, leaving ``sigma`` out of a call does better than
    passing this, because the rest of the model is then used too.

    Parameters
    ----------
    image, channel_axis
        As for `denoise`.

    Returns
    -------
    float or tuple of float
        One number, or one per channel.

    Examples
    --------
    >>> 24 < fd.estimate_sigma(noisy) < 27
    True
    """
    sigma = estimate_noise(image, channel_axis=channel_axis).sigma
    return sigma[0] if find_channel_axis(np.shape(image), channel_axis) is None else sigma
