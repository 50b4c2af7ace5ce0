"""Dask arrays. Frames of ordinary size are denoised whole; a large one is planned once and applied chunk by chunk."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.array
import numpy as np

from ..arrays import mosaic
from ..arrays.layout import find_channel_axis, first_identical, from_frames, to_frames
from ..arrays.sampling import excerpt
from ..noise import NoiseModel, Sigma
from ..noise.estimation.stack import model_of_frame
from ..plan import Planner
from .apply import FramePlan, denoise_frames, empty_result
from .arrange import Arrays, in_real_planes, is_mosaic
from .measure import checked_map, is_map, settle_noise, sigma_frames
from .settings import Settings

_WHOLE_FRAME = 1 << 22  # values
_STACK_ALLOWANCE = 8  # times that in a stack, where a plan for each frame would mean reading them all now
_LEAST_SIDE = 512
_HALOS_PER_SIDE = 6  # larger chunks waste less on their halos, and take more memory
_USUAL_MOST_SIDE = 2048


def _sides(length: int, usual: int, halo: int, alignment: int) -> tuple[int, ...]:
    """Chunks that start on the plan's grid and are no thinner than its halo."""
    side = max(min(max(usual, _LEAST_SIDE, _HALOS_PER_SIDE * halo), _USUAL_MOST_SIDE), halo)
    side += -side % alignment
    count, rest = divmod(length, side)
    if count and rest < max(halo, 8):
        return (side,) * (count - 1) + (side + rest,)
    return (side,) * count + (rest,)


def _arrays(template: Arrays, blocks: tuple[np.ndarray, ...]) -> Arrays:
    """The blocks of `_listed` arrays, in their places again."""
    has_levels = template.levels is not None
    return Arrays(blocks[0], blocks[1] if has_levels else None, blocks[1 + has_levels :])


def _listed(frames: Arrays) -> list[Any]:
    others = [array for array in (frames.levels, *frames.guides) if array is not None]
    return [frames.image, *(array.rechunk(frames.image.chunks) for array in others)]


def _on_blocks(
    function: Callable[[Arrays, np.ndarray], None], frames: Arrays, settings: Settings, halo: int = 0
) -> Any:
    """Run ``function(block, out)`` on each chunk, with a halo of rows and columns."""
    image, template = frames.image, frames.map(lambda _: 0)
    dtype = settings.output_type(image)

    def run_block(*blocks: np.ndarray) -> np.ndarray:
        result, out = empty_result(blocks[0], dtype)
        with settings.running():
            function(_arrays(template, blocks), out)
        return result

    depth = {image.ndim + axis: halo for axis in (-2, -1) if image.numblocks[axis] > 1}
    return dask.array.map_overlap(
        run_block,
        *_listed(frames),
        depth=depth,
        boundary="none",
        allow_rechunk=False,
        meta=image._meta.astype(dtype),
        dtype=dtype,
    )


def _identical(frame: Any, sample: np.ndarray) -> list[int]:
    """`first_identical` of the sample, where the whole frame bears it out."""
    originals = first_identical(sample)
    for index, first in enumerate(originals):
        if first != index:
            a, b = frame[index], frame[first]
            if ((a != b) & ~(dask.array.isnan(a) & dask.array.isnan(b))).any().compute():
                originals[index] = index
    return originals


def _with_levels(frame: Arrays, noise: NoiseModel) -> tuple[Arrays, NoiseModel]:
    """`Arrays.with_levels`, without making a whole map of the places in memory."""
    image = frame.image
    if noise.places is not None:
        rows, columns = (
            dask.array.arange(image.shape[axis], chunks=(image.chunks[axis],)) for axis in (1, 2)
        )
        levels = dask.array.blockwise(
            noise.places.at,
            "cyx",
            rows,
            "y",
            columns,
            "x",
            new_axes={"c": len(noise.places.levels)},
            meta=np.empty((0, 0, 0), "f4"),
        )
        return frame._replace(levels=dask.array.broadcast_to(levels, image.shape)), replace(
            noise, places=None
        )
    return frame.with_levels(noise)


def _large_frame(planner: Planner, frame: Arrays, noise: NoiseModel, settings: Settings) -> Any:
    """One real frame: planned now from a sample, and applied to overlapping chunks."""
    frame, noise = _with_levels(frame, model_of_frame(noise, frame.image))
    sample = frame._replace(guides=()).map(lambda array: excerpt(array).compute())
    frame_plan = FramePlan.decide(
        planner, sample.region(), noise, _identical(frame.image, sample.image), settings.strength
    )
    halo, alignment = frame_plan.footprint
    halo += -halo % alignment
    sides = {a: _sides(frame.image.shape[a], frame.image.chunksize[a], halo, alignment) for a in (1, 2)}
    return _on_blocks(
        frame_plan.apply, frame._replace(image=frame.image.rechunk({0: -1, **sides})), settings, halo
    )


def _joined(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    result = real.astype(np.result_type(real, np.complex64))
    np.ma.getdata(result).imag = np.ma.getdata(imaginary)
    return result


def _large_frames(planner: Planner, frames: Arrays, noise: NoiseModel, settings: Settings) -> Any:
    """The lazy counterpart of `in_real_planes` with `denoise_frames`."""
    image = frames.image
    if image.dtype.kind == "c":
        real = replace(settings, dtype=np.finfo(dtype := settings.output_type(image)).dtype)
        parts = [frames.map(part)._replace(levels=frames.levels) for part in (np.real, np.imag)]
        results = (_large_frames(planner, part, noise, real) for part in parts)
        return dask.array.map_blocks(
            _joined, *(result.rechunk(image.chunks) for result in results), dtype=dtype
        )
    split = is_mosaic(image, noise)
    if split:
        frames, noise = frames.map(mosaic.split), replace(noise, mosaic=True)
    planes = [
        _large_frame(planner, frames.at(index), noise, settings) for index in np.ndindex(image.shape[:-3])
    ]
    result = dask.array.stack([plane.rechunk(planes[0].chunks) for plane in planes]).reshape(
        frames.image.shape
    )
    return mosaic.merge(result, image.shape) if split else result


def run_lazily(planner: Planner, image: Any, sigma: Sigma, settings: Settings, guides: list[Any]) -> Any:
    if settings.progress is not None:
        raise ValueError("progress has no effect on a Dask array; use Dask's own progress bar")
    if any(math.isnan(side) for side in image.shape):
        raise ValueError("image has chunks of unknown size; call its compute_chunk_sizes() first")
    axis = find_channel_axis(image.shape, settings.channel_axis)
    levels = sigma_frames(
        dask.array.asarray(checked_map(sigma)) if is_map(sigma) else None, image.shape, axis
    )
    frames = Arrays(image, None, tuple(guides)).map(lambda array: to_frames(dask.array.asarray(array), axis))
    frames, portable = frames._replace(levels=levels), replace(settings, noise=None)
    stacked = math.prod(frames.image.shape[:-3]) > 1
    with settings.running():
        noise = settle_noise(frames.image, sigma, settings.noise)
        split = frames.image.numblocks[-2:] != (1, 1)
        if split and math.prod(frames.image.shape[-3:]) > _WHOLE_FRAME * (_STACK_ALLOWANCE if stacked else 1):
            result = _large_frames(planner, frames, noise, portable)
        else:
            step = functools.partial(denoise_frames, planner, settings.strength)
            chunks = dict.fromkeys(range(frames.image.ndim - 3), 1) if split else {}
            frames = frames._replace(image=frames.image.rechunk(chunks | {-3: -1, -2: -1, -1: -1}))
            result = _on_blocks(lambda block, out: in_real_planes(step, block, noise, out), frames, portable)
    return from_frames(result, axis).rechunk(image.chunks)
