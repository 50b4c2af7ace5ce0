"""Signs of JPEG in decoded pixels: a grid of 8x8 blocks whose cosine coefficients lie on a lattice."""

import numpy as np

from ...arrays.gaps import Region
from ...engines.algebra import matmul
from .blocks import transform

_SIDE = 8
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_LOWEST = [1, 2, 8, 9, 16]  # coefficients whose steps are nearly equal in the usual tables
_STEPS = np.arange(3, 41)  # finer ones drown in the rounding of the pixels, and hide no noise
_RESOLUTION, _LARGEST = 4, 160
_MAGNITUDES = np.arange(_RESOLUTION * _LARGEST) / _RESOLUTION
_NONZERO = _STEPS[:, None] / 2 < _MAGNITUDES
_FIT = np.cos(2 * np.pi * _MAGNITUDES / _STEPS[:, None]) * _NONZERO  # 1 on the lattice, and 0 on average
_CLEAR_FIT = 0.35
_EXTRA_COUNT = 40  # keeps a few coefficients that fit by chance from counting
_MOST_LEVELS = 300


def _grid_start(plane: np.ndarray) -> int:
    """The row at which blocks start. Small jumps are compared, as the scene's own edges would drown them."""
    jumps = np.minimum(abs(np.diff(plane[:, ::3], 2, axis=0)), 4).mean(1)
    phases = jumps[: len(jumps) // _SIDE * _SIDE].reshape(-1, _SIDE).mean(0)
    return (int(np.argmax(phases + np.roll(phases, 1))) + 1) % _SIDE


def quantisation_step(region: Region, pixel_step: float) -> float:
    """The step of the lowest frequencies in an 8-bit picture, in its own units; 0 if it shows no compression."""
    values = region.values
    if len(values) not in (1, 3) or min(values.shape[1:]) < 4 * _SIDE or pixel_step == 0:
        return 0.0
    lowest, highest = float(values.min()), float(values.max())
    if not highest - lowest < _MOST_LEVELS * pixel_step:
        return 0.0
    levels = (values - values.dtype.type(lowest)) / np.result_type(values, np.float32).type(pixel_step)
    luma = np.einsum("c,cyx->yx", _LUMA, levels) if len(values) == 3 else levels[0]
    luma = luma[_grid_start(luma) :, _grid_start(luma.T) :]
    rows, columns = (side // _SIDE for side in luma.shape)
    blocks = luma[: rows * _SIDE, : columns * _SIDE].reshape(rows, _SIDE, columns, _SIDE).swapaxes(1, 2)
    coefficients = matmul(blocks.reshape(-1, _SIDE**2), transform(_SIDE)[:, _LOWEST])
    bins = np.rint(abs(coefficients.T) * _RESOLUTION).astype(int)
    counts = np.array([np.bincount(row, minlength=len(_MAGNITUDES))[: len(_MAGNITUDES)] for row in bins])
    fits = np.einsum("fm,sm->fs", counts, _FIT) / (np.einsum("fm,sm->fs", counts, _NONZERO) + _EXTRA_COUNT)
    if np.median(fits.max(1)) < _CLEAR_FIT:
        return 0.0
    return float(np.median(_STEPS[fits.argmax(1)])) * pixel_step
