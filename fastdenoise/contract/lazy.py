"""Dask arrays: planned once from a sample, applied chunk by chunk."""

import functools
import math
from dataclasses import replace
from typing import Any

import dask
import dask.array
import numpy as np

from ..arrays.gaps import Region
from ..arrays.layout import find_channel_axis, from_frames, to_frames
from ..arrays.sampling import stack_sample
from ..noise import NoiseModel, Sigma
from ..noise.estimate import fit
from ..plan import Planner
from .frames import Recipe, denoise_frames, empty_result, first_identical
from .noise import stated_noise
from .signature import Settings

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


def _whole_frames(
    planner: Planner, noise: NoiseModel, settings: Settings, block: np.ndarray, *guides: np.ndarray
) -> np.ndarray:
    result, out = empty_result(block, settings.output_type(block))
    with settings.running():
        denoise_frames(planner, noise, settings.strength, block, out, guides)
    return result


def _regions(recipe: Recipe, settings: Settings, block: np.ndarray, *guides: np.ndarray) -> np.ndarray:
    result, out = empty_result(block, settings.output_type(block))
    with settings.running():
        for index in np.ndindex(block.shape[:-3]):
            recipe.apply(
                Region.of(block[index]), out[index], *(Region.guide(guide[index]) for guide in guides)
            )
    return result


def _identical(frames: Any, sample: np.ndarray) -> list[int]:
    """`first_identical` of the sample, where the whole array bears it out."""
    originals = first_identical(sample)
    for index, first in enumerate(originals):
        if first != index:
            a, b = frames[..., index, :, :], frames[..., first, :, :]
            if ((a != b) & ~(dask.array.isnan(a) & dask.array.isnan(b))).any().compute():
                originals[index] = index
    return originals


def run_lazily(planner: Planner, image: Any, sigma: Sigma, settings: Settings, guides: list[Any]) -> Any:
    if settings.progress is not None:
        raise ValueError("progress has no effect on a Dask array; use Dask's own progress bar")
    if any(math.isnan(side) for side in image.shape):
        raise ValueError("image has chunks of unknown size; call its compute_chunk_sizes() first")
    axis = find_channel_axis(image.shape, settings.channel_axis)
    frames, *others = (to_frames(dask.array.asarray(array), axis) for array in (image, *guides))
    frames = frames.rechunk({-3: -1})
    noise, meta = (
        stated_noise(sigma, settings.noise, frames.shape[-3]),
        frames._meta.astype(settings.output_type(image)),
    )
    split = frames.numblocks[-2:] != (1, 1)

    with settings.running():
        samples: Any = dask.compute(*stack_sample(frames)) if split or noise is None else ()
        noise = noise or fit([Region.of(sample) for sample in samples])
        if split:
            join = np.ma.concatenate if isinstance(samples[0], np.ma.MaskedArray) else np.concatenate
            sample = join(samples, axis=1)
            recipe = Recipe.decide(
                planner, Region.of(sample), noise, _identical(frames, sample), settings.strength
            )

    portable = replace(settings, noise=None)
    if split:
        halo, alignment = recipe.footprint
        halo += -halo % alignment
        frames = frames.rechunk(
            {a: _sides(frames.shape[a], frames.chunksize[a], halo, alignment) for a in (-2, -1)}
        )
        depth = {frames.ndim + a: halo for a in (-2, -1) if frames.numblocks[a] > 1}
        function = functools.partial(_regions, recipe, portable)
    else:
        depth, function = {}, functools.partial(_whole_frames, planner, noise, portable)
    arrays = [frames, *(other.rechunk(frames.chunks) for other in others)]
    result = dask.array.map_overlap(
        function, *arrays, depth=depth, boundary="none", allow_rechunk=False, meta=meta, dtype=meta.dtype
    )
    return from_frames(result, axis).rechunk(image.chunks)
