"""Noise as a camera makes it: photons on a colour mosaic, demosaicing, tone mapping, sharpening and JPEG."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve, gaussian_filter

from tests.scenes import as_jpeg

_COLOUR = np.array([[1.6, -0.45, -0.15], [-0.2, 1.45, -0.25], [0.0, -0.5, 1.5]])
_BALANCE = np.array([1.9, 1.0, 1.5])
_TENT, _CROSS = np.outer([1, 2, 1], [1, 2, 1]) / 4, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
_BEND = np.kron([[0, -1, 0], [-1, 4, -1], [0, -1, 0]], [[1, 0], [0, 0]])[:5, :5] / 4
_LUMA = np.array([0.299, 0.587, 0.114])


class Camera(NamedTuple):
    photons: float = 400  # at white
    lens: float = 0.8  # blur, in pixels
    chroma_blur: float = 1.2
    sharpening: float = 0.3
    quality: int | None = 96
    reduction: float = 0.0  # how far in-camera noise reduction flattens calm areas, which makes noise uneven
    gradients: float = 0.0  # how far demosaicing corrects green by the curvature of red and blue

    def shoot(self, scene, rng):
        """An 8-bit picture of a 0..255 RGB scene."""
        light = gaussian_filter((0.03 + 0.94 * scene / 255) ** 2.2, (self.lens, self.lens, 0))
        raw = (light @ np.linalg.inv(_COLOUR).T / _BALANCE).clip(0) * self.photons
        raw = (rng.poisson(raw) + rng.normal(0, 1, raw.shape)) / self.photons * _BALANCE
        sites = np.indices(scene.shape[:2]) % 2
        red, green, blue = (sites.sum(0) == count for count in range(3))
        base = convolve(raw[..., 1] * green, _CROSS, mode="mirror")
        for c, at in ((0, red), (2, blue)):
            base += self.gradients * at * convolve(raw[..., c], _BEND, mode="mirror")
        first, last = (
            base + convolve((raw[..., c] - base) * at, _TENT, mode="mirror")
            for c, at in ((0, red), (2, blue))
        )
        toned = 255 * (
            1.055 * ((np.dstack([first, base, last]) @ _COLOUR.T).clip(0) + 0.001) ** (1 / 2.4) - 0.055
        )
        luma = (toned @ _LUMA)[..., None]
        chroma = gaussian_filter(toned - luma, (self.chroma_blur, self.chroma_blur, 0))
        detail = luma - gaussian_filter(luma, (1.5, 1.5, 0))
        activity = gaussian_filter(detail**2, (2, 2, 0))
        luma -= self.reduction * detail / (1 + (activity / (1.5 * np.median(activity))) ** 2)
        luma += self.sharpening * (luma - gaussian_filter(luma, (1, 1, 0)))
        picture = (luma + chroma).round().clip(0, 255).astype(np.uint8)
        return picture if self.quality is None else as_jpeg(picture, self.quality, "4:2:2")

    def pair(self, scene, seed=0, shots=24):
        """The mean of many shots, and one more."""
        rng = np.random.default_rng(seed)
        return np.mean([self.shoot(scene, rng) for _ in range(shots)], 0), self.shoot(scene, rng)


def log_speckle(scene, rng, looks=2, width=0.4):
    """The expected picture and one scan, as OCT and ultrasound show them: speckle on a logarithmic scale."""
    fields = gaussian_filter(rng.normal(size=(2 * looks, *scene.shape)), (0, width, width / 2))
    noise = np.log((fields**2).mean(0))
    clean = 70 + 0.5 * scene
    return clean, (clean + 35 * (noise - noise.mean())).round().clip(0, 255).astype(np.uint8)


def magnitude(scene, sigma, rng, width=0.0):
    """The magnitude of a complex signal with noise of this sigma in each part, as an MRI scanner gives it."""
    noise = gaussian_filter(rng.normal(size=(2, *scene.shape)), (0, width, width))
    real, imaginary = noise * sigma / noise.std()
    return np.hypot(scene + real, imaginary)
