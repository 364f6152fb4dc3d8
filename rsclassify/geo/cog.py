"""Laying out a Cloud Optimized GeoTIFF from tiles that are already compressed, as GDAL's COG driver documents it.

The driver itself decodes and compresses everything again, which takes three times as long as making the map.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tifffile import DATATYPE, TiffFile

from rsclassify.geo.geotiffs import Content
from rsclassify.geo.grid import Grid
from rsclassify.geo.overviews import pyramid
from rsclassify.geo.segments import Tiles

Directory = dict[int, tuple[int, int, bytes]]  # by code: type, count and value

_SUBFILE_TYPE, _OFFSETS, _SIZES, _FIRST_GEOGRAPHIC, _NODATA = 254, 324, 325, 33550, 42113
_LARGEST_CLASSIC = 4e9
_STRUCTURE = (
    "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    "BLOCK_TRAILER=LAST_4_BYTES_REPEATED\n{}KNOWN_INCOMPATIBLE_EDITION=NO\n "
)


def make_cog(plain: Path, path: Path, grid: Grid, content: Content, workers: int) -> None:
    """From a finished raster, which is used up. Its folder serves for scratch files."""
    levels = pyramid(plain, grid, content, workers)
    _lay_out(path, plain, levels)
    for file in {plain, *(level.path for level in levels)}:
        file.unlink()


def _lay_out(path: Path, described: Path, levels: Sequence[Tiles]) -> None:
    """The pixels of `levels`, the full image and then its overviews, with the place and metadata of `described`."""
    directories = [
        {code: tag for code, tag in _tags(level.path).items() if code < _FIRST_GEOGRAPHIC or code == _NODATA}
        for level in levels
    ]
    directories[0] |= {code: tag for code, tag in _tags(described).items() if code >= _FIRST_GEOGRAPHIC}
    for overview in directories[1:]:
        overview[_SUBFILE_TYPE] = DATATYPE.LONG, 1, struct.pack("<I", 1)
    # The smallest overview comes first, and each tile lies between its size and its last four bytes again.
    sizes = [level.spans[..., 1].ravel() for level in levels]
    totals = np.array([(each + 8).sum() for each in sizes])
    big = totals.sum() > _LARGEST_CLASSIC

    def header(length: int) -> bytes:
        starts = length + totals.sum() - totals.cumsum()
        for tags, start, size in zip(directories, starts, sizes, strict=True):
            offsets = (start + (size + 8).cumsum() - size - 4).astype("<u8" if big else "<u4")
            tags[_OFFSETS] = DATATYPE.LONG8 if big else DATATYPE.LONG, len(size), offsets.tobytes()
            tags[_SIZES] = DATATYPE.LONG, len(size), size.astype("<u4").tobytes()
        return _header(directories, big, banded=len(levels[0].spans) > 1)

    with open(path, "wb") as file:
        file.write(header(len(header(0))))
        for level in reversed(levels):
            for segment in level.segments():
                file.writelines((struct.pack("<I", len(segment.data)), segment.data, segment.data[-4:]))


def _tags(path: Path) -> Directory:
    tags: Directory = {}
    with TiffFile(path) as file:
        for tag in file.pages.first.tags:
            file.filehandle.seek(tag.valueoffset)
            tags[tag.code] = tag.dtype, tag.count, file.filehandle.read(tag.valuebytecount)
    return tags


def _header(directories: Sequence[Directory], big: bool, banded: bool) -> bytes:
    """The directories come before the values that do not fit in them, so that a reader's first request finds all."""
    count, offset, room = ("Q", "Q", 8) if big else ("H", "I", 4)
    structure = _STRUCTURE.format("INTERLEAVE=BAND\n" if banded else "")
    ghost = _even(f"GDAL_STRUCTURAL_METADATA_SIZE={len(structure):06} bytes\n{structure}".encode())
    magic = b"II+\0\x08\0\0\0" if big else b"II*\0"
    entry = struct.Struct(f"<HH{offset}{room}s")
    lengths = [struct.calcsize(f"<{count}{offset}") + len(tags) * entry.size for tags in directories]
    *places, end = np.cumsum([len(magic) + room + len(ghost), *lengths]).tolist()
    head, values = bytearray(magic + struct.pack(f"<{offset}", places[0]) + ghost), bytearray()
    for tags, following in zip(directories, [*places[1:], 0], strict=True):
        head += struct.pack(f"<{count}", len(tags))
        for code, (kind, number, value) in sorted(tags.items()):
            fits = len(value) <= room
            head += entry.pack(code, kind, number, value if fits else struct.pack(f"<{offset}", end + len(values)))
            values += b"" if fits else _even(value)
        head += struct.pack(f"<{offset}", following)
    return bytes(head + values)


def _even(data: bytes) -> bytes:
    return data + b"\0" * (len(data) % 2)
