"""Estimate noise from the flattest blocks of an image."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..arrays.gaps import Region
from ..arrays.layout import ChannelAxis, as_image, find_channel_axis, to_frames
from ..arrays.sampling import stack_sample
from .model import NoiseModel

_BLOCK = 8
_FREQUENCY = np.add.outer(np.arange(_BLOCK), np.arange(_BLOCK)).ravel()


def _blocks(plane: np.ndarray) -> np.ndarray:
    rows, columns = (side // _BLOCK for side in plane.shape)
    tiles = plane[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    return tiles.swapaxes(1, 2).reshape(-1, _BLOCK, _BLOCK)


def fit(regions: list[Region]) -> NoiseModel:
    sigma = []
    for channel in range(len(regions[0].values)):
        blocks = np.concatenate(
            [
                _blocks(r.values[channel])[... if r.gaps is None else ~_blocks(r.gaps[channel]).any((1, 2))]
                for r in regions
            ]
        )
        power = scipy.fft.dctn(blocks.astype(float), axes=(1, 2), norm="ortho").reshape(-1, _BLOCK**2) ** 2
        # Choosing by low frequencies and measuring at high ones keeps the choice from biasing the measure.
        flattest = np.argsort(power[:, (_FREQUENCY > 0) & (_FREQUENCY < _BLOCK)].sum(1))[
            : 8 + len(power) // 10
        ]
        sigma.append(float(np.sqrt(power[flattest][:, _FREQUENCY >= _BLOCK].mean())) if len(power) else 0.0)
    return NoiseModel(tuple(sigma))


def estimate_sigma(image: ArrayLike, *, channel_axis: ChannelAxis = "auto") -> float | tuple[float, ...]:
    """Estimate the standard deviation of the noise: one number, or one per channel."""
    array = as_image(image)
    axis = find_channel_axis(array.shape, channel_axis)
    sigma = fit([Region.of(frame) for frame in stack_sample(to_frames(array, axis))]).sigma
    return sigma[0] if axis is None else sigma
