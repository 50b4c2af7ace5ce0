"""Samples of patches to learn from."""

import numpy as np

from ..arrays.sampling import scatter


def sample_patches(planes: np.ndarray, side: int, count: int, seed: int = 0) -> np.ndarray:
    """Up to ``count`` patches, spread evenly over the planes, as ``(patches, channels, side * side)``."""
    growth = [(0, 0), *((0, max(0, side - length)) for length in planes.shape[1:])]
    if any(after for _, after in growth):
        planes = np.pad(planes, growth, "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(planes, (side, side), (1, 2)).transpose(1, 2, 0, 3, 4)
    total = windows.shape[0] * windows.shape[1]
    picks = (scatter(total, count) + np.random.default_rng(seed).integers(total)) % total
    return windows[np.divmod(picks, windows.shape[1])].reshape(len(picks), len(planes), -1)


def mean_free(patches: np.ndarray) -> np.ndarray:
    """Each channel of each patch as a row of its own, less its mean."""
    rows = patches.reshape(-1, patches.shape[-1])
    return rows - np.einsum("ij->i", rows)[:, None] / rows.shape[1]
