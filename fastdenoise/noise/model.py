"""What is known about an image's noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np


def per_channel(name: str, value: object) -> tuple[float, ...]:
    """A finite, non-negative number, or one per channel."""
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or one per channel, not {value!r}")
    if numbers.ndim > 1 or numbers.size == 0:
        raise ValueError(f"{name} must be a number or one per channel, but its shape is {numbers.shape}")
    if not np.isfinite(numbers).all() or (numbers < 0).any():
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return tuple(numbers.astype(float).reshape(-1).tolist())


@dataclass(frozen=True)
class NoiseModel:
    """White Gaussian noise with a standard deviation for all channels or for each."""

    sigma: tuple[float, ...]


Sigma: TypeAlias = float | Sequence[float] | np.ndarray | NoiseModel | None
