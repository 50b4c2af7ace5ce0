"""Zarr arrays and groups, OME-Zarr among them, chunk by chunk."""

import math
import numbers
import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import zarr

from ..arrays.layout import ChannelAxis, find_channel_axis, from_frames, to_frames
from .source import FileError, Process, Series, Source, can_hold, is_ancillary

_METADATA = {"zarr.json", ".zarray", ".zattrs", ".zgroup"}
_LAZY_ALLOWANCE = 250  # a frame that is never in memory whole may be this many times the limit


def _axis_names(array: Any, groups: dict[str, Any]) -> list[str] | None:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    for path, group in groups.items():
        for scales in group.attrs.get("ome", group.attrs).get("multiscales", []):
            if "axes" in scales and any(
                f"{path}/{level['path']}".lstrip("/") == array.path for level in scales["datasets"]
            ):
                names = [
                    axis if isinstance(axis, str) else axis.get("type", axis["name"])
                    for axis in scales["axes"]
                ]
    return names and [str(name).lower() for name in names]


def _retype(array: Any, target: Path, dtype: np.dtype) -> None:
    """Put an empty array like this one, but of another type, in its place in the target store."""
    fill = array.fill_value
    if fill is not None and not can_hold(dtype, fill):
        raise FileError(f"{dtype.name} cannot hold the fill value {fill} of the array {array.path!r}")
    version = array.metadata.zarr_format
    keys = (
        array.metadata.chunk_key_encoding
        if version == 3
        else {"name": "v2", "separator": array.metadata.dimension_separator}
    )
    zarr.create_array(
        target,
        name=array.path or None,
        shape=array.shape,
        dtype=dtype,
        chunks=array.chunks,
        shards=array.shards,
        compressors=array.compressors,
        fill_value=fill,
        attributes=dict(array.attrs),
        dimension_names=getattr(array.metadata, "dimension_names", None),
        chunk_key_encoding=keys,
        zarr_format=version,
        overwrite=True,
    )
    root = zarr.open(target, mode="r")
    if isinstance(root, zarr.Group) and root.metadata.consolidated_metadata:
        with warnings.catch_warnings(
            action="ignore"
        ):  # that format 3 does not specify what the store already has
            zarr.consolidate_metadata(target)


class File(Source):
    converts = False

    def __init__(self, path: Path, channel_axis: ChannelAxis = "auto") -> None:
        super().__init__(path)
        root = zarr.open(path, mode="r")
        nodes = {"": root} | (dict(root.members(max_depth=None)) if isinstance(root, zarr.Group) else {})
        groups = {name: node for name, node in nodes.items() if isinstance(node, zarr.Group)}
        self.images: list[tuple[Any, int | None]] = []
        for name, node in nodes.items():
            if (
                isinstance(node, zarr.Array)
                and node.ndim > 1
                and node.dtype.kind in "iuf"
                and not is_ancillary(name)
            ):
                axis = channel_axis
                if axis == "auto" and (names := _axis_names(node, groups)):
                    axis = next(
                        (i for i, label in enumerate(names) if label in ("c", "channel", "band")), None
                    )
                self.images.append((node, find_channel_axis(node.shape, axis)))
        self.series = []
        for array, axis in self.images:
            frames = to_frames(dask.array.from_zarr(array), axis)
            # Zero is every array's default fill, and says nothing.
            markers = (array.attrs.get("_FillValue"), array.fill_value or None)
            no_data = next((float(value) for value in markers if isinstance(value, numbers.Real)), None)
            self.series.append(
                Series(frames.shape, array.dtype, frames.__getitem__, no_data=no_data, lazy=True)
            )

    def check(self, max_pixels: int) -> None:
        super().check(max_pixels * _LAZY_ALLOWANCE)
        chunks = Source(self.path)
        chunks.series = [
            replace(series, shape=(math.prod(array.chunks),))
            for series, (array, _) in zip(self.series, self.images, strict=True)
        ]
        chunks.check(max_pixels)

    def rewrite(self, target: Path, process: Process) -> None:
        rewritten = {self.path / array.path for array, _ in self.images}
        shutil.copytree(
            self.path,
            target,
            copy_function=shutil.copyfile,
            ignore=lambda folder, names: set(names) - _METADATA if Path(folder) in rewritten else (),
        )
        for (array, axis), series in zip(self.images, self.series, strict=True):
            result = from_frames(process(series)[()], axis).rechunk(array.shards or array.chunks)
            if result.dtype != array.dtype:
                _retype(array, target, result.dtype)
            # The kernels use the cores, and one chunk at a time keeps memory low.
            result.store(
                zarr.open_array(target, path=array.path, mode="r+"), lock=False, scheduler="synchronous"
            )
