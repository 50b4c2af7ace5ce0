"""A contact sheet: one column per method, with the whole picture, a close-up, and what was removed."""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy
from PIL import Image, ImageDraw, ImageFont

from .. import files
from ..arrays.layout import ChannelAxis
from ..bound import denoising_bound
from ..files.source import MAX_PIXELS
from ..methods import METHODS
from ..metrics import psnr, ssim
from ..noise import NoiseModel, estimate_noise
from ..presets import QUALITIES, denoise

_DEFAULTS = ("balanced", "high", "nlm", "ksvd", "total_variation")
_denoise: Callable[..., np.ndarray] = denoise
_RUNNERS = METHODS | {name: functools.partial(_denoise, quality=name) for name in QUALITIES}
_CELL, _CLOSE_UP, _GAP, _CAPTION, _COLUMNS = 320, 80, 6, 44, 6
_MOST_SIDE = 1024  # a larger picture is compared on its middle
_REMOVED_SPAN = 3  # sigmas, from mid-grey to white


def _middle_frame(path: Path, max_pixels: int, channel_axis: ChannelAxis) -> tuple[np.ndarray, float]:
    """Its channels last and without alpha, and the peak that its bit depth implies (0 for floats)."""
    try:
        with files.open_source(path, max_pixels, channel_axis) as source:
            series = source.series[0]
            top, left = (max(0, (side - _MOST_SIDE) // 2) for side in series.shape[-2:])
            frame = series[tuple(count // 2 for count in series.stack)][
                :, top : top + _MOST_SIDE, left : left + _MOST_SIDE
            ]
            frame = np.delete(np.asarray(frame), series.alpha, axis=0)
    except Exception as error:  # decoders raise all kinds on damaged files
        raise files.FileError(f"{path}: {error}") from error
    return np.moveaxis(frame, 0, -1), 0 if frame.dtype.kind == "f" else 2 ** (
        series.bits or 8 * frame.itemsize
    ) - 1


def _picture(values: np.ndarray, low: float, high: float, resample: Image.Resampling) -> Image.Image:
    shown = values if values.shape[-1] == 3 else values.mean(-1, keepdims=True).repeat(3, -1)
    pixels = np.nan_to_num((shown - low) * (255 / (high - low or 1))).clip(0, 255).round().astype(np.uint8)
    scale = _CELL / max(pixels.shape[:2])
    return Image.fromarray(pixels).resize(
        [max(1, round(side * scale)) for side in pixels.shape[1::-1]], resample
    )


def _busiest(image: np.ndarray) -> tuple[slice, ...]:
    grey = scipy.ndimage.gaussian_filter(np.nan_to_num(image.mean(-1), posinf=0, neginf=0), 1.5)
    detail = scipy.ndimage.uniform_filter(abs(scipy.ndimage.laplace(grey)), _CLOSE_UP, mode="constant")
    starts = (
        np.clip(at - _CLOSE_UP // 2, 0, max(side - _CLOSE_UP, 0))
        for at, side in zip(np.unravel_index(detail.argmax(), grey.shape), grey.shape, strict=True)
    )
    return tuple(slice(start, start + _CLOSE_UP) for start in starts)


def contact_sheet(
    path: Path,
    methods: Sequence[str] = _DEFAULTS,
    sigma: float | list[float] | None = None,
    reference: Path | None = None,
    bound: bool = False,
    threads: int | None = None,
    channel_axis: ChannelAxis = "auto",
    max_pixels: int = MAX_PIXELS,
) -> tuple[Image.Image, list[str]]:
    """The sheet, and its captions as lines of text."""
    noisy, peak = _middle_frame(path, max_pixels, channel_axis)
    clean, clean_peak = (None, 0) if reference is None else _middle_frame(reference, max_pixels, channel_axis)
    if peak and clean_peak and peak != clean_peak:
        raise ValueError(f"the reference's values run to {clean_peak}, but the image's to {peak}")
    if bound and clean is None:
        raise ValueError("--bound needs --reference")
    if clean is not None and clean.shape != noisy.shape:
        raise ValueError(f"the reference has shape {clean.shape}, but the image has {noisy.shape}")
    noise = estimate_noise(noisy, channel_axis=-1) if sigma is None else NoiseModel.white(sigma)
    finite = noisy[np.isfinite(noisy)]
    low, high = (0, 255) if peak == 255 else np.percentile(finite if finite.size else [0], [0.5, 99.5])
    peak = peak or (1 if high <= 1.5 else 255 if high <= 384 else float(finite.max()))

    def scores(image: np.ndarray) -> str:
        if clean is None:
            return ""
        similarity = ssim(clean, image, data_range=peak, channel_axis=-1)
        return f"{psnr(clean, image, data_range=peak):.2f} dB, SSIM {similarity:.3f}"

    columns = [("input", scores(noisy), noisy.astype(float))]
    for name in methods:
        function = _RUNNERS[name]
        call = functools.partial(function, noise=noise, threads=threads, channel_axis=-1, dtype=float)
        call(noisy[:200, :200])  # so that the time leaves out compilation
        started = time.perf_counter()
        result = call(noisy)
        columns.append((f"{name}, {(time.perf_counter() - started) * 1e3:.0f} ms", scores(result), result))
    if clean is not None:
        error = denoising_bound(clean, noise.sigma, channel_axis=-1, threads=threads) if bound else 0
        columns.append(
            (
                "reference",
                f"bound {10 * np.log10(peak**2 / error):.2f} dB" if error else "",
                clean.astype(float),
            )
        )

    close_up, span = _busiest(columns[1][2]), _REMOVED_SPAN * max(noise.sigma)
    height = _CAPTION + 3 * (_CELL + _GAP)
    sheet = Image.new(
        "RGB",
        (min(len(columns), _COLUMNS) * (_CELL + _GAP) + _GAP, -(-len(columns) // _COLUMNS) * height),
        "white",
    )
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for number, (title, score, image) in enumerate(columns):
        left, top = _GAP + number % _COLUMNS * (_CELL + _GAP), number // _COLUMNS * height
        draw.multiline_text((left, top + 3), f"{title}\n{score}", "black", font)
        with np.errstate(invalid="ignore"):
            cells = {
                "": _picture(image, low, high, Image.Resampling.LANCZOS),
                "close-up": _picture(image[close_up], low, high, Image.Resampling.NEAREST),
                "removed": _picture((noisy - image)[close_up], -span, span, Image.Resampling.NEAREST),
            }
        for row, (label, cell) in enumerate(cells.items()):
            sheet.paste(cell, corner := (left, top + _CAPTION + row * (_CELL + _GAP)))
            draw.text(
                (corner[0] + 4, corner[1] + 2), label, "white", font, stroke_width=2, stroke_fill="black"
            )
    return sheet, [f"noise: {noise}", *(f"{title:34}{score}".rstrip() for title, score, _ in columns)]
