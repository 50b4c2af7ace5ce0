"""The two steps of every method: plan once from a sample, then apply the plan to any block.

Methods see *planes*: float32 ``(channels, rows, columns)``, finite, centred, in units of the noise's
standard deviation, with the channels decorrelated and the one that has the most detail first.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

_T = TypeVar("_T")
_FAINT_LEVEL = 2.0
Fitted: TypeAlias = dict[str, Any]
"""A method's fitted values, as literals that ``scripts/tune.py`` rewrites. Numeric keys are `ImageStats.level`."""
TYPICAL_CONTRAST = 50.0
"""The standard deviation of a 0..255 photograph."""


@dataclass
class ImageStats:
    """What a method may know of a frame while it plans."""

    level: float
    """Noise relative to contrast, as the sigma that it would be on a typical 0..255 photograph."""
    channels: int
    detailed_channels: int
    """How many of the leading planes have at least a tenth of the first one's detail."""
    spectra: np.ndarray | None
    """Each plane's noise spectrum, or None for white noise. What a method sees is white or nearly so."""
    read_sample: Callable[[], np.ndarray]
    coarse: bool = False
    """Whether this is a reduced copy, of which only the lowest frequencies are used."""
    smooth_colour: bool = False
    """Whether the planes after the first are told so much noise that little of their detail will stay."""
    long_tails: bool = False
    """Whether the noise is far from Gaussian, which leaves blotches whatever its spectrum."""

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """Planes to learn from: the frame or blocks of it, with outliers clipped."""
        return self.read_sample()

    @property
    def levels(self) -> np.ndarray:
        """`level` for each plane. Decorrelation gathers the contrast in the detailed ones."""
        levels = np.full(self.channels, _FAINT_LEVEL * self.level)
        levels[: self.detailed_channels] = self.level * (self.detailed_channels / self.channels) ** 0.5
        return levels

    def blend_each(self, table: dict[float, float]) -> np.ndarray:
        """`blend` for each plane."""
        return np.interp(self.levels, list(table), list(table.values()))

    def pick(self, table: dict[float, _T]) -> _T:
        """The first entry whose key is at least the level, or the last."""
        return next((value for limit, value in table.items() if self.level <= limit), [*table.values()][-1])

    def blend(self, table: dict[float, float]) -> float:
        """The value at this level, interpolated between the table's levels."""
        return float(np.interp(self.level, list(table), list(table.values())))


class Plan(NamedTuple):
    apply: Callable[..., np.ndarray]
    """Planes to denoised planes. It leaves its argument as it is."""
    halo: int
    """How many pixels around a block affect its result."""
    alignment: int = 1
    """A block gives the whole frame's result if it starts on a multiple of this."""

    @classmethod
    def covering(cls, apply: Callable[..., np.ndarray], parts: Sequence["Plan"]) -> "Plan":
        """For an ``apply`` that runs these plans on the same block."""
        return cls(apply, max(part.halo for part in parts), math.lcm(*(part.alignment for part in parts)))


Planner: TypeAlias = Callable[[ImageStats], Plan]
