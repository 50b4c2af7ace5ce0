"""Writing frames into an uncompressed array in C order, as NPY and FITS store it."""

import math
from collections.abc import Callable
from typing import BinaryIO

import numpy as np


def write_frames(
    file: BinaryIO,
    shape: tuple[int, ...],
    channel_axis: int | None,
    frame_at: Callable[[tuple[int, ...]], np.ndarray],
) -> None:
    """From the file's position on. Plain writes, as a full disk would kill a process that writes through a map."""
    if channel_axis is None or channel_axis >= len(shape) - 3:
        for index in np.ndindex(shape[: -2 if channel_axis is None else -3]):
            frame = frame_at(index)
            file.write(
                np.moveaxis(frame, 0, 0 if channel_axis is None else channel_axis - len(shape)).tobytes()
            )
        return
    # The planes of one frame lie apart. The last plane of the last frame ends the array.
    start = file.tell()
    for index in np.ndindex(shape[:channel_axis] + shape[channel_axis + 1 : -2]):
        for channel, plane in enumerate(frame_at(index)):
            place = np.ravel_multi_index((*index[:channel_axis], channel, *index[channel_axis:]), shape[:-2])
            file.seek(start + int(place) * math.prod(shape[-2:]) * plane.itemsize)
            file.write(plane.tobytes())
