"""Denoising with no sigma given, beside being told the noise: ``python -m bench.noise``."""

import numpy as np
from scipy.ndimage import convolve, gaussian_filter

import fastdenoise as fd
from fastdenoise.presets import QUALITIES

from . import data
from .scaling import median_seconds


def score(pairs, **options):
    return np.mean([data.psnr(clean, fd.denoise(noisy, **options)) for clean, noisy in pairs])


def photons(peak):
    gain, rng = 255 / peak, np.random.default_rng(0)
    pairs = [(x, gain * (rng.poisson(x / gain) + rng.normal(0, 0.2, x.shape))) for x in data.images("Set12")]
    return pairs, fd.NoiseModel.poisson_gaussian(gain, 0.2 * gain)


def blurred(width, sigma):
    kernel = gaussian_filter(np.pad([[1.0]], 7), width)
    kernel *= sigma / np.linalg.norm(kernel)
    rng = np.random.default_rng(0)
    pairs = [(x, x + convolve(rng.normal(size=x.shape), kernel)) for x in data.images("Set12")]
    return pairs, fd.NoiseModel.correlated(kernel=kernel)


def rows():
    yield "| Real noise | Noisy | " + " | ".join(QUALITIES) + " | Time against sigma given |"
    yield "|---" * (len(QUALITIES) + 3) + "|"
    for name in ("real/camera", "real/confocal"):
        pairs = data.pairs(name, 0)
        scores = " | ".join(f"{score(pairs, quality=quality):.2f}" for quality in QUALITIES)
        ratio = np.median(
            [
                median_seconds(fd.denoise, y, rounds=3) / median_seconds(fd.denoise, y, 5, rounds=3)
                for _, y in pairs[:5]
            ]
        )
        yield f"| {name} | {np.mean([data.psnr(*pair) for pair in pairs]):.2f} | {scores} | {ratio:.2f} |"

    yield "\n| Set12 with | Told the model | Estimated | Worst change in mean brightness |\n|---|---|---|---|"
    cases = {
        f"white noise, sigma {s}": (data.pairs("Set12", s), fd.NoiseModel.white(s)) for s in (15, 25, 50)
    }
    cases |= {f"a peak of {peak} photons": photons(peak) for peak in (5, 30, 200)}
    cases |= {f"noise blurred by {width} pixels, sigma 15": blurred(width, 15) for width in (0.7, 1.0, 1.5)}
    for name, (pairs, model) in cases.items():
        drift = max(abs(fd.denoise(noisy).mean() / clean.mean() - 1) for clean, noisy in pairs)
        yield f"| {name} | {score(pairs, noise=model):.2f} | {score(pairs):.2f} | {drift:.1%} |"

    yield "\n| Clean images | Mean distance of the result from the input | Least |\n|---|---|---|"
    for name in ("Set12", "McMaster"):
        distances = [min(fd.psnr(clean, fd.denoise(clean)), 60) for clean in data.images(name)]
        yield f"| {name} | {np.mean(distances):.1f} dB | {min(distances):.1f} dB |"


if __name__ == "__main__":
    for row in rows():
        print(row, flush=True)
