"""The benchmark's images, noise and score."""

import functools
import os
from pathlib import Path

import numpy as np
from skimage.io import imread

ROOT = Path(os.environ.get("FASTDENOISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
"""A folder that holds Set12, McMaster and real."""
_CLASSIC_EIGHT = (1, 2, 3, 8, 9, 10, 11, 12)


def read(path: str | Path) -> np.ndarray:
    return imread(path).astype(np.float32)


@functools.cache
def images(name: str) -> list[np.ndarray]:
    """A set by name, or the images of any folder, in sorted order."""
    if name == "classic8":
        return [images("Set12")[number - 1] for number in _CLASSIC_EIGHT]
    folder = Path(name) if Path(name).is_dir() else ROOT / name
    paths = [p for p in sorted(folder.iterdir()) if p.suffix.lower() in (".png", ".tif", ".tiff", ".jpg")]
    return [read(path) for path in paths]


def add_noise(clean: np.ndarray, sigma: float, seed: int = 0) -> np.ndarray:
    return (clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)).astype(np.float32)


def pairs(name: str, sigma: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Clean and noisy images. A set of real pairs has its own noise."""
    if name.startswith("real/"):
        paths = map(str, sorted((ROOT / name).glob("*_real.*")))
        return [(read(path.replace("_real.", "_mean.")), read(path)) for path in paths]
    return [(clean, add_noise(clean, sigma, seed)) for seed, clean in enumerate(images(name))]


def psnr(clean: np.ndarray, estimate: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((estimate.clip(0, 255) - clean) ** 2, dtype=float)))


def scene(side: int) -> np.ndarray:
    """A grey square of any size, cut from a mosaic of Set12's large images."""
    large, count = images("Set12")[7:], -(-side // 512)
    return np.block([[large[(2 + y * count + x) % 5] for x in range(count)] for y in range(count)])[
        :side, :side
    ]
