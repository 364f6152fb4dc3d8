"""Labelled pixels, and where they came from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rsclassify.bands import Band, numbered_bands
from rsclassify.errors import InputError
from rsclassify.legend import Legend
from rsclassify.tables import Result, Table


@dataclass(frozen=True, eq=False)
class Footprint:
    """The pixels that training covered, so that an assessment can leave them out."""

    crs: str | None  # WKT
    transform: tuple[float, ...]  # the grid's six affine terms, a to f
    runs: np.ndarray  # (runs, 3): row, first column and length, sorted

    def contains(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        starts = (self.runs[:, 0] << 32) + self.runs[:, 1]
        places = (rows.astype(np.int64) << 32) + columns
        run = np.searchsorted(starts, places, side="right") - 1
        return (run >= 0) & (places < starts[run] + self.runs[run, 2])


@dataclass(frozen=True)
class Feature:
    """What one polygon, point or labelled region gave."""

    id: int
    label: int  # position in the legend
    pixels: int
    lost: dict[str, int]  # pixels, by reason; with no pixel to lose, the reason alone with a count of 0


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Result):
    values: np.ndarray  # (pixels, bands) float64, in the bands' units
    labels: np.ndarray  # (pixels,) positions in the legend
    groups: np.ndarray  # (pixels,) the polygon or region of each pixel: a position in `features`, where there are any
    legend: Legend
    bands: tuple[Band, ...]
    rows: np.ndarray | None = None
    columns: np.ndarray | None = None
    pairs: np.ndarray | None = None  # (pairs, 2, bands) neighbours in and around the training areas; may be integers
    features: tuple[Feature, ...] = ()
    footprints: tuple[Footprint, ...] = ()  # one for each scene
    source: dict[str, Any] = field(default_factory=dict)  # the file and field that held the labels

    @classmethod
    def from_arrays(cls, values: Any, labels: Any, groups: Any = None) -> Samples:
        """From (pixels, bands) values and a code or a name for each pixel."""
        values, labels = np.asarray(values, np.float64), np.asarray(labels)
        if values.ndim != 2 or labels.shape != values.shape[:1] or not values.size:
            raise InputError(
                f"Give values as (pixels, bands) and one label a pixel, not {values.shape} and {labels.shape}."
            )
        if not np.isfinite(values).all():
            raise InputError("The training values hold NaN or infinity. Remove those pixels.")
        if groups is not None and np.shape(groups) != labels.shape:
            raise InputError(f"Give one group a pixel: there are {np.shape(groups)} for {labels.shape} labels.")
        if None in labels.tolist():
            raise InputError("Some labels are None. Remove those pixels.")
        legend = Legend.from_labels(labels.tolist())
        distinct, inverse = np.unique(labels, return_inverse=True)
        positions = np.array([legend.find(label) for label in distinct.tolist()])[inverse]
        groups = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
        return cls(values, positions, groups, legend, numbered_bands(values.shape[1]))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def counts(self) -> np.ndarray:
        """Pixels held for each class."""
        return np.bincount(self.labels, minlength=len(self.legend))

    @property
    def totals(self) -> np.ndarray:
        """Pixels found for each class, which is more than `counts` where large areas were thinned."""
        if not self.features:
            return self.counts
        labels, pixels = zip(*((feature.label, feature.pixels) for feature in self.features), strict=True)
        return np.bincount(labels, pixels, len(self.legend)).astype(np.int64)

    @property
    def codes(self) -> np.ndarray:
        """The class code of each pixel."""
        return np.array(self.legend.codes)[self.labels]

    def of_class(self, position: int) -> np.ndarray:
        return self.values[self.labels == position]

    def take(self, chosen: np.ndarray) -> Samples:
        """Some of the pixels, under the same legend; a class may be left empty."""
        places = {name: getattr(self, name)[chosen] for name in ("rows", "columns") if self.rows is not None}
        arrays = {name: getattr(self, name)[chosen] for name in ("values", "labels", "groups")}
        return replace(self, features=(), **arrays, **places)

    def take_bands(self, chosen: Any) -> Samples:
        pairs = None if self.pairs is None else self.pairs[:, :, chosen]
        return replace(self, values=self.values[:, chosen], bands=tuple(self.bands[i] for i in chosen), pairs=pairs)

    def to_dict(self) -> dict[str, Any]:
        areas = np.bincount(self.labels[np.unique(self.groups, return_index=True)[1]], minlength=len(self.legend))
        rows = zip(self.legend, self.totals.tolist(), areas.tolist(), strict=True)
        classes = [{"code": entry.code, "name": entry.name, "pixels": n, "areas": a} for entry, n, a in rows]
        return {**self.source, "bands": [band.label for band in self.bands], "classes": classes}

    def tables(self) -> list[Table]:
        rows = [list(entry.values()) for entry in self.to_dict()["classes"]]
        return [
            Table(
                f"Training samples in {len(self.bands)} bands",
                ["Code", "Class", "Pixels", "Areas"],
                rows,
                {"Code": "d"},
            )
        ]
