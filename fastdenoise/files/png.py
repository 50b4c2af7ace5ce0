"""PNG: pixels through libpng, and all other chunks copied."""

import functools
import io
from pathlib import Path

import imagecodecs
import numpy as np
import png
from PIL import Image, PngImagePlugin

from .source import FileError, Metadata, Process, Series, Source, interleaved, planar

_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
_LAYOUT_CHUNKS = {b"sBIT", b"bKGD"}  # their form depends on the colour type
_COMPRESSION_LEVEL = 3  # on photographs, higher levels take several times as long for a few percent


def _extras(data: bytes, dropped: set[bytes]) -> list[tuple[bytes, bytes]]:
    return [chunk for chunk in png.Reader(bytes=data).chunks() if chunk[0] not in _PIXEL_CHUNKS | dropped]


def _save(target: Path, frame: np.ndarray, bits: int | None, extras: list[tuple[bytes, bytes]]) -> None:
    if bits is not None and bits < 8 and len(frame) == 1:
        png.Writer(*frame.shape[:0:-1], greyscale=True, bitdepth=bits).write(
            buffer := io.BytesIO(), frame[0].tolist()
        )
        encoded = buffer.getvalue()
    else:
        native = interleaved(frame.astype(frame.dtype.newbyteorder("="), copy=False))
        encoded = bytes(
            imagecodecs.png_encode(native, level=_COMPRESSION_LEVEL, filter=imagecodecs.PNG.FILTER.SUB)
        )
    header, *pixels = png.Reader(bytes=encoded).chunks()
    with target.open("wb") as file:
        png.write_chunks(file, [header, *extras, *pixels])


def _for_png(series: Series, process: Process) -> Series:
    result = process(series)
    result.still("PNG", ("uint8", "uint16"), (2, 4) if series.alpha else (1, 3))
    if series.alpha and result.dtype.name != series.dtype.name:
        raise FileError(f"its alpha would mean another opacity in a {result.dtype.name} PNG; keep the type")
    return result


class File(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.data = path.read_bytes()
        header = png.Reader(bytes=self.data)
        try:
            header.preamble()
        except png.Error as error:
            raise FileError(f"it is damaged, or another format under a PNG's name ({error})") from error
        # A palette widens to its colours, and a transparent colour to an alpha channel.
        self.widened = bool(header.colormap or header.trns)
        channels = (3 if header.colormap else header.planes) + bool(header.trns)
        bits = (
            header.bitdepth
            if header.bitdepth < 8 and not header.colormap and (header.bitdepth == 1 or not header.trns)
            else None
        )

        @functools.cache
        def read(_: tuple[int, ...]) -> np.ndarray:
            pixels = planar(imagecodecs.png_decode(self.data))
            return pixels >> (8 - bits) if bits else pixels

        dtype = np.dtype(np.uint16 if header.bitdepth == 16 else np.uint8)
        alpha = (channels - 1,) if channels in (2, 4) else ()
        self.series = [Series((channels, header.height, header.width), dtype, read, alpha, bits)]
        self.extras = _extras(self.data, {b"hIST"} | (_LAYOUT_CHUNKS if self.widened else set()))
        if b"acTL" in dict(self.extras):
            raise FileError("it is an animation, whose later frames would be lost")

    def metadata(self) -> Metadata:
        info = PngImagePlugin.PngImageFile(io.BytesIO(self.data)).info
        exif = dict(self.extras).get(b"eXIf")
        return Metadata(info.get("icc_profile"), exif and b"Exif\0\0" + exif, info.get("dpi"))

    def rewrite(self, target: Path, process: Process) -> None:
        result, extras = _for_png(self.series[0], process), self.extras
        if (result.dtype, result.bits) != (self.series[0].dtype, self.series[0].bits):
            extras = [chunk for chunk in extras if chunk[0] not in _LAYOUT_CHUNKS]
        _save(target, result[()], result.bits, extras)


def write(target: Path, series: Series, process: Process, metadata: Metadata) -> None:
    result = _for_png(series, process)
    frame, bits = result[(0,) * len(result.stack)], result.bits
    if bits and not (bits in (2, 4) and len(frame) == 1):
        raise FileError(f"PNG cannot hold {bits}-bit pixels; write a TIFF instead")
    Image.new("L", (1, 1)).save(carrier := io.BytesIO(), "PNG", **metadata.present())
    _save(target, frame, bits, _extras(carrier.getvalue(), set()))
