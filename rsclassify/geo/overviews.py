"""Overviews: each halves the resolution, by the commonest label or the mean of four pixels, leaving out nodata."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.geo.geotiffs import TILE_SIDE, Content, create_frame
from rsclassify.geo.grid import Grid
from rsclassify.geo.segments import Segment, Tiles, appending, compress
from rsclassify.kernels.loading import kernel
from rsclassify.pool import in_parallel

_TILE = TILE_SIDE, TILE_SIDE


def pyramid(path: Path, grid: Grid, content: Content, workers: int) -> list[Tiles]:
    """A raster in square tiles, then its overviews down to one of a single tile. New files go beside it."""
    full = Tiles.of(path)
    levels = [full if full.tile == _TILE else _derive(full, grid, content, workers)]
    while max(levels[-1].shape) > TILE_SIDE:
        # Rounding keeps every pixel within half its size of its true place.
        height, width = (max(round(side / 2 ** len(levels)), 1) for side in grid.shape)
        levels.append(_derive(levels[-1], replace(grid, height=height, width=width), content, workers))
    return levels


def _derive(source: Tiles, grid: Grid, content: Content, workers: int) -> Tiles:
    """The grid has the source's shape, or half of it."""
    path, step = source.path.with_name(f"{grid.height}x{grid.width}.tif"), 1 if grid.shape == source.shape else 2

    def work(place: tuple[int, ...]) -> Segment:
        band, top, left = place[0], place[1] * TILE_SIDE, place[2] * TILE_SIDE
        image = source.read(band, Window(left * step, top * step, TILE_SIDE * step, TILE_SIDE * step))
        image = _halved(image, content.nodata, bool(content.classes)) if step > 1 else image
        return compress(image[None], Window(left, top, *image.shape[::-1]), _TILE)[0]._replace(band=band)

    places = np.ndindex(len(content.bands), *(-(-side // TILE_SIDE) for side in grid.shape))
    create_frame(path, grid, content, _TILE)
    with appending(path) as append, in_parallel(work, places, workers) as segments:
        for segment in segments:
            append(segment)
    return Tiles.of(path)


def _halved(image: np.ndarray, nodata: float, labels: bool) -> np.ndarray:
    """An odd last row or column makes pixels of its own."""
    odd = [(0, side % 2) for side in image.shape]
    image = np.pad(image, odd, "edge") if np.any(odd) else image
    out, missing = np.empty(np.array(image.shape) // 2, image.dtype), np.array([nodata], image.dtype)
    if labels:
        _commonest(image, missing, out)
    else:
        _mean(image, missing, 0.5 if image.dtype.kind in "iu" else 0.0, out)
    return out


def _four(image: Any, row: int, column: int) -> Any:
    top, left, one = np.uint64(2 * row), np.uint64(2 * column), np.uint64(1)
    return image[top, left], image[top, left + one], image[top + one, left], image[top + one, left + one]


@kernel
def _commonest(image: Any, missing: Any, out: Any) -> None:
    """In a tie, the first in reading order."""
    nodata = missing[0]
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            a, b, c, d = _four(image, row, column)
            best = a if a != nodata else b if b != nodata else c if c != nodata else d
            best = c if (c != nodata) & (c == d) else best
            best = b if (b != nodata) & ((b == c) | (b == d)) else best
            out[row, column] = a if (a != nodata) & ((a == b) | (a == c) | (a == d)) else best


@kernel
def _mean(image: Any, missing: Any, rounding: float, out: Any) -> None:
    nodata, zero = missing[0], np.float32(0)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            a, b, c, d = _four(image, row, column)
            total, count = _add(a, nodata, _add(b, nodata, _add(c, nodata, _add(d, nodata, (zero, zero)))))
            out[row, column] = total / count + np.float32(rounding) if count else np.float32(nodata)


def _add(value: Any, nodata: Any, sums: Any) -> Any:
    present = (value != nodata) & (value == value)  # NaN equals nothing
    return sums[0] + (np.float32(value) if present else np.float32(0)), sums[1] + np.float32(present)
