"""The grid on which maps are joined."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.windows import Window

from rsclassify.batches.options import Joining
from rsclassify.errors import InputError, OptionError, listing, warn
from rsclassify.geo.datasets import reading
from rsclassify.geo.grid import Grid, crs_name, reproject_points
from rsclassify.geo.maps import ClassMap

_MOST_PIXELS, _MOST_GROWTH = 1 << 32, 100  # a mosaic may pass one of these, but not both


def common_grid(covers: Sequence[ClassMap], joining: Joining) -> Grid:
    """It holds every map, and shares its pixels with the finest one that is in its CRS."""
    grids = list(dict.fromkeys(cover.grid for cover in covers))
    if len(grids) == 1 and joining.crs is None and joining.resolution is None:
        return grids[0]
    crs = _common_crs(covers, joining.crs)
    size = min(_pixel_size(grid, crs) for grid in grids)
    own = [grid for grid in grids if grid.crs == crs]
    if own and joining.resolution is None:
        frame = min(own, key=lambda g: (round(g.resolution[0] / size, 6), -g.width * g.height, g.transform[:6]))
        frame = frame.resampled(size) if frame.resolution[0] > 1.1 * size else frame
    else:
        size = joining.resolution or size
        frame = Grid(crs, Affine.scale(size, -size), 1, 1)
    steps = np.linspace(0, 1, 65)
    places = [
        frame.to_pixels(
            *grid.to_ground(*(a.ravel() for a in np.meshgrid(steps * grid.width, steps * grid.height))), grid.crs
        )
        for grid in grids
    ]
    for grid, place in zip(grids, places, strict=True):
        if not np.isfinite(place).all():
            name = next(cover.path for cover in covers if cover.grid == grid)
            raise OptionError(f"{name} lies outside what {crs_name(crs)} can show. Choose another --crs.")
    every = np.concatenate(places, axis=1)
    (left, top), (right, bottom) = np.floor(every.min(axis=1) + 1e-6), np.ceil(every.max(axis=1) - 1e-6)
    return frame.crop(Window(int(left), int(top), int(right - left), int(bottom - top)))


def _common_crs(covers: Sequence[ClassMap], chosen: Any) -> CRS | None:
    pixels: Counter[CRS | None] = Counter()
    for cover in covers:
        pixels[next((crs for crs in pixels if crs == cover.grid.crs), cover.grid.crs)] += sum(cover.census.pixels)
    for cover in covers:
        if not cover.grid.georeferenced or (cover.grid.crs is None and (len(pixels) > 1 or chosen)):
            raise InputError(
                f"{cover.path} has no CRS, so it cannot be placed. Georeference its scene, and map it again."
            )
    if chosen is not None:
        try:
            with reading(str(chosen)):
                wanted = CRS.from_user_input(chosen)
        except CRSError, InputError, ValueError:
            raise OptionError(
                f"--crs '{chosen}' is not a known CRS. Give one as EPSG:3035, WKT or PROJ text."
            ) from None
        if not (wanted.is_geographic or wanted.is_projected):
            raise OptionError(f"--crs '{chosen}' cannot hold a map. Give a projected or geographic CRS.")
        return wanted
    crs = max(pixels, key=lambda crs: (pixels[crs], crs_name(crs)))
    if len(pixels) > 1:
        warn(f"The maps are in {listing(map(crs_name, pixels))}. The mosaic is in {crs_name(crs)}; choose with --crs.")
    return crs


def _pixel_size(grid: Grid, crs: CRS | None) -> float:
    """The side of a square as large as the grid's middle pixel; the grid's own number where that is near enough."""
    if grid.crs == crs:
        return grid.resolution[0]
    corners = grid.to_ground(grid.width / 2 + np.array([0, 1, 0]), grid.height / 2 + np.array([0, 0, 1]))
    x, y = reproject_points(*corners, grid.crs, crs)
    with np.errstate(invalid="ignore"):
        size = np.sqrt(abs((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])))
    return float(f"{size:.3g}") if abs(size / grid.resolution[0] - 1) > 0.05 else grid.resolution[0]


def check_size(grid: Grid, covers: Sequence[ClassMap]) -> None:
    given = sum(cover.grid.width * cover.grid.height for cover in covers)
    if grid.width * grid.height > max(_MOST_PIXELS, _MOST_GROWTH * given) or max(grid.shape) >= 1 << 31:
        raise OptionError(
            f"The mosaic would be {grid}, from only {given:,} pixels. "
            "Join maps that lie near each other, or give a coarser --resolution, another --crs or an --aoi."
        )
