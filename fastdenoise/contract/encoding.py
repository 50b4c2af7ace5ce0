"""The way from a user's frame to the planes that methods see, and back."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays.gaps import Region, bridge
from ..plan import Scene
from .channel import FLUX_WINDOW, Channel, convert, keeping_light, lost_light

_HEADROOM = 1000.0  # in sigmas: pixels further outside the bulk would swamp float32 sums
_LEARNING_HEADROOM = 4.0
_PIXELS_PER_BLOCK = 1 << 17  # conversions run on blocks that stay in the cache


def _row_blocks(plane: np.ndarray) -> list[slice]:
    rows = math.ceil(_PIXELS_PER_BLOCK / plane.shape[1])
    return [slice(top, top + rows) for top in range(0, len(plane), rows)]


def _mix(planes: np.ndarray, matrix: np.ndarray) -> None:
    if (matrix != np.eye(len(matrix))).any():
        for rows in _row_blocks(planes[0]):
            planes[:, rows] = np.einsum("ij,jyx->iyx", matrix.astype(np.float32), planes[:, rows])


@dataclass(frozen=True)
class Encoding:
    channels: tuple[Channel, ...]  # those with noise to remove; the others pass through
    rotation: np.ndarray  # orthogonal, so that independent noise stays so
    scales: np.ndarray  # the noise's standard deviation in each rotated plane
    spectra: np.ndarray | None = None  # as in `Scene`, like the next two
    level: float = 1.0
    detailed: int = 1
    grain: float = 0.0  # the share of what was removed that is put back
    apart: bool = False  # whether the channels are unrelated, as stains may be, and do best one by one
    smooth_colour: bool = False  # as in `Scene`

    @property
    def halo(self) -> int:
        return FLUX_WINDOW // 2 if any(channel.sparse for channel in self.channels) else 0

    def scene(self, sample: Region) -> Scene:
        return Scene(
            self.level,
            len(self.channels),
            self.detailed,
            self.spectra,
            lambda: self.encode(sample, _LEARNING_HEADROOM)[0],
            smooth_colour=self.smooth_colour,
        )

    def encode(self, region: Region, headroom: float = _HEADROOM) -> tuple[np.ndarray, np.ndarray | None]:
        """The planes, and where the result must be the input again: at gaps and at extreme outliers."""
        planes = np.empty((len(self.channels), *region.values.shape[1:]), np.float32)
        keep = None if region.gaps is None else region.gaps.copy()
        for channel, plane in zip(self.channels, planes, strict=True):
            low, high = channel.limits(headroom)
            for rows in _row_blocks(plane):
                encoded = channel.encode(region.values[channel.index, rows])
                if not low <= encoded.min() <= encoded.max() <= high:
                    keep = np.zeros(region.values.shape, bool) if keep is None else keep
                    keep[channel.index, rows] |= (encoded < low) | (encoded > high)
                    encoded.clip(low, high, out=encoded)
                plane[rows] = encoded
            if region.gaps is not None:
                bridge(plane, region.gaps[channel.index])
        _mix(planes, self.rotation / self.scales[:, None])
        return planes, keep

    def decode(
        self, planes: np.ndarray, source: np.ndarray, keep: np.ndarray | None, out: np.ndarray
    ) -> None:
        """Write denoised planes into ``out``, and ``source`` where they do not apply. Spoils ``planes``."""
        _mix(planes, self.rotation.T * self.scales)
        untouched = set(range(len(source)))
        for channel, plane in zip(self.channels, planes, strict=True):
            for rows in [slice(None)] if channel.sparse else _row_blocks(plane):
                at = (channel.index, rows)
                values, kept = (
                    channel.decode(plane[rows], source.dtype, out.dtype),
                    False if keep is None else keep[at],
                )
                if channel.sparse or self.grain:
                    self._put_back(
                        values,
                        np.subtract(source[at], values, np.zeros_like(values), where=np.logical_not(kept)),
                        channel,
                    )
                out[at] = convert(
                    keeping_light(values, source[at], out.dtype) if channel.sparse else values, out.dtype
                )
                if np.any(kept):
                    np.copyto(out[at], convert(source[at], out.dtype), "unsafe", where=kept)
            for copy in channel.copies:
                out[copy] = out[channel.index]
            untouched -= {channel.index, *channel.copies}
        for index in untouched:
            out[index] = convert(source[index], out.dtype)

    def _put_back(self, values: np.ndarray, removed: np.ndarray, channel: Channel) -> None:
        if channel.sparse:
            values += (1 - self.grain) * lost_light(removed)
        values += self.grain * removed
