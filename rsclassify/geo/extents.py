"""The areas that `--aoi` keeps and `--mask` leaves out."""

import os
import re
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from rsclassify.errors import InputError, OptionError
from rsclassify.geo.alignment import placed
from rsclassify.geo.grid import Grid
from rsclassify.geo.layers import Layer, describe, named_layers
from rsclassify.geo.outlines import Outlines
from rsclassify.geo.vectors import Shapes, is_vector, lay_on, read_shapes
from rsclassify.options import number


def open_mask(source: Any) -> Shapes | Layer:
    if is_vector(source):
        return read_shapes(source)
    name, layers = named_layers(source)
    if len(layers) > 1:
        raise InputError(f"The mask {name} has {len(layers)} bands. Give one, non-zero where it covers.")
    return layers[0]


def read_mask(source: Any, grid: Grid) -> Layer | Outlines:
    """A mask that misses the scene is no fault when its CRS is known: it may serve a whole batch."""
    mask = open_mask(source)
    return lay_on(mask, grid, must_overlap=mask.crs is None) if isinstance(mask, Shapes) else mask


def open_area(source: Any) -> list[float] | Shapes | Layer:
    """The edges of a box, polygons, or a band of a raster."""
    if isinstance(source, tuple | list) or (isinstance(source, str) and re.fullmatch(r"[-+\d.eE,\s]+", source)):
        edges = re.split(r"[,\s]+", source.strip()) if isinstance(source, str) else source
        if len(edges) != 4:
            raise OptionError(f"--aoi '{source}' is not a box. Give XMIN,YMIN,XMAX,YMAX in the image's CRS.")
        return [number(edge, "--aoi") for edge in edges]
    return read_shapes(source) if is_vector(source) else describe(os.fspath(source))[0]


def read_area(source: Any, grid: Grid) -> tuple[Window, Outlines | None]:
    """The window that holds the area, and the area's polygons if it has any."""
    given, area = open_area(source), None
    if isinstance(given, list):
        west, south, east, north = given
        corners = np.array([west, east] * 2), np.repeat([south, north], 2)
        window = grid.window_holding(*grid.to_pixels(*corners, None))
    elif isinstance(given, Shapes):
        area = lay_on(given, grid)
        if not shapely.area(area.geometries).any():
            raise InputError("--aoi holds points or lines, which enclose nothing. Give polygons.")
        window = grid.window_holding(*shapely.get_coordinates(area.geometries[area.touching(grid.window)]).T)
    else:
        window = grid.window_around(placed(given.raster, grid))
    if window is None:
        extent = ",".join(f"{edge:.10g}" for edge in grid.bounds)
        raise InputError(f"--aoi lies outside the image, which spans {extent} ({grid}). Give an area within it.")
    return window, area
