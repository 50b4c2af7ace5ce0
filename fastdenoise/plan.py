"""The two steps of every method: decide once from a sample, then apply anywhere.

Methods see *planes*: float32 ``(channels, rows, columns)``, finite, centred, in units of the noise's
standard deviation, with the channels decorrelated and the one that has the most detail first.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from .engines.convolution import correlate
from .noise import spectrum

_T = TypeVar("_T")
TYPICAL_CONTRAST = 50.0
"""The standard deviation of a 0..255 photograph."""


@dataclass
class Scene:
    """What a method may know of a frame while it plans."""

    level: float
    """Noise relative to contrast, as the sigma that it would be on a typical 0..255 photograph."""
    channels: int
    detailed_channels: int
    """How many of the leading planes have detail that rivals the first one's."""
    spectra: np.ndarray | None
    """Each plane's noise spectrum, or None for white noise. What a method sees is white or nearly so."""
    read_sample: Callable[[], np.ndarray]

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """Planes to learn from: the frame or blocks of it, with outliers clipped."""
        return self.read_sample()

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
    """How many pixels around a region affect its result."""
    alignment: int = 1
    """A region gives the whole frame's result if it starts on a multiple of this."""


Planner: TypeAlias = Callable[[Scene], Plan]


def plan_for(planner: Planner, scene: Scene) -> Plan:
    """A plan for any noise. If it is correlated, the method sees planes that were filtered to make it white.

    Patches that are alike stay alike under a filter, and matching no longer follows the noise's own blobs.
    """
    if scene.spectra is None:
        return planner(scene)
    forward, backward, remaining, gain = spectrum.Whitening.of(scene.spectra)
    inner = planner(replace(scene, level=scene.level / gain, spectra=remaining, read_sample=lambda: correlate(scene.sample, forward)))

    def apply(planes: np.ndarray, *guides: np.ndarray) -> np.ndarray:
        removed = correlate(planes, forward)
        removed -= inner.apply(removed, *(correlate(guide, forward) for guide in guides))
        # Only what was removed goes back through the filter, so its small error spares the signal.
        removed = correlate(removed, backward)
        return np.subtract(planes, removed, out=removed)

    return Plan(apply, inner.halo + 2 * spectrum.RADIUS, inner.alignment)
