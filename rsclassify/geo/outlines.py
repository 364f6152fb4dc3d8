"""Geometries in a grid's pixel coordinates, burnt window by window with the same result as all at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from rsclassify.geo.datasets import pixel_space_allowed
from rsclassify.hashing import digest


@dataclass(frozen=True, eq=False)
class Outlines:
    geometries: np.ndarray  # of shapely geometries, with x as column and y as row

    def touching(self, window: Window) -> np.ndarray:
        """In ascending order, the geometries whose bounding boxes meet the window."""
        left, top, right, bottom = self._bounds.T
        across = (right >= window.col_off) & (left <= window.col_off + window.width)
        return np.flatnonzero(across & (bottom >= window.row_off) & (top <= window.row_off + window.height))

    def crowded(self, chosen: np.ndarray) -> np.ndarray:
        """Those of the chosen geometries that could share a pixel with another."""
        left, top, right, bottom = self._bounds[chosen].T
        boxes = shapely.box(np.floor(left), np.floor(top), np.floor(right) + 0.9, np.floor(bottom) + 0.9)
        one, other = shapely.STRtree(boxes).query(boxes)
        return chosen[np.unique(one[one != other])]

    def burn(self, window: Window, chosen: np.ndarray) -> np.ndarray:
        """For each pixel, the last of the chosen geometries that holds its centre, or -1."""
        burnt = np.full((window.height, window.width), -1, np.int32)
        is_point = shapely.get_type_id(self.geometries[chosen]) == shapely.GeometryType.POINT
        if len(chosen) and is_point.all():
            columns, rows = (np.floor(self._bounds[chosen, :2]) - (window.col_off, window.row_off)).astype(int).T
            inside = (columns >= 0) & (columns < window.width) & (rows >= 0) & (rows < window.height)
            burnt[rows[inside], columns[inside]] = chosen[inside]
        elif len(chosen):
            shapes = zip(self._mappings(chosen), chosen.tolist(), strict=True)
            with pixel_space_allowed():
                rasterize(shapes, out=burnt, transform=Affine.translation(window.col_off, window.row_off))
        return burnt

    def cover(self, window: Window) -> np.ndarray:
        return self.burn(window, self.touching(window)) >= 0

    @cached_property
    def digest(self) -> str:
        return digest(b"".join(shapely.to_wkb(self.geometries)))

    @cached_property
    def _bounds(self) -> np.ndarray:
        return shapely.bounds(self.geometries)

    def _mappings(self, chosen: np.ndarray) -> list[Any]:
        # Ten times as fast as shapely's __geo_interface__.
        return [orjson.loads(text) for text in shapely.to_geojson(self.geometries[chosen])]
