"""What all formats have in common."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

MAX_PIXELS = 400_000_000
"""The default limit on one frame, its channels counted separately."""


_ANCILLARY = re.compile(
    r"(^|[^a-z])(dq|qual|bpm|mask|flag|label|seg|table|err|unc|rms|sigma|i?var|wh?t|wgt|weight|con$|ctx|area|wave|psf"
    r"|lat$|lon$|latitude|longitude)"
)


def is_ancillary(name: str) -> bool:
    """Whether an array's name marks it as a mask, an error or coordinates, and so as no image to denoise."""
    return bool(_ANCILLARY.search(name.lower()))


def can_hold(dtype: np.dtype, value: float) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array_equal(np.array(value).astype(dtype), value, equal_nan=True)


class FileError(Exception):
    """A file cannot be read or written as asked; the message says why."""


@dataclass(frozen=True)
class Series:
    """Frames of one shape and type, read one at a time."""

    shape: tuple[int, ...]  # (*stack, channels, rows, columns)
    dtype: np.dtype
    read: Callable[[tuple[int, ...]], Any]
    alpha: tuple[int, ...] = ()  # channels that are no measurements
    bits: int | None = None  # where integers have fewer than their type
    inks: bool = False  # whether the channels are CMYK, or grey with 0 for white
    no_data: float | None = None  # the value that marks a pixel as missing
    mosaic: bool = False  # whether the file says that it is a Bayer mosaic
    retyped: bool = False  # whether the user chose ``dtype``, rather than the file
    lazy: bool = False  # whether ``read`` gives Dask arrays

    def __getitem__(self, index: tuple[int, ...]) -> Any:
        return self.read(index)

    @property
    def stack(self) -> tuple[int, ...]:
        return self.shape[:-3]

    def still(self, format_name: str, types: Sequence[str], channels: Sequence[int]) -> tuple[int, ...]:
        """The index of the only frame, once it is clear that a simple format can hold it."""
        if math.prod(self.stack) > 1:
            problem = f"{math.prod(self.stack)} frames"
        elif self.dtype.name not in types:
            problem = f"{self.dtype.name} pixels"
        elif self.inks:
            problem = "this colour model"
        elif self.shape[-3] not in channels:
            problem = f"{self.shape[-3]} channels" + " with alpha" * bool(self.alpha)
        else:
            return (0,) * len(self.stack)
        raise FileError(f"{format_name} cannot hold {problem}; write a TIFF instead")


Process: TypeAlias = Callable[[Series], Series]
"""From a series to the one that is to be written in its place."""


class Metadata(NamedTuple):
    """What carries over from one format to another. The names are Pillow's."""

    icc_profile: bytes | None = None
    exif: bytes | None = None
    dpi: tuple[float, float] | None = None

    def present(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}


class Source:
    """An open file."""

    series: list[Series]
    converts = True  # whether another format can stand in for this one

    def __init__(self, path: Path) -> None:
        self.path = path

    def metadata(self) -> Metadata:
        return Metadata()

    def rewrite(self, target: Path, process: Process) -> None:
        """Write the same format, with everything but the pixels as it was."""
        raise NotImplementedError

    def check(self, max_pixels: int) -> None:
        if not self.series:
            raise FileError("it holds no image")
        if all(series.dtype.kind == "b" or series.bits == 1 for series in self.series):
            raise FileError("it is a bilevel image, which has no grey levels to denoise")
        for series in self.series:
            if (pixels := math.prod(series.shape[-3:])) > max_pixels:
                raise FileError(
                    f"a frame has {pixels:,} pixels over all channels, and the limit is {max_pixels:,}; "
                    "raise it with --max-pixels (max_pixels= in Python)"
                )

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def interleaved(frame: np.ndarray) -> np.ndarray:
    """A frame with its channels last, or with none if it has one."""
    return (frame[0] if len(frame) == 1 else np.moveaxis(frame, 0, -1)).copy()


def planar(image: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.atleast_3d(image), -1, 0)
