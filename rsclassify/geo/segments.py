"""The compressed tiles of a GeoTIFF, made apart from their file.

GDAL lays a file out and tags it, but its DEFLATE takes over three times as long as ISA-L's for the same size, and it
takes no tile that a worker thread or another machine has already compressed.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import deflate
import numpy as np
from isal import isal_zlib
from rasterio.windows import Window
from tifffile import TiffFile, TiffPage


class Segment(NamedTuple):
    """One tile of one band, and its place among the tiles."""

    band: int
    row: int
    column: int
    data: bytes


def compress(array: np.ndarray, window: Window, tile: tuple[int, int]) -> list[Segment]:
    """(bands, rows, columns) of a window whose tiles are whole, or end at the raster's edge."""
    (rows, columns), (first_row, first_column) = tile, _corner(window, tile)
    segments = []
    for band, row, column in np.ndindex(len(array), -(-window.height // rows), -(-window.width // columns)):
        part = array[band, row * rows : (row + 1) * rows, column * columns : (column + 1) * columns]
        if part.shape != tile:
            edge, part = part, np.zeros(tile, part.dtype)
            part[: len(edge), : edge.shape[1]] = edge
        data = isal_zlib.compress(np.ascontiguousarray(part).data, 1)
        segments.append(Segment(band, first_row + row, first_column + column, data))
    return segments


@dataclass(frozen=True, eq=False)
class Tiles:
    """Those of a finished file of ours. Any thread may read them."""

    path: Path
    shape: tuple[int, int]
    tile: tuple[int, int]
    dtype: Any
    spans: np.ndarray  # (bands, rows, columns, 2): where each is in the file, and its size

    @classmethod
    def of(cls, path: Path) -> Tiles:
        with TiffFile(path) as file:
            page = file.pages.first
            spans = np.column_stack([page.dataoffsets, page.databytecounts]).reshape(*_layout(page), 2)
            return cls(path, (page.imagelength, page.imagewidth), (page.tilelength, page.tilewidth), page.dtype, spans)

    def segments(self, window: Window | None = None) -> Iterator[Segment]:
        """All, in the order of the index. They are placed as in a larger raster of which this is the `window`."""
        first_row, first_column = _corner(window, self.tile) if window else (0, 0)
        with open(self.path, "rb") as file:
            for band, row, column in np.ndindex(self.spans.shape[:3]):
                yield Segment(band, first_row + row, first_column + column, _data(file, *self.spans[band, row, column]))

    def read(self, band: int, window: Window) -> np.ndarray:
        """(rows, columns) of one band. The window starts within the raster, and is cut at its edges."""
        (rows, columns), (top, left) = self.tile, (window.row_off, window.col_off)
        bottom, right = np.minimum((top + window.height, left + window.width), self.shape)
        spans = self.spans[band, top // rows : -(-bottom // rows), left // columns : -(-right // columns)]
        whole = np.empty((len(spans), rows, spans.shape[1], columns), self.dtype)
        with open(self.path, "rb") as file:
            for row, column in np.ndindex(spans.shape[:2]):
                data = deflate.zlib_decompress(_data(file, *spans[row, column]), rows * columns * whole.itemsize)
                whole[row, :, column] = np.frombuffer(data, self.dtype).reshape(self.tile)
        image = whole.reshape(len(spans) * rows, -1)[top % rows :, left % columns :]
        return np.ascontiguousarray(image[: bottom - top, : right - left])


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Segment], None]]:
    """Fill a band-interleaved TIFF that has no tiles yet, in any order. They enter its index at the end."""

    def append(segment: Segment) -> None:
        place = segment.band, segment.row, segment.column
        offsets[place], sizes[place] = file.filehandle.tell(), len(segment.data)
        file.filehandle.write(segment.data)

    with TiffFile(path, mode="r+") as file:
        page = file.pages.first
        offsets, sizes = np.zeros((2, *_layout(page)), np.int64)
        file.filehandle.seek(0, os.SEEK_END)
        yield append
        for tag, values in (("TileOffsets", offsets), ("TileByteCounts", sizes)):
            page.tags[tag].overwrite(values.ravel().tolist(), dtype="Q" if file.is_bigtiff else "I")


def _data(file: Any, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _corner(window: Window, tile: tuple[int, int]) -> tuple[int, int]:
    assert not (window.row_off % tile[0] or window.col_off % tile[1])
    return window.row_off // tile[0], window.col_off // tile[1]


def _layout(page: TiffPage) -> tuple[int, int, int]:
    """The index lists tiles band by band, then row by row."""
    return page.samplesperpixel, -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
