"""FITS. Every image extension is denoised in physical units; headers and tables stay as they are."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ..arrays.layout import ChannelAxis, find_channel_axis, to_frames
from ..contract.channel import convert
from .source import Process, Series, Source

_FLAG_EXTENSIONS = {"DQ", "MASK", "FLAGS", "ERR", "VAR", "IVAR", "WHT", "WEIGHT", "CON", "UNCERT"}


class File(Source):
    converts = False

    def __init__(self, path: Path, channel_axis: ChannelAxis = "auto") -> None:
        super().__init__(path)
        self.units = fits.open(path, do_not_scale_image_data=True, uint=False)
        self.channel_axis = None if channel_axis == "auto" else channel_axis
        self.images = [
            unit
            for unit in self.units
            if unit.is_image and len(unit.shape) > 1 and unit.name not in _FLAG_EXTENSIONS
        ]
        self.series = [self._series(unit) for unit in self.images]

    def _frames(self, array: np.ndarray) -> np.ndarray:
        return to_frames(array, find_channel_axis(array.shape, self.channel_axis))

    def _series(self, unit: Any) -> Series:
        scale, zero, blank = (
            unit.header.get("BSCALE", 1),
            unit.header.get("BZERO", 0),
            unit.header.get("BLANK"),
        )

        def read(index: tuple[int, ...]) -> np.ndarray:
            stored = self._frames(unit.data)[index]
            physical = stored * np.float64(scale) + zero
            return (
                physical
                if blank is None or stored.dtype.kind == "f"
                else np.where(stored == blank, np.nan, physical)
            )

        return Series(self._frames(np.broadcast_to(0, unit.shape)).shape, np.dtype(float), read)

    def rewrite(self, target: Path, process: Process) -> None:
        for unit, series in zip(self.images, self.series, strict=True):
            result, stored, blank = process(series), self._frames(unit.data), unit.header.get("BLANK")
            for index in np.ndindex(series.stack):
                before, after = series[index], result[index]
                changed = np.isfinite(before) & (after != before)
                values = convert(
                    (after[changed] - unit.header.get("BZERO", 0)) / unit.header.get("BSCALE", 1),
                    stored.dtype,
                )
                stored[index][changed] = np.where(values == blank, stored[index][changed], values)
        self.units.writeto(
            target, output_verify="ignore", checksum=any("CHECKSUM" in unit.header for unit in self.units)
        )

    def close(self) -> None:
        self.units.close()
