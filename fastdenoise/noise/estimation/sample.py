"""The part of a frame that the estimator looks at: all of a small one, and tiles spread over a large one."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays.gaps import Region, missing
from ...arrays.sampling import spread_indices

MOST_PIXELS = 512**2
_TILE = 32


class Sample(NamedTuple):
    """The same rows and columns of one or more frames."""

    regions: list[Region]
    rows: np.ndarray
    columns: np.ndarray
    shape: tuple[int, int]  # of a whole frame
    missing: float  # the share of the pixels that are NaN, infinite or masked

    @classmethod
    def of(cls, frames: list[np.ndarray], shape: tuple[int, int]) -> "Sample":
        """From the `tiles` of frames of this shape."""
        absent = np.mean([0 if (gaps := missing(frame)) is None else gaps.mean() for frame in frames])
        return cls(
            [*map(Region.of, frames)], *spread_indices(shape, MOST_PIXELS, _TILE), shape, float(absent)
        )

    @property
    def channels(self) -> int:
        return len(self.regions[0].values)

    def _select(self, index: Any) -> "Sample":
        regions = [Region(r.values[index], None if r.gaps is None else r.gaps[index]) for r in self.regions]
        return self._replace(regions=regions)

    def only(self, channels: list[int]) -> "Sample":
        return self._select(channels)

    def crop(self, rows: slice, columns: slice) -> "Sample":
        return self._select(np.s_[:, rows, columns])._replace(
            rows=self.rows[rows], columns=self.columns[columns]
        )

    def corners(self, side: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of a grid of about ``count`` squares over all regions. None spans two tiles."""
        starts = [
            np.flatnonzero(at[side - 1 :] - at[: len(at) - side + 1] < side)
            for at in (self.rows, self.columns)
        ]
        area = len(starts[0]) * len(starts[1]) * len(self.regions)
        # An odd step meets every phase of the grids of JPEG and of colour sensors.
        step = max(int(math.sqrt(area / count)) | 1, 3)
        return starts[0][::step], starts[1][::step]


def tiles(frame: Any) -> Any:
    """The sampled pixels of a ``(channels, rows, columns)`` array, which may be lazy."""
    rows, columns = spread_indices(frame.shape[-2:], MOST_PIXELS, _TILE)
    return frame if (len(rows), len(columns)) == frame.shape[-2:] else frame[:, rows][:, :, columns]
