"""Wavelet transforms of one plane that hand each detail band to a function, and rebuild the plane."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import fastdenoise_kernels as kernels

from .canvas import Canvas

BandFilter: TypeAlias = Callable[[int, np.ndarray, int], np.ndarray]
"""From a band's number, its coefficients with unit noise, and how far apart independent ones lie."""


def reach(wavelet: Any, levels: int) -> int:
    return int((wavelet.dec_len - 1) * (2**levels - 1))


def decimated(plane: np.ndarray, wavelet: Any, levels: int, band_filter: BandFilter) -> np.ndarray:
    import pywt

    if levels == 0:
        return plane
    smooth, details = pywt.dwt2(plane, wavelet)
    filtered = tuple(band_filter(3 * levels + i, band, 1) for i, band in enumerate(details))
    return pywt.idwt2((decimated(smooth, wavelet, levels - 1, band_filter), filtered), wavelet)[
        : len(plane), : plane.shape[1]
    ]


def undecimated(plane: np.ndarray, wavelet: Any, levels: int, band_filter: BandFilter) -> np.ndarray:
    """The mean of `decimated` over all shifts."""
    canvas = Canvas.around(plane, reach(wavelet, levels))
    taps = np.array([wavelet.rec_lo, wavelet.rec_hi], np.float32)

    def correlate_1d(
        values: np.ndarray, weights: np.ndarray, spacing: int, out: np.ndarray, add: bool = False
    ) -> None:
        kernels.local_filters.convolution.correlate_1d(
            math.ceil(len(values) / kernels.local_filters.convolution.VALUES_PER_TILE),
            values,
            weights,
            spacing,
            out,
            add,
        )

    half, band, rebuilt_half = canvas.zeros(3)

    def level(smooth: np.ndarray, left: int) -> np.ndarray:
        """The coarser levels go first, so that all can share three buffers."""
        if left == 0:
            return smooth
        spacing, shift, (coarser, rebuilt) = (
            2 ** (levels - left),
            reach(wavelet, levels - left + 1),
            canvas.zeros(2),
        )
        correlate_1d(smooth, taps[0], spacing, half)
        correlate_1d(half, taps[0], spacing * canvas.stride, coarser)
        coarser = level(coarser, left - 1)
        # Each coefficient lies at the start of its support, so the image's own begin above and left of it.
        rows, columns = (slice(canvas.margin - shift, canvas.margin + side) for side in plane.shape)
        used = band.reshape(-1, canvas.stride)[rows, columns]
        for across in (0, 1):
            correlate_1d(smooth, taps[across], spacing, half)
            for down in (0, 1):
                if across or down:
                    correlate_1d(half, taps[down], spacing * canvas.stride, band)
                    used[...] = band_filter(3 * left + 2 * across + down - 1, used, 2 * spacing)
                correlate_1d(
                    band if across or down else coarser,
                    taps[down] / 2,
                    -spacing * canvas.stride,
                    rebuilt_half,
                    down > 0,
                )
            correlate_1d(rebuilt_half, taps[across] / 2, -spacing, rebuilt, across > 0)
        return rebuilt

    return canvas.crop(level(canvas.pad(plane[None])[0], levels)[None])[0]
