"""NumPy arrays, whose axes mean what they do for `denoise`."""

import shutil
from pathlib import Path

import numpy as np

from ..arrays.layout import check_image, find_channel_axis, to_frames
from .raw import write_frames
from .source import Metadata, Part, Process, Series, Source


def _save(target: Path, series: Series, shape: tuple[int, ...], axis: int | None) -> None:
    with target.open("wb") as file:
        header = {"descr": np.lib.format.dtype_to_descr(series.dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        write_frames(file, shape, axis, lambda index: series[index].astype(series.dtype, copy=False))


class File(Source):
    def open(self) -> None:
        array = np.lib.format.open_memmap(self.path, "r")
        check_image(array, "the array", allow_complex=True)
        self.shape, self.axis = array.shape, find_channel_axis(array.shape, self.reading.channel_axis)

        def read(index: tuple[int, ...]) -> np.ndarray:  # a fresh map lets go of the pages of earlier frames
            return np.array(to_frames(np.lib.format.open_memmap(self.path, "r"), self.axis)[index])

        self.parts.append(Part("image", Series(to_frames(array, self.axis).shape, array.dtype, read)))
        self.end = array.offset + array.nbytes
        if (
            self.path.stat().st_size > self.end
        ):  # `np.save` adds an array each time it is called on an open file
            self.parts.append(Part("data after the array", reason="only the first array is denoised"))

    def rewrite(self, target: Path, process: Process) -> None:
        _save(target, process(self.series[0]), self.shape, self.axis)
        with self.path.open("rb") as rest, target.open("ab") as file:
            rest.seek(self.end)
            shutil.copyfileobj(rest, file)


def write(target: Path, series: Series, process: Process, _: Metadata) -> None:
    channels, *plane = series.shape[-3:]
    shape = (*series.stack, *plane, *[channels] * (channels > 1))
    _save(target, process(series), shape, len(shape) - 1 if channels > 1 else None)
