"""Where pixels lie on the ground, and how much of it each covers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.windows import Window

_AXIS, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999014  # of WGS 84; other ellipsoids differ by under 0.03% in area
_LATTICE = 33
_UNDISTORTED = 0.0025  # within this, as in a UTM zone, a pixel counts at its nominal size


@dataclass(frozen=True)
class Grid:
    crs: CRS | None
    transform: Affine
    width: int
    height: int

    @classmethod
    def of(cls, dataset: Any) -> Grid:
        return cls(dataset.crs or None, dataset.transform, dataset.width, dataset.height)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def georeferenced(self) -> bool:
        return self.crs is not None or not self.transform.is_identity

    @property
    def resolution(self) -> tuple[float, float]:
        return math.hypot(self.transform.a, self.transform.d), math.hypot(self.transform.b, self.transform.e)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, also of a south-up or rotated grid."""
        x, y = self.to_ground(np.array([0, self.width] * 2), np.repeat([0, self.height], 2))
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def crop(self, window: Window) -> Grid:
        moved = self.transform @ Affine.translation(window.col_off, window.row_off)
        return Grid(self.crs, moved, window.width, window.height)

    def resampled(self, resolution: float) -> Grid:
        across, down = (resolution / size for size in self.resolution)
        width, height = (max(math.ceil(n / step - 1e-6), 1) for n, step in ((self.width, across), (self.height, down)))
        return Grid(self.crs, self.transform @ Affine.scale(across, down), width, height)

    def to_ground(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, west, d, e, north = self.transform[:6]
        return a * columns + b * rows + west, d * columns + e * rows + north

    def to_pixels(self, x: np.ndarray, y: np.ndarray, crs: CRS | None) -> tuple[np.ndarray, np.ndarray]:
        """Fractional columns and rows; infinite where the grid's CRS cannot hold a point."""
        x, y = reproject_points(x, y, crs, self.crs)
        a, b, west, d, e, north = self.transform[:6]
        with np.errstate(invalid="ignore"):
            # Subtracting the origin first keeps a point on a pixel's edge exactly there.
            x, y = x - west, y - north
            if b == d == 0:
                return x / a, y / e
            return (e * x - b * y) / (a * e - b * d), (a * y - d * x) / (a * e - b * d)

    def window_around(self, other: Grid) -> Window | None:
        """The part of this grid that another one's outline spans, if any."""
        steps = np.linspace(0, 1, 21)
        columns, rows = (axis.ravel() for axis in np.meshgrid(steps * other.width, steps * other.height))
        return self.window_holding(*self.to_pixels(*other.to_ground(columns, rows), other.crs))

    def window_holding(self, columns: np.ndarray, rows: np.ndarray) -> Window | None:
        finite = np.isfinite(columns) & np.isfinite(rows)
        if not finite.any():
            return None
        left, top = (math.floor(axis[finite].min() + 1e-6) for axis in (columns, rows))
        right, bottom = (math.ceil(axis[finite].max() - 1e-6) for axis in (columns, rows))
        return overlap(Window(left, top, max(right - left, 0), max(bottom - top, 0)), self.window)

    def pixel_hectares(self, window: Window) -> float | np.ndarray | None:
        """The true ground area of each pixel: one number where all are alike, and None without a CRS."""
        lattice = self._hectares
        if not isinstance(lattice, np.ndarray):
            return lattice
        down = _interpolation(window.row_off, window.height, self.height)
        return down @ lattice @ _interpolation(window.col_off, window.width, self.width).T

    @cached_property
    def _hectares(self) -> float | np.ndarray | None:
        """At a lattice of pixels, from the Earth-centred positions of the middles of their sides."""
        if self.crs is None or not (self.crs.is_geographic or self.crs.is_projected):
            return None
        columns, rows = np.meshgrid(*(np.linspace(0.5, size - 0.5, _LATTICE) for size in (self.width, self.height)))
        east, west, south, north = (
            _earth_centred(
                *reproject_points(*self.to_ground(columns.ravel() + x, rows.ravel() + y), self.crs, "EPSG:4326")
            )
            for x, y in ((0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5))
        )
        hectares = np.linalg.norm(np.cross(east - west, south - north), axis=1).reshape(_LATTICE, _LATTICE) / 1e4
        on_earth = np.isfinite(hectares)
        if not on_earth.any():
            return None
        hectares[~on_earth] = np.median(hectares[on_earth])
        if self.crs.is_projected:
            nominal = abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2 / 1e4
            if np.allclose(hectares, nominal, rtol=_UNDISTORTED, atol=0):
                return float(nominal)
        return hectares

    def __str__(self) -> str:
        size = f"{self.width:,} x {self.height:,} pixels"
        if not self.georeferenced:
            return f"{size}, not georeferenced"
        return f"{size} of {self.resolution[0]:.6g} x {self.resolution[1]:.6g}, {crs_name(self.crs)}"

    def to_dict(self) -> dict[str, Any]:
        crs = self.crs.to_string() if self.crs else None
        return {"width": self.width, "height": self.height, "crs": crs, "transform": list(self.transform[:6])}


def crs_name(crs: CRS | None) -> str:
    if crs is None:
        return "no CRS"
    authority = crs.to_authority(confidence_threshold=100)
    name = ":".join(authority) if authority else crs.to_wkt().split('"')[1]
    return "a custom CRS" if name in ("unnamed", "unknown") else name


def overlap(a: Window, b: Window) -> Window | None:
    left, top = max(a.col_off, b.col_off), max(a.row_off, b.row_off)
    right, bottom = min(a.col_off + a.width, b.col_off + b.width), min(a.row_off + a.height, b.row_off + b.height)
    return Window(left, top, right - left, bottom - top) if right > left and bottom > top else None


def share_little(grids: Iterable[Grid], common: Grid) -> bool:
    """Whether the ground that images have in common is less than half of each, as with neighbouring tiles."""
    parts = [(grid.window_around(common) if grid.georeferenced else grid.window, grid) for grid in grids]
    return all(not part or 2 * part.width * part.height < grid.width * grid.height for part, grid in parts)


def moved(window: Window, columns: int, rows: int) -> Window:
    return Window(window.col_off + columns, window.row_off + rows, window.width, window.height)


def grown(window: Window, margin: int) -> Window:
    return Window(
        window.col_off - margin, window.row_off - margin, window.width + 2 * margin, window.height + 2 * margin
    )


def within(inner: Window, outer: Window) -> tuple[slice, slice]:
    """The rows and columns that `inner` takes in an array that covers `outer`."""
    top, left = inner.row_off - outer.row_off, inner.col_off - outer.col_off
    return slice(top, top + inner.height), slice(left, left + inner.width)


def reproject_points(x: np.ndarray, y: np.ndarray, source: Any, target: Any) -> tuple[np.ndarray, np.ndarray]:
    """Unchanged when either CRS is unknown; infinite where a point cannot be transformed."""
    if source is None or target is None or source == target or not len(x):
        return x, y
    try:
        moved_x, moved_y = warp.transform(source, target, x, y)
    except CPLE_BaseError:
        # One impossible point fails the whole call, so halve until it stands alone, within reason.
        if len(x) == 1 or not _any_possible(x, y, source, target):
            return np.full(len(x), np.inf), np.full(len(x), np.inf)
        halves = [reproject_points(x[part], y[part], source, target) for part in np.array_split(np.arange(len(x)), 2)]
        moved_x, moved_y = np.concatenate(halves, axis=1)
    return np.asarray(moved_x), np.asarray(moved_y)


def _any_possible(x: np.ndarray, y: np.ndarray, source: Any, target: Any) -> bool:
    tried = np.linspace(0, len(x) - 1, 9).astype(int)
    return any(np.isfinite(reproject_points(x[[i]], y[[i]], source, target)[0]).all() for i in tried)


def _earth_centred(longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        east, north = np.radians(longitude), np.radians(latitude)
        radius = _AXIS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(north) ** 2)
        ring = radius * np.cos(north)
        return np.stack(
            [ring * np.cos(east), ring * np.sin(east), radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(north)], 1
        )


def _interpolation(start: int, count: int, size: int) -> np.ndarray:
    """(count, lattice) weights of linear interpolation."""
    places = np.arange(start, start + count) * (_LATTICE - 1) / max(size - 1, 1)
    return np.maximum(1 - abs(places[:, None] - np.arange(_LATTICE)), 0)
