"""FITS. Every image extension is denoised in physical units; headers and tables stay as they are."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ..arrays.layout import ChannelAxis, find_channel_axis, to_frames
from ..contract.channel import convert, dithered
from .source import FileError, Process, Series, Source, is_ancillary

_BLOCK = 2880


def _scaling(unit: Any) -> tuple[float, float, int | None]:
    """A physical value is ``stored * scale + zero``, unless the stored one is the blank of an integer image."""
    blank = unit.header.get("BLANK") if unit.header["BITPIX"] > 0 else None
    return unit.header.get("BSCALE", 1), unit.header.get("BZERO", 0), blank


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
        scale, zero, blank = _scaling(unit)
        # Whole numbers stay whole, so that they are rounded as an array's are, with their light kept.
        whole = (
            unit.header["BITPIX"] in (8, 16, 32)
            and scale == 1
            and float(zero).is_integer()
            and abs(zero) <= 2**32
        )

        def read(index: tuple[int, ...]) -> np.ndarray:
            stored = self._frames(unit.data)[index]
            if whole:
                return stored + np.int64(zero)
            physical = stored * np.float64(scale) + zero
            return physical if blank is None else np.where(stored == blank, np.nan, physical)

        pattern = str(unit.header.get("BAYERPAT", self.units[0].header.get("BAYERPAT", ""))).strip()
        return Series(
            shape := self._frames(np.broadcast_to(0, unit.shape)).shape,
            np.dtype(np.int64 if whole else float),
            read,
            no_data=blank + zero if whole and blank is not None else None,
            # Programs that develop a mosaic into three colours often leave the keyword in place.
            mosaic=len(pattern) == 4
            and pattern.upper() != "NONE"
            and shape[-3] == 1
            and unit.shape[:-2] != (3,),
        )

    def _overwrite(self, unit: Any, series: Series, result: Series) -> None:
        """Store the result in the unit's own type and scaling."""
        stored, (scale, zero, blank) = self._frames(unit.data), _scaling(unit)
        for index in np.ndindex(series.stack):
            before, after = series[index], result[index]
            changed = np.isfinite(before) & (after != before)
            values = (after - zero) / scale
            if stored.dtype.kind != "f" and after.dtype.kind == "f":  # a scaled step may be a whole photon
                values = np.array([dithered(plane, np.inf) for plane in values])
            values = convert(values[changed], stored.dtype)
            stored[index][changed] = np.where(values == blank, stored[index][changed], values)

    def _retyped(self, unit: Any, series: Series, result: Series) -> Any:
        """A unit like this one, that holds the result as it is."""
        if result.dtype.kind == "f" and result.dtype.itemsize not in (4, 8):
            raise FileError(f"FITS cannot hold {result.dtype.name} pixels")
        data, header = np.empty(unit.shape, result.dtype), unit.header.copy()
        for index in np.ndindex(series.stack):
            frame = result[index]
            if series.no_data is not None and (absent := series[index] == series.no_data).any():
                if result.dtype.kind != "f":
                    raise FileError("its BLANK pixels need its own type, or a float type")
                frame = np.where(absent, np.nan, frame)
            self._frames(data)[index] = frame
        for keyword in ("BSCALE", "BZERO", "BLANK"):
            header.remove(keyword, ignore_missing=True)
        return type(unit)(data, header)

    def rewrite(self, target: Path, process: Process) -> None:
        for unit, series in zip(self.images, self.series, strict=True):
            result, place = process(series), self.units.index(unit)
            if result.retyped:
                unit = self.units[place] = self._retyped(unit, series, result)
            else:
                self._overwrite(unit, series, result)
            # Its own scheme would quantise floats again.
            if isinstance(unit, fits.CompImageHDU) and (result.retyped or unit.data.dtype.kind == "f"):
                self.units[place] = fits.CompImageHDU(
                    unit.data, unit.header, compression_type="GZIP_2", quantize_level=0
                )
        self.units.writeto(
            target, output_verify="ignore", checksum=any("CHECKSUM" in unit.header for unit in self.units)
        )

    def close(self) -> None:
        self.units.close()
