"""A shortcut past GDAL for the commonest multiband file: a local GeoTIFF, interleaved by pixel, plain or DEFLATE.

GDAL passes such a block through its cache one band at a time, which costs a third more than inflating it, and four
times as much as reading a plain one. Here one kernel undoes the predictor and the interleaving together.
"""

import logging
import math
import os
from dataclasses import dataclass
from typing import Any

import deflate
import numpy as np
from rasterio.windows import Window
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, TiffFile

from rsclassify.geo.layers import Layer
from rsclassify.kernels.lanes import unweave
from rsclassify.kernels.loading import kernel

_DEFLATE = (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_AS_STORED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)  # GDAL converts other colour spaces
_RUN_BYTES = 2 << 20  # small blocks are unpacked together, up to this
_CACHED = 256  # pixels that stay in the cache while their bands are drawn out

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it remarks on tags that we leave to GDAL


@dataclass(frozen=True, eq=False)
class Interleaved:
    path: str
    version: tuple[int, ...]  # of the file that the spans were read from
    dtype: np.dtype
    block: tuple[int, int, int]  # rows, columns and bands
    spans: np.ndarray  # (blocks down, blocks across, 2): where each is in the file, and its size
    deflated: bool
    differenced: bool  # each pixel is stored less the one to its left

    @classmethod
    def of(cls, layer: Layer) -> Interleaved | None:
        """Of the layer's file, if it is such a one."""
        raster, block = layer.raster, (*layer.raster.block, layer.band.of)
        if not raster.path.lower().endswith((".tif", ".tiff")):
            return None
        try:
            with TiffFile(raster.path) as file:
                page, version = file.pages.first, _version(file.filehandle)
                spans = np.column_stack([page.dataoffsets, page.databytecounts]).reshape(*page.chunked[:2], 2)
                dtype, deflated = np.dtype(layer.dtype), page.compression in _DEFLATE
                plain = (
                    (page.shape, page.chunks) == ((*raster.grid.shape, layer.band.of), block)
                    and (page.planarconfig, page.fillorder) == (PLANARCONFIG.CONTIG, 1)
                    and (page.bitspersample, dtype.newbyteorder(file.byteorder)) == (8 * dtype.itemsize, dtype)
                    and page.photometric in _AS_STORED
                    and (deflated or page.compression == COMPRESSION.NONE)
                    and page.predictor in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL if deflated else None)
                )
        except Exception:  # whatever tifffile cannot open is left to GDAL
            return None
        differenced = page.predictor == PREDICTOR.HORIZONTAL
        return cls(raster.path, version, dtype, block, spans, deflated, differenced) if plain else None

    def read(self, numbers: list[int], window: Window) -> np.ndarray | None:
        """(bands, rows, columns) of a window of whole blocks; None if one is absent or damaged, which GDAL handles."""
        (rows, columns, bands), bits = self.block, f"u{self.dtype.itemsize}"
        if len(set(numbers)) < len(numbers):
            return None
        out = np.empty((len(numbers), window.height, window.width), bits)
        places, sums = np.full(bands + 8, -1), np.empty(bands + 8, bits)
        places[np.subtract(numbers, 1)] = np.arange(len(numbers)) * out[0].size
        together = max(_RUN_BYTES // (math.prod(self.block) * self.dtype.itemsize), 1)
        spans = self.spans[window.row_off // rows :, window.col_off // columns :][: math.ceil(window.height / rows)]
        try:
            with open(self.path, "rb", buffering=0) as file:
                if _version(file) != self.version:
                    return None
                for down in range(0, len(spans), together):
                    top, height = down * rows, min(together * rows, window.height - down * rows)
                    for across, left in enumerate(range(0, window.width, columns)):
                        data = self._run(file, spans[down : down + together, across].tolist())
                        pixels = np.frombuffer(data, bits, height * columns * bands).reshape(height, columns, bands)
                        corner, width = top * window.width + left, min(columns, window.width - left)
                        _unpack(pixels, self.differenced, sums, places, corner, width, out)
        except OSError, ValueError, deflate.DeflateError:
            return None
        return out.view(self.dtype)

    def _run(self, file: Any, spans: list[list[int]]) -> bytes | bytearray:
        """Blocks that lie one above the other. Only the last may be short, as the last strip of a file is."""
        whole, start = math.prod(self.block) * self.dtype.itemsize, spans[0][0]
        if not all(offset and 0 < size < 2 * whole + 1024 for offset, size in spans):
            raise ValueError("a block is absent, or of no likely size")
        if not self.deflated and all(span == [start + n * whole, whole] for n, span in enumerate(spans)):
            spans = [[start, len(spans) * whole]]
        blocks = []
        for offset, size in spans:
            file.seek(offset)
            blocks.append(deflate.zlib_decompress(file.read(size), whole) if self.deflated else file.read(size))
        if any(len(block) != whole for block in blocks[:-1]):
            raise ValueError("a block is cut short")
        return b"".join(blocks) if len(blocks) > 1 else blocks[0]


def _version(file: Any) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


@kernel
def _unpack(pixels: Any, differenced: bool, sums: Any, places: Any, corner: int, width: int, out: Any) -> None:
    """Band b of the first `width` columns goes to `out`, from flat position `places[b] + corner`, if it has a place."""
    rows, columns, bands = pixels.shape
    for row in range(rows):
        sums[:] = 0
        # Eight bands are taken at once, which must not reach past the last pixel.
        squared = min(width, (rows - row) * columns - 7) // 8 * 8
        for first in range(0, squared, _CACHED):
            for band in range(0, bands, 8):
                for column in range(first, min(first + _CACHED, squared), 8):
                    source = pixels, (row * columns + column) * bands + band, bands
                    shift = corner + row * out.shape[2] + column
                    if differenced:
                        unweave(source, sums[band:], out, places[band:], shift)
                    else:
                        unweave(source, None, out, places[band:], shift)
        for column in range(max(squared, 0), width):
            for band in range(bands):
                sums[band] = pixels[row, column, band] + (sums[band] if differenced else np.uint8(0))
                if places[band] >= 0:
                    out.flat[places[band] + corner + row * out.shape[2] + column] = sums[band]
