"""Image files. Each format's module has a `Source` subclass, and a ``write`` if others convert to it."""

import importlib
from pathlib import Path
from types import ModuleType

from ..arrays.layout import ChannelAxis
from .source import FileError, Process, Series, Source

__all__ = ["FORMATS", "FileError", "Process", "Series", "Source", "format_of", "open_source", "save"]

FORMATS = {
    **{".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".tif": "tiff", ".tiff": "tiff", ".btf": "tiff"},
    **{".npy": "npy", ".fits": "fits", ".fit": "fits", ".fts": "fits", ".zarr": "zarr"},
}
_WITHOUT_AXES = ("npy", "fits", "zarr")
_EXTRAS = ("fits", "zarr")


def format_of(path: Path) -> ModuleType:
    if (name := FORMATS.get(path.suffix.lower())) is None:
        raise FileError(f"{path.name} has none of the known suffixes: {', '.join(FORMATS)}")
    try:
        return importlib.import_module(f".{name}", __name__)
    except ModuleNotFoundError as error:
        if name not in _EXTRAS:
            raise
        raise FileError(f'{name} files need an extra: pip install "fastdenoise[{name}]"') from error


def open_source(path: Path, max_pixels: int, channel_axis: ChannelAxis = "auto") -> Source:
    """Read a file's header. Use the result in a ``with`` statement."""
    reader = format_of(path).File
    if channel_axis != "auto" and FORMATS[path.suffix.lower()] not in _WITHOUT_AXES:
        raise FileError("it states its own axes, so channel_axis does not apply")
    source: Source = reader(path) if channel_axis == "auto" else reader(path, channel_axis)
    try:
        source.check(max_pixels)
    except FileError:
        source.close()
        raise
    return source


def save(source: Source, process: Process, target: Path) -> None:
    """Write the processed source in the format that ``target``'s suffix names."""
    module = format_of(target)
    if isinstance(source, module.File):
        source.rewrite(target, process)
    elif not hasattr(module, "write") or not source.converts:
        raise FileError(f"{source.path.suffix} cannot be converted to {target.suffix}; keep the same format")
    elif len(source.series) > 1:
        raise FileError(f"it holds {len(source.series)} separate images, which only its own format can keep")
    else:
        module.write(target, source.series[0], process, source.metadata())
