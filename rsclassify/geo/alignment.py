"""Bringing a raster's pixels onto another grid, with the same result for any window."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from affine import Affine
from rasterio.enums import Resampling
from rasterio.warp import reproject
from rasterio.windows import Window

from rsclassify.errors import InputError, shown
from rsclassify.geo.datasets import pixel_space_allowed, reading
from rsclassify.geo.decoding import Decoder, Patch
from rsclassify.geo.grid import Grid, grown, moved, overlap, within
from rsclassify.geo.layers import Raster

_WARP_WIDTH = 256  # GDAL interpolates coordinates along rows, so each pixel is always warped in the same run of columns
_PLANE = 'LOCAL_CS["plane",UNIT["metre",1]]'


def placed(raster: Raster, grid: Grid) -> Grid:
    """The raster's grid, completed from `grid` where it lacks a CRS or all georeferencing."""
    own = raster.grid
    if own.georeferenced == grid.georeferenced:
        return replace(own, crs=own.crs if own.crs and grid.crs else grid.crs)
    if own.shape == grid.shape:
        return grid
    raise InputError(
        f"{shown(raster.path)} ({own}) cannot be laid on the image ({grid}), because only one of them is "
        "georeferenced. "
        "Georeference both, or give them the same size."
    )


class Aligner:
    def __init__(self, decoder: Decoder, grid: Grid, resampling: str = "nearest") -> None:
        self.decoder, self.grid, self._resampling = decoder, grid, Resampling[resampling]
        self._source = placed(decoder.raster, grid)
        self._to_source = ~self._source.transform @ grid.transform
        a, b, c, d, e, f = self._to_source[:6]
        upright = self._source.crs == grid.crs and max(abs(b), abs(d)) * max(grid.shape) < 1e-6
        coincident = upright and np.allclose([a, e, c - round(c), f - round(f)], [1, 1, 0, 0], rtol=0, atol=1e-9)
        self._shift = (round(c), round(f)) if coincident else None
        self._by_index = coincident or (upright and resampling == "nearest")
        self.dtype = decoder.dtype if self._by_index else np.result_type(decoder.dtype, np.float32)
        self.steps = (abs(e), abs(a)) if upright else self._steps()  # source rows and columns for one of the grid's

    def request(self, window: Window) -> Callable[[], Patch]:
        """The window may reach past either grid. What the raster does not cover is invalid."""
        if self._shift and overlap(own := moved(window, *self._shift), self._source.window) == own:
            return self.decoder.request(own)
        return self._index(window) if self._by_index else self._warp(window)

    def _blank(self, window: Window) -> Patch:
        shape = window.height, window.width
        return np.zeros((len(self.decoder.layers), *shape), self.dtype), np.zeros(shape, bool)

    def _index(self, window: Window) -> Callable[[], Patch]:
        a, _, c, _, e, f = self._to_source[:6]
        rows, down = _nearest(window.row_off, window.height, e, f, self._source.height)
        columns, across = _nearest(window.col_off, window.width, a, c, self._source.width)
        if not len(rows) or not len(columns):
            return lambda: self._blank(window)
        top, left = int(rows.min()), int(columns.min())
        decoded = self.decoder.request(Window(left, top, int(columns.max()) + 1 - left, int(rows.max()) + 1 - top))

        def finish() -> Patch:
            values, valid = (_take(_take(part, columns - left, -1), rows - top, -2) for part in decoded())
            if valid.shape == (window.height, window.width):
                return values, valid
            patch = self._blank(window)
            patch[0][:, down, across], patch[1][down, across] = values, valid
            return patch

        return finish

    def _warp(self, window: Window) -> Callable[[], Patch]:
        patch = self._blank(window)
        for left in range(window.col_off // _WARP_WIDTH * _WARP_WIDTH, window.col_off + window.width, _WARP_WIDTH):
            run = Window(left, window.row_off, _WARP_WIDTH, window.height)
            warped, shared = self._warped(self.grid.crop(run)), overlap(run, window)
            if warped is not None:
                patch[0][:, *within(shared, window)] = warped[:, *within(shared, run)]
                patch[1][within(shared, window)] = ~np.isnan(warped[:, *within(shared, run)]).any(axis=0)
        return lambda: patch

    def _warped(self, target: Grid) -> np.ndarray | None:
        needed = self._source.window_around(target)
        if needed is None:
            return None
        needed = overlap(grown(needed, 2 + 2 * math.ceil(max(self.steps))), self._source.window)
        values, valid = self.decoder.request(needed)()
        warped = np.empty((len(values), *target.shape), self.dtype)
        # Flipping both grids keeps rasterio from taking a pixel-space transform for a missing one.
        frame = Affine.identity() if self.grid.crs else Affine.scale(2, -2)
        with reading(self.decoder.raster.path), pixel_space_allowed():
            reproject(
                np.where(valid, values, np.nan).astype(self.dtype),
                warped,
                src_transform=frame @ self._source.crop(needed).transform,
                src_crs=self._source.crs or _PLANE,
                src_nodata=np.nan,
                dst_transform=frame @ target.transform,
                dst_crs=target.crs or _PLANE,
                dst_nodata=np.nan,
                resampling=self._resampling,
                # Left to itself, GDAL sizes its kernel anew for each window.
                XSCALE=1 / self.steps[1],
                YSCALE=1 / self.steps[0],
            )
        return warped

    def _steps(self) -> tuple[float, float]:
        middle = self.grid.to_ground(
            self.grid.width / 2 + np.array([0, 1, 0]), self.grid.height / 2 + np.array([0, 0, 1])
        )
        columns, rows = self._source.to_pixels(*middle, self.grid.crs)
        steps = np.nan_to_num(np.hypot(columns[1:] - columns[0], rows[1:] - rows[0]), nan=1, posinf=1)
        return float(steps[1]), float(steps[0])


def _nearest(start: int, count: int, step: float, origin: float, size: int) -> tuple[np.ndarray, slice]:
    """The source pixel under each centre that the source covers, and which centres those are."""
    nearest = np.floor((np.arange(start, start + count) + 0.5) * step + origin + 1e-6).astype(np.intp)
    inside = np.flatnonzero((nearest >= 0) & (nearest < size))
    return nearest[inside], slice(inside[0], inside[-1] + 1) if len(inside) else slice(0)


def _take(array: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    in_place = len(positions) == array.shape[axis] and np.array_equal(positions, np.arange(len(positions)))
    return array if in_place else array.take(positions, axis=axis, mode="clip")
