"""JPEG. Pixels stay in their stored order, and the orientation tag with them."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from .source import FileError, Metadata, Process, Series, Source, interleaved, planar

# The input's own tables would put back the artefacts that were just removed.
_ENCODING = {"quality": 97, "subsampling": 0}
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_IPTC_MARKER = "APP13"


def _save(target: Path, frame: np.ndarray, extras: dict[str, Any]) -> None:
    image = Image.frombytes(_MODES[len(frame)], frame.shape[:0:-1], interleaved(frame).tobytes())
    image.save(target, "JPEG", **_ENCODING, **extras)


class File(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self.image = image = JpegImagePlugin.JpegImageFile(io.BytesIO(path.read_bytes()))
        except SyntaxError as error:
            raise FileError(f"it is damaged, or another format under a JPEG's name ({error})") from error
        shape = (len(image.getbands()), image.height, image.width)
        self.series = [
            Series(shape, np.dtype(np.uint8), lambda _: planar(np.asarray(image)), inks=image.mode == "CMYK")
        ]

    def metadata(self) -> Metadata:
        info = self.image.info
        return Metadata(
            info.get("icc_profile"), info.get("exif"), info.get("dpi") if info.get("jfif_unit") else None
        )

    def rewrite(self, target: Path, process: Process) -> None:
        if "mp" in self.image.info:
            warnings.warn(
                f"{self.path} embeds further pictures, which the result leaves out", UserWarning, stacklevel=2
            )
        extras = {name: value for name in ("xmp", "comment") if (value := self.image.info.get(name))}
        captions = [data for marker, data in self.image.applist if marker == _IPTC_MARKER]
        extras["extra"] = b"".join(b"\xff\xed" + (len(data) + 2).to_bytes(2) + data for data in captions)
        result = process(self.series[0])
        if result.dtype != np.uint8:
            raise FileError(f"JPEG cannot hold {result.dtype.name} pixels; write a TIFF instead")
        _save(target, result[()], self.metadata().present() | extras)


def write(target: Path, series: Series, process: Process, metadata: Metadata) -> None:
    series = process(series)
    index = series.still("JPEG", ("uint8",), () if series.alpha else (1, 3))
    if series.bits:
        raise FileError(f"JPEG cannot hold {series.bits}-bit pixels; write a TIFF instead")
    _save(target, series[index], metadata.present())
