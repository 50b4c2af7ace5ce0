"""TIFF, rewritten page by page in its own order, so that ImageJ and OME descriptions stay true."""

import functools
import math
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from . import exif
from .source import FileError, Metadata, Process, Series, Source, interleaved

_CLASSIC_BYTES = 2**32 - 2**26
_LOSSLESS = {
    COMPRESSION[name] for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")
}
_INKS = {PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED}
_PLAIN = _INKS | {PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE}
_DESCRIPTION, _X_RESOLUTION, _Y_RESOLUTION = 270, 282, 283
# Tags that the writer sets itself, or that describe the old encoding.
_REWRITTEN = {
    254,
    255,
    280,
    281,
    282,
    283,
    288,
    289,
    296,
    320,
    340,
    341,
    347,
    *range(512, 522),
    529,
    530,
    531,
    532,
}
_NO_DATA = 42113
_OME_TYPES = {name: name for name in ("uint8", "int8", "uint16", "int16", "uint32", "int32")}
_OME_TYPES |= {"float32": "float", "float64": "double"}
_INCHES = {2: 1.0, 3: 1 / 2.54}


def _with_ome_type(description: str, dtype: np.dtype) -> bytes:
    """OME-XML names the pixels' type, and readers believe it over the pages."""
    if dtype.name not in _OME_TYPES:
        raise FileError(f"OME-TIFF cannot hold {dtype.name} pixels; choose one of {', '.join(_OME_TYPES)}")

    def retyped(pixels: re.Match[str]) -> str:
        text = re.sub(r"""\sSignificantBits=["']\d+["']""", "", pixels[0])
        return re.sub(r"""(\s(?:Pixel)?Type=)["'][\w-]+["']""", rf'\1"{_OME_TYPES[dtype.name]}"', text)

    return re.sub(r"<(?:\w+:)?Pixels\s[^>]*>", retyped, description).encode()


class _Layout:
    """How one of tifffile's series maps to frames."""

    def __init__(self, tiff: tifffile.TiffFile, series: Any) -> None:
        self.tiff, self.series, self.page = tiff, series, series.keyframe
        page = self.page
        as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        if (page.photometric not in _PLAIN and not as_rgb and page.dtype != bool) or page.imagedepth > 1:
            raise FileError(f"its pixels are {page.photometric!r} or volumetric, which is not supported")
        self.photometric = PHOTOMETRIC.RGB if as_rgb else page.photometric
        # In ImageJ's files a palette only tints measured values.
        self.palette = None
        if page.photometric == PHOTOMETRIC.PALETTE and series.kind not in ("imagej", "ome"):
            table = np.asarray(page.colormap)
            narrow = (table % 257 == 0).all() or (table % 256 == 0).all()
            self.palette, self.photometric = (
                (table >> 8).astype(np.uint8) if narrow else table,
                PHOTOMETRIC.RGB,
            )
        self.samples = page.samplesperpixel if self.palette is None else 3
        self.dtype = np.dtype(page.dtype if self.palette is None else self.palette.dtype)

        count = math.prod(series.shape) // math.prod(page.shape)
        leading = next(
            i
            for i in range(series.ndim, -1, -1)
            if math.prod(series.shape[:i]) == count and (i == 0 or series.shape[i - 1] > 1)
        )
        numbers, axes = np.arange(count).reshape(series.shape[:leading]), series.axes[:leading]
        self.numbers = np.moveaxis(numbers, axes.index("C"), -1) if "C" in axes else numbers[..., None]
        self.places = np.argsort(self.numbers, axis=None)

    def _read_page(self, number: int) -> np.ndarray:
        page = self.page
        if self.series.dataoffset is not None:  # huge ImageJ files list their first page only
            self.tiff.filehandle.seek(self.series.dataoffset + number * page.nbytes)
            pixels = self.tiff.filehandle.read_array(self.tiff.byteorder + self.series.dtype.char, page.size)
        else:
            pixels = self.series[number].asarray(maxworkers=1)
        planes = np.moveaxis(pixels.reshape(page.shaped), -1, 0).reshape(
            -1, page.imagelength, page.imagewidth
        )
        return planes if self.palette is None else self.palette[:, planes[0]]

    @functools.cached_property
    def frames(self) -> Series:
        page, pages = self.page, self.numbers.shape[-1]
        first_extra = self.samples - len(page.extrasamples)
        alpha = [
            p * self.samples + first_extra + i
            for p in range(pages)
            for i, kind in enumerate(page.extrasamples)
            if kind
        ]
        odd = (
            self.dtype.kind == "u" and self.palette is None and page.bitspersample != 8 * self.dtype.itemsize
        )
        if odd and not isinstance(page.bitspersample, int):
            raise FileError("its channels differ in bit depth, which is not supported")
        return Series(
            (*self.numbers.shape[:-1], pages * self.samples, page.imagelength, page.imagewidth),
            self.dtype,
            lambda index: np.concatenate([self._read_page(int(number)) for number in self.numbers[index]]),
            tuple(alpha),
            page.bitspersample if odd else None,
            self.photometric in _INKS,
            page.nodata if _NO_DATA in page.tags else None,
        )

    def pages_of(self, result: Series, spool: Path) -> Iterator[np.ndarray]:
        """Result pages in the series' order. Those of a frame's other channels wait on disk for their turn."""
        for number, place in enumerate(self.places):
            *index, channel = np.unravel_index(place, self.numbers.shape)
            if channel == 0:
                planes, *others = np.split(result[tuple(index)], self.numbers.shape[-1])
                for other, waiting in zip(self.numbers[tuple(index)][1:], others, strict=True):
                    np.save(spool / f"{id(self)}-{other}.npy", waiting)
            else:
                planes = np.load(parked := spool / f"{id(self)}-{number}.npy")
                parked.unlink()
            yield planes if self.page.planarconfig == 2 and len(planes) > 1 else interleaved(planes)

    def settings(self, page: Any, result: Series) -> dict[str, Any]:
        """The writer's arguments for a page like this one, with pixels of the result's type."""
        retyped = result.dtype.name != self.dtype.name
        tinted = self.photometric == PHOTOMETRIC.PALETTE  # a colour table suits one type only
        compression = page.compression if page.compression in _LOSSLESS else COMPRESSION.ADOBE_DEFLATE
        bits = result.bits
        dropped = (
            tifffile.TIFF.TAG_FILTERED
            | _REWRITTEN
            | ({_DESCRIPTION} if self.palette is not None and self.series.kind == "shaped" else set())
        )
        settings = {
            "photometric": PHOTOMETRIC.MINISBLACK if tinted and retyped else self.photometric,
            "planarconfig": page.planarconfig if self.samples > 1 else None,
            "extrasamples": page.extrasamples or None,
            "colormap": page.colormap if tinted and not retyped else None,
            "subfiletype": page.subfiletype or None,
            "extratags": [
                tag.astuple() for tag in page.tags if tag.code not in dropped and tag.dtype not in (13, 18)
            ],
            "software": False,
            "metadata": None,
            "maxworkers": 1,
        }
        if retyped and page.is_ome:
            others = [tag for tag in settings["extratags"] if tag[0] != _DESCRIPTION]
            settings |= {"extratags": others, "description": _with_ome_type(page.description, result.dtype)}
        if _X_RESOLUTION in page.tags and _Y_RESOLUTION in page.tags:
            resolution = [page.tags[code].value for code in (_X_RESOLUTION, _Y_RESOLUTION)]
            settings |= (
                {"resolution": resolution, "resolutionunit": page.resolutionunit}
                if np.all(resolution)
                else {}
            )
        if bits:  # packed pixels can be written only uncompressed
            return settings | {"bitspersample": bits}
        tile = (page.tilelength, page.tilewidth) if page.is_tiled else None
        return settings | {
            "compression": compression,
            "predictor": page.predictor != 1 and compression != COMPRESSION.NONE,
            "tile": tile,
        }


class File(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.tiff = tifffile.TiffFile(path, _multifile=False)
        try:
            if self.tiff.is_ome and any(page is None for series in self.tiff.series for page in series):
                self.tiff.close()  # one part of a set of files, which stands for its own pages
                self.tiff = tifffile.TiffFile(path, is_ome=False)
            levels = {id(level): level for series in self.tiff.series for level in series.levels}
            self.layouts = [_Layout(self.tiff, level) for level in levels.values()]
            self.series = [layout.frames for layout in self.layouts]
            self._check_chain()
        except BaseException:
            self.close()
            raise

    def _check_chain(self) -> None:
        """The reader passes over a broken list of pages, which would leave the result short of frames."""
        handle, form = self.tiff.filehandle, self.tiff.tiff
        handle.seek(self.tiff.pages.next_page_offset or 0)
        claimed = (self.tiff.imagej_metadata or {}).get("images", 0)
        if any(handle.read(form.offsetsize)) or sum(layout.numbers.size for layout in self.layouts) < claimed:
            raise FileError("it is truncated or damaged: some of its pages are missing")

    def metadata(self) -> Metadata:
        page = self.layouts[0].page
        inches = _INCHES.get(page.resolutionunit) if _X_RESOLUTION in page.tags else None
        dpi = (page.resolution[0] / inches, page.resolution[1] / inches) if inches else None
        return Metadata(page.iccprofile, exif.extract(self.path), dpi)

    def rewrite(self, target: Path, process: Process) -> None:
        results = {layout: process(layout.frames) for layout in self.layouts}
        size = sum(math.prod(series.shape) * series.dtype.itemsize for series in results.values())
        whole = all(
            layout.series.is_truncated or (layout.series.kind == "imagej" and layout.series.dataoffset)
            for layout in self.layouts
        )
        big = self.tiff.is_bigtiff or (size > _CLASSIC_BYTES and not whole)
        with (
            tempfile.TemporaryDirectory(dir=target.parent) as spool,
            tifffile.TiffWriter(target, bigtiff=big, byteorder=self.tiff.byteorder, ome=False) as writer,
        ):
            streams = {layout: layout.pages_of(result, Path(spool)) for layout, result in results.items()}
            if whole:  # ImageJ takes all pixels to follow the first page's
                for layout, pages in streams.items():
                    writer.write(
                        pages,
                        shape=(layout.numbers.size, *layout.page.shape),
                        dtype=results[layout].dtype,
                        truncate=layout.series.is_truncated,
                        **layout.settings(layout.page, results[layout]),
                    )
            else:
                self._write_pages(writer, streams, results)
        if any(code in layout.page.tags for layout in self.layouts for code in exif.DIRECTORIES):
            exif.attach(target, self.path)

    def _write_pages(
        self,
        writer: tifffile.TiffWriter,
        streams: dict[_Layout, Iterator[np.ndarray]],
        results: dict[_Layout, Series],
    ) -> None:
        owners = {
            page.offset: (layout, number) for layout in streams for number, page in enumerate(layout.series)
        }
        written = dict.fromkeys(streams, 0)
        for listed in self.tiff.pages:
            parent = listed.aspage()
            children = [child.aspage() for child in parent.pages or ()]
            for page in (parent, *children):
                layout, number = owners.get(page.offset, (None, None))
                if layout is None or number != written[layout]:
                    raise FileError("its description leaves out or reorders pages, which is not supported")
                written[layout] += 1
                writer.write(
                    next(streams[layout]),
                    subifds=len(children) or None if page is parent else None,
                    **layout.settings(page, results[layout]),
                )

    def close(self) -> None:
        self.tiff.close()


def write(target: Path, series: Series, process: Process, metadata: Metadata) -> None:
    result, (channels, *plane) = process(series), series.shape[-3:]
    colours = 4 if series.inks else 3 if channels - len(series.alpha) == 3 else 1
    with tifffile.TiffWriter(
        target, bigtiff=math.prod(series.shape) * result.dtype.itemsize > _CLASSIC_BYTES
    ) as writer:
        writer.write(
            (interleaved(result[index]) for index in np.ndindex(series.stack)),
            shape=(*series.stack, *plane, *[channels] * (channels > 1)),
            dtype=result.dtype,
            photometric={1: "minisblack", 3: "rgb", 4: "separated"}[colours],
            planarconfig="contig" if channels > 1 else None,
            extrasamples=[
                "unassalpha" if c in series.alpha else "unspecified" for c in range(colours, channels)
            ]
            or None,
            bitspersample=result.bits,
            iccprofile=metadata.icc_profile,
            resolution=metadata.dpi,
        )
    if metadata.exif:
        exif.attach(target, metadata.exif)
