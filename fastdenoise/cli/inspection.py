"""What the default call would do to a file: its noise model and evidence, and a picture of the effect."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..arrays import mosaic
from ..batch.series import SeriesDenoiser
from ..files import Reading
from ..noise import Kind, NoiseModel, Sigma
from ..noise.spectrum import GRID
from ..pipeline.settings import Settings
from .chart import Line, chart
from .pictures import (
    CELL,
    GAP,
    REMOVED_SPAN,
    busiest,
    display_range,
    middle_frame,
    middle_index,
    opened,
    picture,
)

_CAPTION, _CHART_HEIGHT = 22, 260
_COLOURS = ("crimson", "forestgreen", "royalblue", "darkorange", "purple", "teal")
_BRIGHTNESS_BINS, _FREQUENCY_BINS = 16, 12
_NYQUIST = 0.5


def _binned(positions: np.ndarray, values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean position and the root of the mean value, in each bin that has any."""
    counts, places, sums = (np.histogram(positions, edges, weights=w)[0] for w in (None, positions, values))
    return places[counts > 0] / counts[counts > 0], np.sqrt(sums[counts > 0] / counts[counts > 0])


def _by_brightness(
    result: np.ndarray, removed: np.ndarray, noise: NoiseModel, channel: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The model's sigma and that of what was removed, for one plane."""
    present = np.isfinite(result)
    edges = np.linspace(*display_range(result), _BRIGHTNESS_BINS + 1)
    response, sigma = noise.response(channel), noise.sigma[channel % len(noise.sigma)]
    model = np.full(len(edges), sigma) if response is None else np.sqrt(response.variance(edges))
    return [(edges, model), _binned(result[present], removed[present] ** 2, edges)]


def _by_frequency(
    removed: np.ndarray, noise: NoiseModel, channel: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Likewise, as the sigma of white noise with the same power at each frequency."""
    spectra = noise.spectra_along(np.eye(len(noise.sigma))[[channel % len(noise.sigma)]])
    model = noise.sigma[channel % len(noise.sigma)] ** 2 * (
        np.ones((GRID, GRID)) if spectra is None else spectra[0]
    )
    edges = np.linspace(0, _NYQUIST, _FREQUENCY_BINS + 1)
    return [
        _binned(np.hypot.outer(*map(np.fft.fftfreq, power.shape)), power, edges)
        for power in (model, abs(np.fft.fft2(removed)) ** 2 / removed.size)
    ]


def _charts(result: np.ndarray, removed: np.ndarray, noise: NoiseModel, width: int) -> list[Image.Image]:
    planes = [np.moveaxis(image, -1, 0) for image in (result, removed)]
    if noise.mosaic:
        planes = [mosaic.split(image) for image in planes]
    brightness: list[Line] = []
    frequency: list[Line] = []
    channels = np.unique(np.linspace(0, len(planes[0]) - 1, len(_COLOURS)).round().astype(int))
    for channel, colour in zip(channels, _COLOURS if len(channels) > 1 else ["black"], strict=False):
        for lines, (model, measured) in (
            (brightness, _by_brightness(planes[0][channel], planes[1][channel], noise, channel)),
            (frequency, _by_frequency(planes[1][channel], noise, channel)),
        ):
            lines += [Line(*model, colour), Line(*measured, colour, dots=True)]
    key = "Lines: the model. Dots: what was removed."
    return [
        chart((width // 2, _CHART_HEIGHT), f"Sigma against brightness\n{key}", "brightness", brightness),
        chart((width // 2, _CHART_HEIGHT), f"Sigma against frequency\n{key}", "cycles per pixel", frequency),
    ]


def _sheet(noisy: np.ndarray, result: np.ndarray, removed: np.ndarray, noise: NoiseModel) -> Image.Image:
    shown = removed if removed.shape[-1] == 3 else removed.mean(-1)
    span, limits = REMOVED_SPAN * float(np.sqrt(np.mean(shown**2))) or 1.0, display_range(noisy)
    columns = {
        "input": (noisy, limits),
        "result": (result, limits),
        f"removed, from {-span:.3g} to {span:.3g}": (removed, (-span, span)),
    }
    width, close_up = GAP + len(columns) * (CELL + GAP), busiest(result)
    sheet = Image.new("RGB", (width, _CAPTION + 2 * (CELL + GAP) + _CHART_HEIGHT), "white")
    for number, (title, (image, (low, high))) in enumerate(columns.items()):
        left = GAP + number * (CELL + GAP)
        ImageDraw.Draw(sheet).text((left, 3), title, "black", ImageFont.load_default(15))
        sheet.paste(picture(image, low, high, Image.Resampling.LANCZOS), (left, _CAPTION))
        sheet.paste(
            picture(image[close_up], low, high, Image.Resampling.NEAREST), (left, _CAPTION + CELL + GAP)
        )
    for number, plot in enumerate(_charts(result, removed, noise, width)):
        sheet.paste(plot, (number * width // 2, sheet.height - _CHART_HEIGHT))
    return sheet


def inspection(
    path: Path,
    sigma: Sigma = None,
    noise: NoiseModel | Kind | None = None,
    threads: int | None = None,
    **reading: Any,
) -> tuple[Image.Image, list[str]]:
    """The picture of the file's middle frame, and paragraphs about it."""
    found: list[NoiseModel] = []
    series_denoiser = SeriesDenoiser(sigma, noise)
    series_denoiser.check()
    with Settings(threads=threads).running(), opened(path, Reading(**reading)) as source:
        series = source.series[0]
        # In floats, so that rounding does not count as removed.
        series_denoiser = replace(series_denoiser, dtype=np.result_type(series.dtype, np.float32))
        index, denoised = middle_index(series), series_denoiser.apply(series, found)
        noisy, result = middle_frame(series, index), middle_frame(denoised, index)
        others = len(source.series) - 1
        copied = [f"It would copy {part.name}: {part.reason}." for part in source.parts if part.reason]
    if noisy.dtype.kind == "c":
        noisy, result = noisy.real, result.real
    absent = ~np.isfinite(noisy) | series.reserved.find(noisy)
    noisy, result = (np.where(absent, np.nan, image.astype(float)) for image in (noisy, result))
    removed, model = np.where(absent, 0, noisy - result), found[0]

    channels, height, width = series.shape[-3:]
    shown = f" Of its {np.prod(series.stack)} frames, the one at {index} is shown." * bool(series.stack)
    effect = (
        f"It would remove {np.sqrt(np.mean(removed**2)):.3g} RMS, and change no pixel by more than "
        f"{abs(removed).max():.3g}. If the scene shows in what was removed, state the noise or lower --strength."
    )
    return _sheet(noisy, result, removed, model), [
        f"{path}: {width}x{height}, {channels} channel(s).{shown}"
        + f" {others} more image(s) in it are not." * bool(others),
        *copied,
        f"Noise: {model}",
        *(model.evidence or ["That is as you stated it."]),
        effect if removed.any() else "It would leave this frame as it is.",
    ]
