"""EXIF in TIFF files. It lives in directories of its own, which tifffile reads but cannot write."""

import io
from pathlib import Path
from typing import Any

import tifftools

_PREFIX = b"Exif\0\0"
DIRECTORIES = {34665, 34853}  # EXIF and GPS
# Description, make, model, orientation, software, date, artist and copyright.
_TAGS = DIRECTORIES | {270, 271, 272, 274, 305, 306, 315, 33432}


def _tags(directory: dict[str, Any], wanted: set[int]) -> dict[int, Any]:
    return {code: tag for code, tag in directory["tags"].items() if code in wanted}


def extract(path: Path) -> bytes | None:
    """The first page's EXIF, as JPEG and PNG store it."""
    if not (tags := _tags(tifftools.read_tiff(path)["ifds"][0], _TAGS)):
        return None
    tifftools.write_tiff([{"tags": tags}], blob := io.BytesIO(), bigtiff=False, bigEndian=False)
    return _PREFIX + blob.getvalue()


def attach(path: Path, source: Path | bytes) -> None:
    """Add to a TIFF's pages the EXIF of another's, or to its first page that of a JPEG or PNG."""
    wanted = DIRECTORIES if isinstance(source, Path) else _TAGS - {270}
    donor = tifftools.read_tiff(
        source if isinstance(source, Path) else io.BytesIO(source.removeprefix(_PREFIX))
    )
    bare = path.rename(path.with_name(f"bare-{path.name}"))
    info = tifftools.read_tiff(bare)
    for page, other in zip(
        info["ifds"], donor["ifds"][: None if isinstance(source, Path) else 1], strict=False
    ):
        page["tags"] |= _tags(other, wanted)
    tifftools.write_tiff(info, path)
