"""Dask arrays. Frames of ordinary size are denoised whole; a large one is planned once and applied chunk by chunk."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.array
import numpy as np

from ..arrays.layout import first_identical
from ..arrays.sampling import excerpt
from ..noise import NoiseModel
from ..noise.estimation.stack import model_of_frame
from ..plan import Planner
from .apply import FramePlan
from .arrange import Arrays, Request, Step, empty_result, slice_by_slice, with_mask_of
from .blocks import plan_blocks

_WHOLE_FRAME = 1 << 22  # values
_STACK_ALLOWANCE = 8  # times that in a stack, where a plan for each frame would mean reading them all now
_LEAST_SIDE = 512  # smaller chunks cost more in Dask than in denoising
_MOST_SIDE = 2048  # Dask holds several chunks at once


def _on_chunks(
    function: Callable[[Arrays], np.ndarray], arrays: Arrays, request: Request, margin: int = 0
) -> Any:
    """Run a function on each chunk, with a margin of rows and columns."""
    image, has_levels, settings = arrays.image, arrays.levels is not None, request.settings

    def run(pixels: np.ndarray, *others: np.ndarray) -> np.ndarray:
        with settings.running():
            result = function(Arrays(pixels, others[0] if has_levels else None, others[has_levels:]))
        return with_mask_of(pixels, result)

    return dask.array.map_overlap(
        run,
        image,
        *(array.rechunk(image.chunks) for array in (arrays.levels, *arrays.guides) if array is not None),
        depth={image.ndim + axis: margin for axis in (-2, -1) if image.numblocks[axis] > 1},
        boundary="none",
        allow_rechunk=False,
        meta=image._meta.astype(request.dtype),
        dtype=request.dtype,
    )


def _first_identical(frame: Any, sample: np.ndarray) -> list[int]:
    """`first_identical` of the sample, where the whole frame bears it out."""
    originals = first_identical(sample)
    for index, first in enumerate(originals):
        a, b = frame[index], frame[first]
        if first != index and ((a != b) & ~(dask.array.isnan(a) & dask.array.isnan(b))).any().compute():
            originals[index] = index
    return originals


def _with_levels(frame: Arrays, noise: NoiseModel) -> tuple[Arrays, NoiseModel]:
    """`Arrays.with_levels`, without making a whole map of the places in memory."""
    if (places := noise.places) is None:
        return frame.with_levels(noise)
    image = frame.image
    rows, columns = (dask.array.arange(image.shape[axis], chunks=(image.chunks[axis],)) for axis in (1, 2))
    levels = dask.array.blockwise(
        places.at,
        "cyx",
        rows,
        "y",
        columns,
        "x",
        new_axes={"c": len(places.levels)},
        meta=np.empty((0, 0, 0), "f4"),
    )
    return frame._replace(levels=dask.array.broadcast_to(levels, image.shape)), replace(noise, places=None)


def _large_frame(planner: Planner, frame: Arrays, noise: NoiseModel, request: Request) -> Any:
    frame, noise = _with_levels(frame, model_of_frame(noise, frame.image))
    sample = frame._replace(guides=()).map(lambda array: excerpt(array).compute())
    originals = _first_identical(frame.image, sample.image)
    plan = FramePlan.decide(planner, sample.region(), noise, originals, request.settings.strength)
    preferred = np.clip(frame.image.chunksize[1:], _LEAST_SIDE, _MOST_SIDE).tolist()
    chunks = plan_blocks(frame.image.shape, [plan.footprint] * 2, preferred)

    def apply(block: Arrays) -> np.ndarray:
        plan.apply(block, out := empty_result(block.image, request.dtype))
        return out

    return _on_chunks(
        apply, frame._replace(image=frame.image.rechunk((-1, *chunks))), request, plan.footprint.margin
    )


def _large_frames(planner: Planner, frames: Arrays, noise: NoiseModel, request: Request) -> Any:
    shape = frames.image.shape
    results = [_large_frame(planner, frames.at(index), noise, request) for index in np.ndindex(shape[:-3])]
    return dask.array.stack([result.rechunk(results[0].chunks) for result in results]).reshape(shape)


def denoise_lazily(
    planner: Planner, in_memory: Step, volumes: Arrays, noise: NoiseModel, request: Request
) -> Any:
    """``in_memory`` is the same method's step for NumPy arrays."""
    volumes = volumes.map(dask.array.asarray)
    image = volumes.image
    frame_values = image.shape[-4] * math.prod(image.shape[-2:])
    split = image.numblocks[-2:] != (1, 1)
    if split and frame_values > _WHOLE_FRAME * (_STACK_ALLOWANCE if image.size > frame_values else 1):
        return slice_by_slice(functools.partial(_large_frames, planner))(volumes, noise, request)
    # Frames that were split are gathered one at a time.
    chunks = dict.fromkeys(range(image.ndim), 1) if split else {}
    chunks |= {image.ndim + axis: -1 for axis in (-4, -2, -1)}
    whole_frames = volumes._replace(image=image.rechunk(chunks))
    return _on_chunks(lambda block: in_memory(block, noise, request), whole_frames, request)
