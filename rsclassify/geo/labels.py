"""Polygons, points or a label raster, as the class of each pixel in any window of a grid."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from rsclassify.errors import InputError, listing, plural, shown, warn
from rsclassify.geo.alignment import Aligner, placed
from rsclassify.geo.datasets import file_name, open_dataset
from rsclassify.geo.decoding import Decoder
from rsclassify.geo.fields import choose_field, has_label, legend_of
from rsclassify.geo.grid import Grid
from rsclassify.geo.layers import describe
from rsclassify.geo.legends import raster_legend, read_legend
from rsclassify.geo.outlines import Outlines
from rsclassify.geo.symbology import Symbols, raster_symbols, styled, vector_symbols
from rsclassify.geo.vectors import Shapes, is_vector, lay_on, read_shapes
from rsclassify.geo.windows import Plan
from rsclassify.legend import Legend, check_class_count, fold
from rsclassify.options import Labelling


@dataclass(frozen=True, eq=False)
class Marks:
    """The labelled pixels of a window, in row order."""

    rows: np.ndarray  # in the grid
    columns: np.ndarray
    labels: np.ndarray  # positions in the legend
    features: np.ndarray | None  # positions among the shapes; a raster has none
    disputed: np.ndarray  # one feature position for each pixel and side where two classes overlap; these are unmarked


class Labels(ABC):
    """Safe to share between threads."""

    name: str
    legend: Legend
    source: dict[str, Any]  # for the record: the file's name, and the field
    outlines: Outlines  # on the grid: the shapes, or boxes around a raster's labelled parts

    @abstractmethod
    def marks(self, window: Window) -> Marks: ...

    def close(self) -> None:  # noqa: B027
        """Release any open file."""


def open_labels(source: Any, grid: Grid, labelling: Labelling, must_overlap: bool = True) -> Labels:
    if is_vector(source):
        return ShapeLabels(read_shapes(source, labelling), grid, labelling, must_overlap)
    return RasterLabels(os.fspath(source), grid, labelling, must_overlap)


class ShapeLabels(Labels):
    def __init__(self, shapes: Shapes, grid: Grid, labelling: Labelling, must_overlap: bool = True) -> None:
        field = choose_field(shapes, None if labelling.layers_as_classes else labelling.field)
        self.name, self.source = shapes.name, {"labels": file_name(shapes.name), "field": field}
        labelled = np.array([has_label(value) for value in shapes.fields[field]], bool)
        if not labelled.any():
            raise InputError(
                f"No feature of {shapes.name} has a class in '{field}'. Fill it in, or choose another --field."
            )
        if not labelled.all():
            skipped = shapes.ids[~labelled]
            warn(f"{shapes.name}: skipped {plural(len(skipped), 'feature')} with no '{field}': id {listing(skipped)}.")
        shapes = shapes.take(np.flatnonzero(labelled))
        found = Legend.from_labels(set(shapes.fields[field])) if labelling.legend else legend_of(shapes, field)
        self.legend, final = settle_legend(found, labelling, shapes.name, vector_symbols(shapes, field, found))
        positions = {label: final[found.index(label, shapes.name)] for label in set(shapes.fields[field])}
        labels = np.array([positions[label] for label in shapes.fields[field]])
        kept = np.flatnonzero(labels >= 0)
        # In class order, burning forwards and backwards finds any overlap of two classes.
        kept = kept[np.argsort(labels[kept], kind="stable")]
        self.shapes, self.labels = shapes.take(kept), labels[kept]
        self.origins = np.flatnonzero(labelled)[kept]  # positions among the shapes given
        self.outlines = lay_on(self.shapes, grid, must_overlap)

    def marks(self, window: Window) -> Marks:
        near = self.outlines.touching(window)
        last = self.outlines.burn(window, near)
        places = np.flatnonzero(last >= 0)
        features, disputed = last.ravel()[places], np.empty(0, np.int32)
        if len(crowded := self.outlines.crowded(near)):
            first = self.outlines.burn(window, crowded[::-1]).ravel()[places]
            first = np.where(first < 0, features, first)
            agreed = self.labels[first] == self.labels[features]
            disputed = np.concatenate([first[~agreed], features[~agreed]])
            places, features = places[agreed], first[agreed]
        rows, columns = np.divmod(places, window.width)
        return Marks(rows + window.row_off, columns + window.col_off, self.labels[features], features, disputed)


class RasterLabels(Labels):
    """Nodata is unlabelled, and so are Unclassified in a map of ours and, unless it is said to be a class, zero."""

    def __init__(
        self, path: str, grid: Grid, labelling: Labelling, must_overlap: bool = True, zero_is_class: bool = False
    ) -> None:
        self.name, self.source = shown(path), {"labels": file_name(path)}
        layers = describe(path)
        if len(layers) > 1:
            raise InputError(
                f"{self.name} has {len(layers)} bands, and a label raster has one. Were image and labels swapped?"
            )
        with open_dataset(layers[0].raster.path) as dataset:
            unclassified = float(dataset.tags().get("RSCLASSIFY_UNCLASSIFIED", "nan"))
        layer = replace(layers[0], nodata=(*layers[0].nodata, unclassified, *([] if zero_is_class else [0])))
        self._aligner = Aligner(Decoder([layer]), grid)
        own = placed(layer.raster, grid)
        self._codes, parts = self._scan(own)
        boxes = [box for part in parts if (box := grid.window_around(own.crop(part)))]
        if not boxes and must_overlap:
            self.close()
            raise InputError(
                f"{self.name} labels no pixel of the image. It spans {own.bounds} and the image {grid.bounds}. "
                "Check both."
            )
        corners = np.array([(b.col_off, b.row_off, b.col_off + b.width, b.row_off + b.height) for b in boxes]).reshape(
            -1, 4
        )
        self.outlines = Outlines(shapely.box(*corners.T))
        found = raster_legend(layer.raster.path, self._codes.tolist())
        self.legend, final = settle_legend(found, labelling, self.name, raster_symbols(layer.raster.path))
        self._positions = np.array(final)

    def _scan(self, own: Grid) -> tuple[np.ndarray, list[Window]]:
        """The codes that the raster holds, and the parts of it that hold any."""
        decoder, codes, parts = self._aligner.decoder, np.empty(0), []
        for window in Plan(own, *decoder.chunk, own.width):
            (values,), valid = decoder.decode(window)
            if valid.any():
                labelled = values[valid]
                codes = np.union1d(codes, labelled[np.r_[True, labelled[1:] != labelled[:-1]]])
                if (codes % 1).any():
                    raise InputError(
                        f"{self.name} holds {codes[codes % 1 > 0][0]:g}, and labels are whole numbers. Check the file."
                    )
                check_class_count(len(codes))
                parts.append(window)
        if not parts:
            raise InputError(f"{self.name} labels no pixel: 0 and nodata mean unlabelled. Give classes codes from 1.")
        return codes.astype(np.int64), parts

    def marks(self, window: Window) -> Marks:
        (values,), valid = self._aligner.request(window)()
        places = np.flatnonzero(valid)
        labels = self._positions[np.searchsorted(self._codes, values.ravel()[places])]
        rows, columns = np.divmod(places[labels >= 0], window.width)
        return Marks(rows + window.row_off, columns + window.col_off, labels[labels >= 0], None, np.empty(0, np.int32))

    def close(self) -> None:
        self._aligner.decoder.close()


def settle_legend(
    found: Legend, labelling: Labelling, where: str, symbols: Symbols | None = None
) -> tuple[Legend, list[int]]:
    """The legend after a saved style, `--legend` and `--exclude-class`, and where each class found is in it, or -1."""
    symbols = symbols or {}
    found = styled(found, symbols, named=labelling.legend is None)
    colours = {fold(entry.name): symbols[entry.code].colour for entry in found if entry.code in symbols}
    listed = found if labelling.legend is None else read_legend(labelling.legend, labelling.encoding, colours)
    labels = [entry.code if entry.name == str(entry.code) else entry.name for entry in found]
    excluded = _excluded(labelling.exclude_class, found, listed)
    entries = []
    for entry, label in zip(found, labels, strict=True):
        if listed.find(label) is None and entry not in excluded:
            raise InputError(
                f"{where} has the class '{label}', which the legend lacks. It lists {listing(listed.names, 20)}. "
                "Add a row for it, or leave it out with --exclude-class."
            )
        position = listed.find(label)
        entries.append(None if position is None or listed[position] in excluded else listed[position])
    legend = Legend(tuple(sorted({entry for entry in entries if entry}, key=lambda entry: entry.code)))
    if not legend:
        raise InputError(f"--exclude-class leaves {where} with no class. Exclude fewer.")
    return legend, [legend.codes.index(entry.code) if entry else -1 for entry in entries]


def _excluded(names: Sequence[str], found: Legend, listed: Legend) -> set[Any]:
    known = [listed if listed.find(name) is not None or found.find(name) is None else found for name in names]
    return {legend[legend.index(name, "--exclude-class")] for name, legend in zip(names, known, strict=True)}
