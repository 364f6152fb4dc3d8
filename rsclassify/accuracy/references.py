"""Reference data laid on a map: what each sample unit is mapped as and truly is, and what was left out."""

import os
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from rsclassify.accuracy import sample_design as fields
from rsclassify.accuracy.label_maps import LabelMap, count_unclassified, whole_pixels
from rsclassify.accuracy.matrices import count_pairs
from rsclassify.accuracy.options import Assessing
from rsclassify.accuracy.pairing import check_guess, guessed_pairs, pair_classes
from rsclassify.accuracy.streaming import Streaming
from rsclassify.accuracy.training_ground import TrainingGround
from rsclassify.errors import InputError, listing, plural, warn
from rsclassify.geo.fields import has_label, is_coded
from rsclassify.geo.labels import Labels, RasterLabels, ShapeLabels
from rsclassify.geo.layers import describe
from rsclassify.geo.legends import read_legend
from rsclassify.geo.reader import Block
from rsclassify.geo.vectors import Shapes, is_vector, read_shapes
from rsclassify.legend import LandClass, Legend, as_code, fold
from rsclassify.options import Labelling

IN_TRAINING, ON_NODATA, OUTSIDE = "in the training areas", "on nodata", "outside the map"
_DESIGN_FIELDS = (fields.NUMBER, fields.STRATUM, fields.STRATUM_NAME, fields.PIXELS, fields.HECTARES, fields.WEIGHT)


@dataclass(frozen=True, eq=False)
class Points:
    """The labelled points outside the training areas. Each is a sample unit, also where two share a pixel."""

    columns: np.ndarray  # fractional, on the map's grid
    rows: np.ndarray
    mapped: np.ndarray  # positions in the joint legend; then Unclassified, and then off the map
    truth: np.ndarray
    on_map: np.ndarray
    features: np.ndarray  # positions in the file


@dataclass(frozen=True, eq=False)
class Comparison:
    source: dict[str, Any]
    legend: Legend  # the map's classes, then those that only the reference has
    kind: str  # 'points', 'polygons' or 'raster'
    counts: np.ndarray  # (classes + 1, classes)
    left_out: dict[str, int]  # sample units, by reason
    spots: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # each feature's column, row and agreement
    points: Points | None = None
    drawn: Shapes | None = None  # all points, if they come from `design`
    path: str = ""


def compare(
    cover: LabelMap, source: Any, labelling: Labelling, assessing: Assessing, streaming: Streaming
) -> Comparison:
    if labelling.legend is not None:
        labelling = replace(labelling, legend=_with_parent_rows(read_legend(labelling.legend, labelling.encoding)))
    if is_vector(source):
        shapes = read_shapes(source, labelling)
        drawn = {fields.STRATUM, fields.PIXELS, fields.WEIGHT} <= shapes.fields.keys()
        labels = _open_shapes(shapes, drawn, cover, labelling)
        coded = labelling.legend is not None or is_coded(labels.shapes.fields[labels.source["field"]])
        overlay = _Overlay.of(cover, labels, coded, assessing, streaming)
        as_points = _are_points(labels.outlines.geometries)
        found = overlay.points(labels, shapes, drawn) if as_points else overlay.pixels(labels)
        found = replace(found, drawn=shapes if drawn else None, path=labels.name)
    else:
        with closing(_open_raster(source, cover, labelling)) as raster:
            overlay = _Overlay.of(cover, raster, True, assessing, streaming)
            found = overlay.pixels(raster)
        blank = {"Unclassified in the reference": count_unclassified(os.fspath(source), cover.grid, streaming)}
        found = replace(found, left_out=dict(found.left_out) | blank, path=raster.name)
    found = replace(found, left_out={why: int(count) for why, count in found.left_out.items() if count})
    _check_any(found)
    check_guess(overlay.guessed, found.counts[:-1], found.path, _carries_codes(found.drawn, cover))
    return found


def _with_parent_rows(legend: Legend) -> Legend:
    """A reference may be labelled with the merged classes. Their rows get codes that no label will have."""
    unlisted = [parent for parent in legend.merged if legend.find(parent.name) is None]
    rows = [replace(parent, code=number - 2**31, parent=parent) for number, parent in enumerate(unlisted)]
    return Legend((*rows, *legend))


def _carries_codes(drawn: Shapes | None, cover: LabelMap) -> bool:
    """Whether these are design points whose strata have this map's codes and names, as whoever labelled them saw."""
    if drawn is None or fields.STRATUM_NAME not in drawn.fields:
        return False
    own = {(code or 0, fold(name)) for code, name in zip(cover.codes, cover.names, strict=True)}
    strata = set(zip(drawn.fields[fields.STRATUM], drawn.fields[fields.STRATUM_NAME], strict=True))
    return all((as_code(str(code)), fold(name)) in own for code, name in strata)


def _repeats(places: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Which points lie where one does that comes earlier in the file."""
    order, repeated = np.argsort(features, kind="stable"), np.ones(len(places), bool)
    repeated[order[np.unique(places[order].round(3), axis=0, return_index=True)[1]]] = False
    return repeated


def _open_shapes(shapes: Shapes, from_design: bool, cover: LabelMap, labelling: Labelling) -> ShapeLabels:
    if from_design:
        # The strata must never be taken for the labels: the map would agree with itself.
        offered = {name: values for name, values in shapes.fields.items() if name not in _DESIGN_FIELDS}
        filled = [name for name, values in offered.items() if any(map(has_label, values))]
        if labelling.field and fold(labelling.field) in _DESIGN_FIELDS:
            raise InputError(
                f"'{labelling.field}' comes from the design, not from the ground. Fill in '{fields.LABEL}'."
            )
        if not labelling.field and fields.LABEL not in filled:
            other = f", or name their field with --field: {listing(filled)}" if filled else ""
            raise InputError(
                f"No point of {shapes.name} is labelled yet. Put the true classes in '{fields.LABEL}'{other}."
            )
        shapes, labelling = replace(shapes, fields=offered), replace(labelling, field=labelling.field or fields.LABEL)
    return ShapeLabels(shapes, cover.grid, labelling)


def _open_raster(source: Any, cover: LabelMap, labelling: Labelling) -> RasterLabels:
    """Zero is unlabelled, unless it is a class of the map and the raster has another value for nodata."""
    path, zero = os.fspath(source), 0 in cover.legend.codes
    nodata = describe(path)[0].nodata
    if zero and not nodata:
        warn(
            f"0 is a class of the map, but unlabelled in {path}. "
            "If it is a class there too, tag another value as nodata."
        )
    return RasterLabels(path, cover.grid, labelling, zero_is_class=zero and bool(nodata))


def _are_points(geometries: np.ndarray) -> bool:
    return not shapely.get_dimensions(geometries[~shapely.is_empty(geometries)]).any()


def _check_any(found: Comparison) -> None:
    if not found.counts.any():
        causes = listing(f"{count:,} {why}" for why, count in found.left_out.items()) or "none covers a pixel's centre"
        cure = (
            "Use reference data that the model has not seen, or accept a flattering result with --keep-training"
            if IN_TRAINING in found.left_out
            else "Check that it is for this map"
        )
        raise InputError(f"Nothing of {found.path} is left to assess the map with: {causes}. {cure}.")


@dataclass(frozen=True, eq=False)
class _Overlay:
    cover: LabelMap
    legend: Legend
    rows: np.ndarray  # for each position of the map, its row in the error matrix
    columns: np.ndarray  # for each class of the reference, its column
    guessed: list[LandClass]
    ground: TrainingGround
    streaming: Streaming

    @classmethod
    def of(cls, cover: LabelMap, labels: Labels, coded: bool, assessing: Assessing, streaming: Streaming) -> _Overlay:
        legend, positions = pair_classes(cover.legend, labels.legend.merged, coded, assessing.match, labels.name)
        if foreign := legend.names[len(cover.legend) :]:
            warn(f"{labels.name} has classes that the map lacks, which count as errors: {listing(map(repr, foreign))}.")
        footprints = cover.ours.footprints() if cover.ours and not assessing.keep_training else []
        columns, ground = np.array(positions)[labels.legend.merged_positions], TrainingGround.of(footprints, cover.grid)
        guessed = guessed_pairs(cover.legend, labels.legend.merged, positions, assessing.match)
        return cls(cover, legend, cover.positions_in(legend), columns, guessed, ground, streaming)

    def points(self, labels: ShapeLabels, given: Shapes, drawn: bool) -> Comparison:
        classes, grid = len(self.legend), self.cover.grid
        places, owners = shapely.get_coordinates(labels.outlines.geometries, return_index=True)
        placed = len(set(owners.tolist()))
        # A larger design holds the points of a smaller one, so appending it repeats them.
        repeated = _repeats(places, labels.origins[owners]) & drawn
        if repeated.any():
            warn(
                f"{labels.name}: left out {plural(repeated.sum(), 'design point')} repeating an earlier one's position."
            )
        places, owners = places[~repeated], owners[~repeated]
        columns, rows = whole_pixels(places).T
        inside = (columns >= 0) & (columns < grid.width) & (rows >= 0) & (rows < grid.height)
        mapped, truth = self.rows[self.cover.at(rows, columns, self.streaming)], self.columns[labels.labels[owners]]
        on_map = mapped <= classes
        kept = ~(on_map & self.ground.holds(rows, columns))
        left_out: dict[str, Any] = {
            IN_TRAINING: (~kept).sum(),
            ON_NODATA: (inside & ~on_map).sum(),
            OUTSIDE: (~inside).sum(),
            "repeated": repeated.sum(),
        }
        left_out["without a position"] = len(labels.labels) - placed
        left_out["not labelled"] = blank = sum(not has_label(value) for value in given.fields[labels.source["field"]])
        left_out["of an excluded class"] = len(given.ids) - blank - len(labels.labels)
        used = kept & on_map
        points = Points(
            places[kept, 0], places[kept, 1], mapped[kept], truth[kept], on_map[kept], labels.origins[owners[kept]]
        )
        spots = np.column_stack([places, mapped == truth])[used]
        counts = count_pairs(mapped[used], truth[used], classes)
        return Comparison(labels.source, self.legend, "points", counts, left_out, spots, points)

    def pixels(self, labels: Labels) -> Comparison:
        classes, shapes = len(self.legend), isinstance(labels, ShapeLabels)
        size = len(labels.outlines.geometries) if shapes else 0

        def count(window: Window, block: Block) -> tuple[np.ndarray, dict[str, Any], np.ndarray]:
            marks = labels.marks(window)
            places = (marks.rows - window.row_off) * window.width + (marks.columns - window.col_off)
            mapped = self.rows[self.cover.positions(block.stored.take(places), block.valid.take(places))]
            truth, on_map = self.columns[marks.labels], mapped <= classes
            used = on_map & ~self.ground.within(window, marks.rows, marks.columns)
            lost = {IN_TRAINING: on_map.sum() - used.sum(), ON_NODATA: len(on_map) - on_map.sum()}
            lost["where two classes overlap"] = len(marks.disputed) // 2
            each = np.zeros((3, size))
            if marks.features is not None:
                each[:] = [np.bincount(marks.features, w, size) for w in (None, used, used & (mapped == truth))]
            return count_pairs(mapped[used], truth[used], classes), lost, each

        counts, left_out, each = np.zeros((classes + 1, classes), np.int64), Counter[str](), np.zeros((3, size))
        for part, lost, found in self.streaming.over(
            "Comparing", [self.cover.scene], count, lambda window: len(labels.outlines.touching(window))
        ):
            counts, each = counts + part, each + found
            left_out.update(lost)
        if not isinstance(labels, ShapeLabels):
            return Comparison(labels.source, self.legend, "raster", counts, left_out)
        covered, used, agreed = each
        if len(barren := labels.shapes.ids[covered == 0]):
            warn(
                f"{labels.name}: {plural(len(barren), 'feature')} gave no pixel, being outside the map, too small "
                f"or under another: id {listing(np.sort(barren))}."
            )
        middles = shapely.get_coordinates(shapely.centroid(labels.outlines.geometries[used > 0]))
        spots = np.column_stack([middles, agreed[used > 0] / used[used > 0]])
        source = labels.source | {"features_used": len(spots), "features_without_pixels": len(barren)}
        return Comparison(source, self.legend, "polygons", counts, left_out, spots)
