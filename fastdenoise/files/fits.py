"""FITS. Every image extension is denoised in physical units; headers and tables stay as they are."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ..arrays.layout import ChannelAxis, find_channel_axis, to_frames
from ..contract.channel import convert
from .source import FileError, Process, Series, Source, is_ancillary

_BLOCK = 2880


class File(Source):
    converts = False

    def __init__(self, path: Path, channel_axis: ChannelAxis = "auto") -> None:
        super().__init__(path)
        self.units = fits.open(path, do_not_scale_image_data=True, uint=False)
        self.channel_axis = None if channel_axis == "auto" else channel_axis
        self.images = [
            unit
            for unit in self.units
            if unit.is_image and len(unit.shape) > 1 and not is_ancillary(unit.name)
        ]
        last = self.units.fileinfo(len(self.units) - 1)
        if (
            not -_BLOCK < path.stat().st_size - last["datLoc"] - last["datSpan"] <= 0
        ):  # padding is often left off
            self.close()
            raise FileError("it is truncated or damaged: its length does not match its headers")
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
            if (
                isinstance(unit, fits.CompImageHDU) and stored.dtype.kind == "f"
            ):  # its own scheme would quantise again
                lossless = fits.CompImageHDU(
                    unit.data, unit.header, compression_type="GZIP_2", quantize_level=0
                )
                self.units[self.units.index(unit)] = lossless
        self.units.writeto(
            target, output_verify="ignore", checksum=any("CHECKSUM" in unit.header for unit in self.units)
        )

    def close(self) -> None:
        self.units.close()
