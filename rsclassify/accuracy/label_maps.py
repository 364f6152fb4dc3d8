"""Any one-band raster of class codes, from this tool or another: its classes, their areas and its pixels."""

import os
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.accuracy.options import MapReading
from rsclassify.accuracy.streaming import Streaming
from rsclassify.errors import InputError, listing, shown, warn
from rsclassify.geo.datasets import file_name
from rsclassify.geo.grid import Grid
from rsclassify.geo.layers import describe
from rsclassify.geo.legends import raster_legend, read_legend
from rsclassify.geo.maps import ClassMap, is_our_map, open_map
from rsclassify.geo.reader import Block
from rsclassify.geo.scene import Scene, as_categorical
from rsclassify.legend import UNCLASSIFIED_NAME, LandClass, Legend, check_class_count, fold

_WIDEST_TABLE = 1 << 17  # codes that span less are counted and looked up directly


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A pixel's position is that of its class in the legend; then comes Unclassified, and then nodata."""

    path: str
    scene: Scene
    legend: Legend
    values: np.ndarray  # those that the raster holds, sorted
    places: np.ndarray  # the position of each
    pixels: np.ndarray  # of each class, and last of Unclassified
    hectares: np.ndarray | None
    ours: ClassMap | None
    reading: MapReading

    @property
    def name(self) -> str:
        return file_name(self.path)

    @property
    def grid(self) -> Grid:
        return self.scene.grid

    @property
    def names(self) -> list[str]:
        return self.legend.all_names

    @property
    def codes(self) -> list[int | None]:
        """Of each class, and last of Unclassified if the map holds any."""
        return [*self.legend.codes, next(iter(self.values[self.places == len(self.legend)].tolist()), None)]

    @property
    def missing(self) -> int:
        return len(self.legend) + 1

    @property
    def sizes(self) -> np.ndarray:
        """Hectares or, without a CRS, pixels."""
        return self.pixels.astype(float) if self.hectares is None else self.hectares

    def on(self, grid: Grid) -> Scene:
        """The raster as it lies on another grid."""
        return replace(self.scene, whole=grid, window=grid.window)

    def positions_in(self, joint: Legend) -> np.ndarray:
        """For each position, the one that it has once other classes are added after the map's."""
        return np.r_[np.arange(len(self.legend)), len(joint), len(joint) + 1]

    def positions(self, stored: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if self._table is None:
            found = self.places.take(np.searchsorted(self.values, stored), mode="clip")
        else:
            with np.errstate(invalid="ignore"):
                found = self._table.take(stored.astype(np.intp) - self.values[0], mode="clip")
        return found if valid.all() else np.where(valid, found, self.missing)

    def at(self, rows: np.ndarray, columns: np.ndarray, streaming: Streaming) -> np.ndarray:
        """The position at each of these pixels; nodata's where one lies off the map."""

        def inside(window: Window) -> np.ndarray:
            down, across = rows - window.row_off, columns - window.col_off
            return np.flatnonzero((down >= 0) & (down < window.height) & (across >= 0) & (across < window.width))

        def look(window: Window, block: Block) -> None:
            chosen = inside(window)
            place = rows[chosen] - window.row_off, columns[chosen] - window.col_off
            found[chosen] = self.positions(block.stored[0][place], block.valid[place])

        found = np.full(len(rows), self.missing)
        list(streaming.over("Reading the points", [self.scene], look, lambda window: len(inside(window))))
        return found

    @cached_property
    def _table(self) -> np.ndarray | None:
        if np.ptp(self.values) >= _WIDEST_TABLE:
            return None
        table = np.zeros(np.ptp(self.values) + 1, np.intp)
        table[self.values - self.values[0]] = self.places
        return table


def open_label_map(source: Any, reading: MapReading, streaming: Streaming) -> LabelMap:
    """Counts the map's classes. Only nodata is missing, so 0 may be a class."""
    if not isinstance(source, ClassMap | str | os.PathLike):
        raise InputError(f"Give a map as a path or as what classify returned, not as a {type(source).__name__}.")
    path = os.fspath(source.path if isinstance(source, ClassMap) else source)
    scene = _as_scene(path, reading.nodata)
    values, amounts = _survey(scene, streaming)
    ours = open_map(path) if is_our_map(path) else None
    own = raster_legend(scene.layers[0].raster.path, sorted({*values.tolist(), *(ours.legend.codes if ours else ())}))
    blank = [c.code for c in own if fold(c.name) == fold(UNCLASSIFIED_NAME)] if ours is None else [ours.unclassified]
    classes = {entry.code: entry for entry in own if entry.code not in blank}
    if reading.legend is not None:
        classes = _under_legend(classes, read_legend(reading.legend, reading.encoding), file_name(path))
    legend = Legend(tuple(sorted(set(classes.values()), key=lambda entry: entry.code)))
    places = np.array([legend.classes.index(classes[v]) if v in classes else len(legend) for v in values.tolist()])
    pixels, sums = (np.bincount(places, amount, len(legend) + 1) for amount in amounts)
    # Rounding hides the order in which the windows were added up.
    hectares = np.array([float(f"{total:.10g}") for total in sums]) if sums.any() else None
    return LabelMap(path, scene, legend, values, places, pixels.astype(np.int64), hectares, ours, reading)


def count_unclassified(path: str, grid: Grid, streaming: Streaming) -> int:
    """The pixels of a grid that a map of ours leaves Unclassified."""
    if not is_our_map(path):
        return 0
    blank, scene = open_map(path).unclassified, replace(_as_scene(path, None), whole=grid, window=grid.window)
    return sum(streaming.over("Counting", [scene], lambda _, block: int(block.valid[block.stored[0] == blank].sum())))


def whole_pixels(places: Any) -> np.ndarray:
    """The columns or rows in which fractional ones lie. Those that are undefined or far away stay off any grid."""
    return np.floor(np.nan_to_num(places, nan=-1).clip(-1, 2**30)).astype(np.int64)


def is_named(entry: LandClass) -> bool:
    return entry.name != str(entry.code)


def tally(keys: np.ndarray, size: int, hectares: float | np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Those that occur of keys below `size`, and (2, keys) their pixels and hectares."""
    found, keys = (np.arange(size), keys) if size <= _WIDEST_TABLE else np.unique(keys, return_inverse=True)
    pixels = np.bincount(keys.ravel(), minlength=len(found))
    if isinstance(hectares, np.ndarray):
        areas: np.ndarray = np.bincount(keys.ravel(), hectares.ravel(), len(found))
    else:
        areas = pixels * (hectares or 0.0)
    return found[pixels > 0], np.array([pixels, areas])[:, pixels > 0]


def _under_legend(classes: dict[int, LandClass], listed: Legend, where: str) -> dict[int, LandClass]:
    """What each code becomes. A class is found by its name, and by its code only if it has none."""
    by_code = {entry.code: entry.parent or entry for entry in listed}
    by_name = {fold(entry.name): entry.parent or entry for entry in (*listed.merged, *listed)}
    found = {
        code: by_name.get(fold(entry.name)) if is_named(entry) else by_code.get(code) for code, entry in classes.items()
    }
    if not any(map(is_named, classes.values())):
        return {code: found[code] or entry for code, entry in classes.items()}
    if strays := [entry.name for code, entry in classes.items() if is_named(entry) and not found[code]]:
        warn(f"{where} has names, by which the legend is matched. It lacks these, which stay: {listing(strays)}.")
    # The legend's codes may mean other classes in this map, so a class keeps its own, or its first subclass's.
    final: dict[LandClass, LandClass] = {}
    return {
        code: final.setdefault(new, replace(new, code=code)) if (new := found[code]) else entry
        for code, entry in classes.items()
    }


def _as_scene(path: str, nodata: float | None) -> Scene:
    layers = [layer for layer in describe(path) if layer.band.number != layer.raster.alpha]
    if len(layers) > 1:
        raise InputError(f"{shown(path)} has {len(layers)} bands, and a map has one. Give the raster of class codes.")
    layer = as_categorical(layers[0])
    layer = replace(layer, nodata=(*layer.nodata, *([] if nodata is None else [nodata])))
    return Scene(shown(path), layer.raster.grid, layer.raster.grid.window, (layer,), files=layer.raster.files)


def _survey(scene: Scene, streaming: Streaming) -> tuple[np.ndarray, np.ndarray]:
    """The values that the raster holds, and (2, values) their pixels and hectares."""

    def count(window: Window, block: Block) -> tuple[np.ndarray, np.ndarray]:
        values, hectares = block.stored[0], scene.grid.pixel_hectares(window)
        if not block.valid.all():
            values = values[block.valid]
            hectares = hectares[block.valid] if isinstance(hectares, np.ndarray) else hectares
        if not values.size:
            return np.empty(0, int), np.empty((2, 0))
        low, high = int(values.min()), int(values.max())
        odd = values[values != np.rint(values)][:1].tolist() if values.dtype.kind == "f" else []
        if odd := odd or [value for value in (low, high) if abs(value) >= 2**31]:
            raise InputError(
                f"{scene.name} holds {odd[0]:.10g}, and class codes are whole numbers of at most 32 bits. "
                "Give the map of classes, or name a fill value with --nodata."
            )
        found, amounts = tally(values.astype(np.int64) - low, high - low + 1, hectares)
        return found + low, amounts

    totals: dict[int, Any] = defaultdict(float)
    for found, amounts in streaming.over("Counting", [scene], count):
        check_class_count(len(totals.keys() | set(found.tolist())) - 1)
        for value, amount in zip(found.tolist(), amounts.T, strict=True):
            totals[value] += amount
    if not totals:
        raise InputError(f"{scene.name} is all nodata. Check that it is the right map.")
    values = sorted(totals)
    return np.array(values), np.array([totals[value] for value in values]).T
