"""Axes that a file names, in any order."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .layout import ChannelAxis, find_channel_axis

_LETTERS = {
    "Y": ("y", "lat", "latitude"),
    "X": ("x", "lon", "longitude"),
    "C": ("c", "channel", "band", "wavelength"),
    "Z": ("z",),
    "T": ("t", "time"),
}


def _letter(name: str) -> str:
    return next((letter for letter, names in _LETTERS.items() if name.lower() in names), "N")


class Axes(NamedTuple):
    """How an array is viewed as ``(*stack, channels, rows, columns)``."""

    shape: tuple[int, ...]
    stack: tuple[int, ...]  # the numbers of the array's axes, as in the next fields
    channels: tuple[int, ...]  # several are joined
    plane: tuple[int, ...]

    @classmethod
    def of(
        cls, shape: tuple[int, ...], names: Sequence[str] | None, channel_axis: ChannelAxis = "auto"
    ) -> "Axes":
        """``channel_axis`` overrides the names. Where they say nothing, the array is taken as a bare one is."""
        letters = [_letter(name) for name in names or "N" * len(shape)]
        channels = [axis for axis, letter in enumerate(letters) if letter == "C"]
        if channel_axis != "auto" or set(letters) == {"N"}:
            channels = [] if (axis := find_channel_axis(shape, channel_axis)) is None else [axis]
        others = [axis for axis in range(len(shape)) if axis not in channels]
        if len(others) < 2:  # spectra along a line are an image of their own
            others, channels = [*range(len(shape))], []
        # The plane is the named one. Failing that it is the last two axes, and time and depth only as a last resort.
        ranked = sorted(others, key=lambda axis: (letters[axis] in "YX", letters[axis] == "N", axis))
        plane = sorted(ranked[-2:])
        return cls(shape, tuple(axis for axis in others if axis not in plane), tuple(channels), tuple(plane))

    @property
    def order(self) -> tuple[int, ...]:
        return (*self.stack, *self.channels, *self.plane)

    @property
    def frames_shape(self) -> tuple[int, ...]:
        stack, channels, plane = ([self.shape[axis] for axis in axes] for axes in self[1:])
        return (*stack, math.prod(channels), *plane)

    def to_frames(self, array: Any) -> Any:
        return array.transpose(self.order).reshape(self.frames_shape)

    def from_frames(self, frames: Any) -> Any:
        ordered = frames.reshape([self.shape[axis] for axis in self.order])
        return ordered.transpose(np.argsort(self.order).tolist())
