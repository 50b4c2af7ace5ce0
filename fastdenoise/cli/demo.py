"""A first run that needs no input."""

import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from ..metrics import psnr
from ..presets import denoise

_SIGMA = 25


def write_demo(output: Path) -> str:
    """Denoise a sample photograph, write it beside the noisy one, and describe the result."""
    clean = skimage.data.astronaut()
    noisy = (clean + np.random.default_rng(0).normal(0, _SIGMA, clean.shape)).astype(np.float32)
    denoise(noisy, _SIGMA)  # so that the time below leaves out compilation
    started = time.perf_counter()
    result = denoise(noisy, _SIGMA, dtype=np.uint8)
    seconds = time.perf_counter() - started
    Image.fromarray(np.hstack([noisy.round().clip(0, 255).astype(np.uint8), result])).save(output)
    return (
        f"{clean.shape[1]}x{clean.shape[0]} colour photograph, sigma {_SIGMA}: "
        f"{psnr(clean, noisy):.2f} dB -> {psnr(clean, result):.2f} dB in {seconds * 1e3:.0f} ms\n"
        f"Before and after: {output}"
    )
