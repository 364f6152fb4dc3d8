"""Named areas to tabulate within. They may overlap, as a park does a district."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from rsclassify.errors import InputError, listing, warn
from rsclassify.geo.fields import choose_field, has_label
from rsclassify.geo.grid import Grid
from rsclassify.geo.outlines import Outlines
from rsclassify.geo.vectors import Shapes, lay_on, read_shapes
from rsclassify.legend import as_code, fold, tidy
from rsclassify.options import Labelling


@dataclass(frozen=True, eq=False)
class Zones:
    names: list[str]
    field: str | None  # that holds the names; without one they are ids
    outlines: Outlines
    owners: np.ndarray  # each polygon's zone
    tiers: np.ndarray  # each polygon's tier, within which no two zones overlap

    @classmethod
    def read(cls, source: Any, grid: Grid, labelling: Labelling) -> Zones:
        """Polygons that have one name are one zone."""
        shapes = read_shapes(source, labelling)
        outlines = lay_on(shapes, grid)
        if not shapely.area(outlines.geometries).any():
            raise InputError(f"{shapes.name} holds points or lines, which enclose nothing. Give --zones polygons.")
        field = _likely_field(shapes) if labelling.field is None else choose_field(shapes, labelling.field)
        labels = _names(shapes, field)
        places = {name: place for place, name in enumerate(dict.fromkeys(labels))}
        owners = np.array([places[name] for name in labels])
        # Half a pixel past the edge holds no pixel's centre.
        beyond = ~shapely.covered_by(outlines.geometries, shapely.box(-0.5, -0.5, grid.width + 0.5, grid.height + 0.5))
        if cut := dict.fromkeys(np.array(labels, object)[beyond & ~shapely.is_empty(outlines.geometries)]):
            warn(f"Zones reach past the map, and only their mapped part is counted: {listing(cut)}.")
        return cls(list(places), field, outlines, owners, _tiers(outlines.geometries, owners)[owners])

    def burn(self, window: Window) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each tier that meets the window: its zones there, and each pixel's place among those, or -1."""
        near = self.outlines.touching(window)
        (top, bottom), (left, right) = window.toranges()
        # A district's whole border would be slow to hand to GDAL for every window.
        cut = shapely.clip_by_rect(self.outlines.geometries[near], left - 1, top - 1, right + 1, bottom + 1)
        near, cut = near[shapely.area(cut) > 0], cut[shapely.area(cut) > 0]
        tiers = self.tiers[near]
        return [(self.owners[near], Outlines(cut).burn(window, np.flatnonzero(tiers == t))) for t in np.unique(tiers)]


def _likely_field(shapes: Shapes) -> str | None:
    """Of text and whole numbers: a field of names that differ, or else the one that tells the most polygons apart."""
    merits = {}
    for field, values in shapes.fields.items():
        labels = {value for value in values if isinstance(value, str | Real) and has_label(value)}
        text = any(isinstance(label, str) for label in labels)
        if text or (labels and all(as_code(label) is not None for label in labels)):
            names = text and "name" in fold(field)
            merits[field] = names and len(labels) > 1, len(labels), names, text, fold(field) in ("zone", "id", "code")
    return max(merits, key=merits.__getitem__, default=None)


def _names(shapes: Shapes, field: str | None) -> list[str]:
    values = shapes.fields[field] if field else [None] * len(shapes.ids)
    return [_name(value) if has_label(value) else f"id {id_}" for value, id_ in zip(values, shapes.ids, strict=True)]


def _name(value: Any) -> str:
    """A whole-number field that has nulls is read as floats."""
    return tidy(int(value) if isinstance(value, float) and as_code(value) is not None else value)


def _tiers(geometries: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The lowest tier for each zone that no zone which overlaps it has."""
    first, second = shapely.STRtree(geometries).query(geometries, "intersects")
    first, second = first[owners[first] > owners[second]], second[owners[first] > owners[second]]
    overlapping = ~shapely.touches(geometries[first], geometries[second])
    rivals: dict[int, list[int]] = {}
    for zone, rival in zip(owners[first[overlapping]].tolist(), owners[second[overlapping]].tolist(), strict=True):
        rivals.setdefault(zone, []).append(rival)
    tiers = np.zeros(owners.max() + 1, int)
    for zone in sorted(rivals):
        tiers[zone] = min(set(range(len(rivals[zone]) + 1)) - set(tiers[rivals[zone]].tolist()))
    return tiers
