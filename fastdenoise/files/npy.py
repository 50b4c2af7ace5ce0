"""NumPy arrays, whose axes mean what they do for `denoise`."""

from pathlib import Path

import numpy as np

from ..arrays.layout import ChannelAxis, check_image, find_channel_axis, to_frames
from .source import Metadata, Process, Series, Source


def _save(target: Path, series: Series, shape: tuple[int, ...], axis: int | None) -> None:
    # Plain writes, as a full disk would kill a process that writes through a memory map.
    with target.open("wb") as file:
        header = {"descr": np.lib.format.dtype_to_descr(series.dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        if axis is None or axis >= len(shape) - 3:
            for index in np.ndindex(series.stack):
                file.write(
                    np.moveaxis(series[index], 0, 0 if axis is None else axis - len(shape))
                    .astype(series.dtype)
                    .tobytes()
                )
            return
        start, plane_bytes = file.tell(), shape[-2] * shape[-1] * series.dtype.itemsize
        for index in np.ndindex(series.stack):
            for channel, plane in enumerate(series[index]):
                file.seek(
                    start
                    + plane_bytes
                    * int(np.ravel_multi_index((*index[:axis], channel, *index[axis:]), shape[:-2]))
                )
                file.write(plane.astype(series.dtype).tobytes())


class File(Source):
    def __init__(self, path: Path, channel_axis: ChannelAxis = "auto") -> None:
        super().__init__(path)
        array = np.lib.format.open_memmap(path, "r")
        check_image(array, "the array", allow_complex=True)
        self.shape, self.axis = array.shape, find_channel_axis(array.shape, channel_axis)

        def read(index: tuple[int, ...]) -> np.ndarray:  # a fresh map lets go of the pages of earlier frames
            return np.array(to_frames(np.lib.format.open_memmap(path, "r"), self.axis)[index])

        self.series = [Series(to_frames(array, self.axis).shape, array.dtype, read)]

    def rewrite(self, target: Path, process: Process) -> None:
        _save(target, process(self.series[0]), self.shape, self.axis)


def write(target: Path, series: Series, process: Process, _: Metadata) -> None:
    channels, *plane = series.shape[-3:]
    shape = (*series.stack, *plane, *[channels] * (channels > 1))
    _save(target, process(series), shape, len(shape) - 1 if channels > 1 else None)
