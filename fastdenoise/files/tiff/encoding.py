"""From a page's pixels to the bytes of its strips or tiles, through the codecs of tifffile and imagecodecs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PREDICTOR

_LOSSLESS = {
    COMPRESSION[name]
    for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "ZSTD_DEPRECATED", "LZMA")
}


class Encoding(NamedTuple):
    dtype: np.dtype  # in the file's byte order
    bits: int  # of a sample
    compression: int
    predictor: int
    shaped: tuple[int, ...]  # (separate samples, depth, rows, columns, interleaved samples)
    segment: tuple[int, int, int]  # depth, rows and columns
    tiled: bool

    @classmethod
    def like(cls, page: Any, dtype: np.dtype, bits: int | None, widened: bool) -> "Encoding":
        """As near to a page's own as these pixels allow. Lossy compression would undo the denoising, so it goes."""
        compression = page.compression if page.compression in _LOSSLESS else COMPRESSION.ADOBE_DEFLATE
        predictor = PREDICTOR.NONE
        predicted = page.predictor != PREDICTOR.NONE or compression != page.compression
        if predicted and not bits and compression not in (COMPRESSION.NONE, COMPRESSION.PACKBITS):
            predictor = {"f": PREDICTOR.FLOATINGPOINT, "c": PREDICTOR.NONE}.get(
                dtype.kind, PREDICTOR.HORIZONTAL
            )
        segment = (1, page.rowsperstrip or page.imagelength, page.imagewidth)
        if page.is_tiled:
            segment = (page.tiledepth, page.tilelength, page.tilewidth)
        return cls(
            dtype.newbyteorder(page.parent.byteorder),
            bits or 8 * dtype.itemsize,
            compression,
            predictor,
            (*page.shaped[:-1], 3) if widened else page.shaped,
            segment,
            page.is_tiled,
        )

    @property
    def sample_format(self) -> int:
        return {"u": 1, "i": 2, "f": 3, "c": 6}[self.dtype.kind]

    def is_that_of(self, page: Any) -> bool:
        own = (
            page.bitspersample,
            page.sampleformat,
            page.compression,
            page.predictor,
            page.shaped,
            page.fillorder,
        )
        return own == (self.bits, self.sample_format, self.compression, self.predictor, self.shaped, 1)

    @property
    def _grid(self) -> tuple[int, ...]:
        counts = (math.ceil(side / step) for side, step in zip(self.shaped[1:4], self.segment, strict=True))
        return (self.shaped[0], *counts)

    @property
    def segment_count(self) -> int:
        return math.prod(self._grid)

    def raw_sizes(self) -> list[int]:
        """Of each segment, in bytes, before compression. Tiles are padded, and the last strip is not."""
        depth, rows, columns = self.segment
        row_bytes = math.ceil(columns * self.shaped[4] * self.bits / 8)
        if self.tiled:
            return [depth * rows * row_bytes] * self.segment_count
        strips = [min(rows, self.shaped[2] - top) * row_bytes for top in range(0, self.shaped[2], rows)]
        return strips * (self.segment_count // len(strips))

    def _encode(self, block: np.ndarray) -> bytes:
        block = np.ascontiguousarray(block, self.dtype.newbyteorder("="))
        if self.bits < 8 * self.dtype.itemsize:
            data = imagecodecs.packints_encode(block, self.bits, runlen=math.prod(block.shape[-2:]))
        else:
            block = tifffile.TIFF.PREDICTORS[self.predictor](block, axis=-2)
            # The floating-point predictor puts the bytes in an order of its own.
            data = (
                block if self.predictor == PREDICTOR.FLOATINGPOINT else block.astype(self.dtype, copy=False)
            ).tobytes()
        if self.compression == COMPRESSION.PACKBITS:  # no run may cross the end of a row
            return bytes(
                imagecodecs.packbits_encode(np.frombuffer(data, "u1").reshape(math.prod(block.shape[:2]), -1))
            )
        return bytes(tifffile.TIFF.COMPRESSORS[self.compression](data))

    def segments(self, pixels: np.ndarray) -> Iterator[bytes]:
        pixels = pixels.reshape(self.shaped)
        for plane, *corner in np.ndindex(self._grid):
            spans = (slice(at * step, (at + 1) * step) for at, step in zip(corner, self.segment, strict=True))
            block = pixels[plane, *spans]
            if self.tiled and block.shape[:3] != self.segment:
                growth = np.subtract((*self.segment, block.shape[3]), block.shape)
                block = np.pad(block, [(0, extra) for extra in growth])
            yield self._encode(block)
