"""A map held against reference data."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from rsclassify.accuracy.estimators import Estimates, Interval
from rsclassify.accuracy.findings import (
    Findings,
    cross_table,
    narrowed,
    plain,
    record_table,
    sheet,
    table,
    warnings_kept,
)
from rsclassify.accuracy.label_maps import LabelMap, open_label_map
from rsclassify.accuracy.matrices import ErrorMatrix
from rsclassify.accuracy.options import Assessing, MapReading
from rsclassify.accuracy.references import IN_TRAINING, Comparison, compare
from rsclassify.accuracy.stratification import NO_SAMPLE, estimates_of
from rsclassify.accuracy.streaming import Streaming
from rsclassify.errors import InputError, OptionError, listing, plural
from rsclassify.geo.maps import census_table
from rsclassify.legend import Legend, fold
from rsclassify.models.stakes import LossTable
from rsclassify.options import Labelling, Running, check_keywords
from rsclassify.pool import Progress
from rsclassify.tables import Table

_METHODS = {
    "olofsson": "Stratified random sample, weighted by each class's mapped area (Olofsson et al. 2014).",
    "post-stratified": "Simple random sample, weighted by each class's mapped area (Olofsson et al. 2014).",
    "simple": "Simple random sample, with every point weighted alike.",
    "stehman": "Random sample stratified on another map, weighted by the area of its strata (Stehman 2014).",
}
_MARGIN = "± 95%"


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Findings):
    """With a probability sample every measure is area-adjusted, and `estimates` holds the intervals."""

    SHEETS = ("", "summary", "counts", "probabilities", "proportions")

    cover: LabelMap
    comparison: Comparison
    matrix: ErrorMatrix
    estimates: Estimates | None
    loss: np.ndarray | None  # (true class, decision); the last decision is Unclassified
    settings: dict[str, Any]
    warnings: tuple[str, ...]
    inputs: tuple[object, ...]

    @property
    def overall_accuracy(self) -> float:
        return self.matrix.overall

    @property
    def kappa(self) -> float:
        return self.matrix.kappa

    @property
    def unit(self) -> str:
        return "point" if self.comparison.kind == "points" else "pixel"

    @property
    def method(self) -> str:
        """How the figures were weighted, or why they have no intervals."""
        return _METHODS[self.estimates.strata.estimator] if self.estimates else NO_SAMPLE[self.comparison.kind]

    @property
    def mapped_hectares(self) -> np.ndarray:
        """For each class of the matrix; NaN without a CRS."""
        if self.cover.hectares is None:
            return np.full(len(self.matrix.legend), np.nan)
        return np.pad(self.cover.hectares[:-1], (0, len(self.matrix.legend) - len(self.cover.legend)))

    def to_dict(self) -> dict[str, Any]:
        matrix, found, measures = self.matrix, self.comparison, self.matrix.to_dict()
        risks, average = (None, None) if self.loss is None else matrix.risks(self.loss)
        for index, entry in enumerate(measures["classes"]):
            entry["code"] = entry["code"] if index < len(self.cover.legend) else None
            entry["mapped_hectares"] = self.mapped_hectares[index]
            entry["risk"] = None if risks is None else risks[index]
        used = {"kind": found.kind, "unit": self.unit, "used": matrix.counts.sum(), "left_out": found.left_out}
        return plain(
            {
                "map": self.cover.scene.name,
                "reference": found.source | used,
                "area_adjusted": self.estimates is not None,
                "method": self.method,
                "unclassified_share": matrix.unclassified,
                "accuracy_of_classified": matrix.overall_of_classified,
                "average_risk": average,
                **measures,
                "intervals": self.estimates and _intervals(self.estimates, measures["classes"]),
                "settings": self.settings,
            }
        )

    def sheets(self) -> dict[str, Table]:
        found = self.to_dict()
        classes, names = (
            found["classes"],
            ("overall_accuracy", "kappa", "mean_f1", "unclassified_share", "average_risk"),
        )
        summary = {name: found[name] for name in names} | {f"{self.unit}s": found["reference"]["used"]}
        if intervals := found["intervals"]:
            summary |= _flat({"overall_accuracy": intervals["overall_accuracy"]})
            classes = [entry | _flat(more) for entry, more in zip(classes, intervals["classes"], strict=True)]
        matrices = {kind: self.matrix.table(kind) for kind in ("counts", "probabilities", "proportions")}
        return {"": sheet(classes), "summary": sheet([summary]), **matrices}

    def tables(self) -> list[Table]:
        matrices = map(narrowed, self.matrix_tables())
        return [*matrices, self.class_table(), *filter(None, [self.area_table()]), self.summary()]

    def matrix_tables(self) -> list[Table]:
        matrix = self.matrix
        found = [
            matrix.table("counts", f"Error matrix, in {self.unit}s", ","),
            matrix.table("probabilities", "Probability of each map class, given the reference class", ".3f"),
        ]
        if self.estimates:
            found.append(matrix.table("proportions", "Error matrix, in shares of the area", ".4f"))
        return found

    def summary(self) -> Table:
        matrix, found = self.matrix, self.comparison
        features = found.source.get("features_used")
        used = plural(matrix.counts.sum(), self.unit) + (f" in {plural(features, 'polygon')}" if features else "")
        overall = f"{matrix.overall:.1%}"
        if self.estimates:
            margin = self.estimates.overall.half_width
            overall += " (its interval is undefined)" if np.isnan(margin) else f" ± {margin:.1%} (95% interval)"
            if self.estimates.strata.unsampled.any():
                overall += f", on the {self.estimates.strata.coverage:.2%} of the ground that was sampled"
        facts = [["Reference", used], ["Left out", listing(f"{n:,} {why}" for why, n in found.left_out.items())]]
        facts += [
            ["Overall accuracy", overall],
            ["Kappa", three_places(matrix.kappa)],
            ["Mean F1", three_places(matrix.mean_f1)],
        ]
        if matrix.unclassified:
            rest = f"; the rest is {matrix.overall_of_classified:.1%} right" if matrix.counts[:-1].any() else ""
            facts.append(["Unclassified", f"{matrix.unclassified:.1%}, which counts as wrong{rest}"])
        if self.loss is not None:
            facts.append(["Average risk", three_places(matrix.risks(self.loss)[1])])
        title = f"{self.cover.name} against {found.source['labels']}"
        return Table(title, [], [fact for fact in facts if fact[1]], note=self.method)

    def class_table(self) -> Table:
        matrix, estimates = self.matrix, self.estimates
        columns = [("Class", matrix.legend.names, ""), (f"{self.unit.capitalize()}s", matrix.counts.sum(axis=0), ",")]
        columns += _with_margin("User's", estimates.users if estimates else matrix.users, ".1%")
        columns += _with_margin("Producer's", estimates.producers if estimates else matrix.producers, ".1%")
        columns += [("Commission", 1 - matrix.users, ".1%"), ("Omission", 1 - matrix.producers, ".1%")]
        columns += [("F1", matrix.f1, ".3f")]
        if self.loss is not None:
            columns.append(("Risk", matrix.risks(self.loss)[0], ".3f"))
        note = (
            "User's: how much of what is mapped as the class is that. Producer's: how much of the class is mapped so."
        )
        if estimates and 0 in (*estimates.users.half_width, *estimates.producers.half_width):
            note += " ± 0.0% means that the points held no exception, not that the map has none."
        return table("Accuracy by class" + (", area-adjusted" if estimates else ""), columns, note)

    def area_table(self) -> Table | None:
        if not self.estimates:
            return None
        estimates, names = self.estimates, self.matrix.legend.names
        columns: list[tuple[str, Any, str]] = [("Class", names, "")]
        if estimates.hectares:
            columns += [("Mapped, ha", self.mapped_hectares, ",.1f")]
            columns += _with_margin("Estimated, ha", estimates.hectares, ",.1f", "± 95%, ha")
        columns += _with_margin("Share", estimates.shares, ".1%")
        return table("Error-adjusted areas", columns, " ".join(self._caveats(estimates)))

    def _caveats(self, estimates: Estimates) -> Iterator[str]:
        strata = estimates.strata
        if strata.unsampled.any():
            size = f"{strata.sizes[strata.unsampled].sum():,.1f} {'ha' if estimates.hectares else 'pixels'}"
            yield f"A further {size} were not sampled, and may be of any class."
        elif not np.isclose(estimates.weights.sum(), self.cover.sizes.sum(), rtol=1e-3):
            yield "The estimates are for the ground that both this map and the strata cover."
        if IN_TRAINING in self.comparison.left_out:
            yield "Points in the training areas were left out, so the rest of each stratum stands in for those."
        if thin := [name for name, rare in zip(self.matrix.legend.names, estimates.thin, strict=True) if rare]:
            yield f"Intervals tend to be too narrow for classes that are rare for the sample's size: {listing(thin)}."

    def mapped_table(self) -> Table:
        cover, held = self.cover, self.cover.pixels > 0
        names = [*self.matrix.legend.names[: len(cover.legend)], cover.names[-1]]
        classes = compress(zip(cover.codes, names, strict=True), held)
        hectares = None if cover.hectares is None else cover.hectares[held]
        return census_table("Mapped areas", classes, cover.pixels[held], hectares)

    def strata_table(self) -> Table | None:
        shown = [("Stratum", "name", ""), ("Pixels", "pixels", ","), ("Hectares", "hectares", ",.1f")]
        rows = self.estimates and self.estimates.strata.to_list()
        return record_table("Strata", rows, [*shown, ("Points", "points", ",")]) if rows else None

    def loss_table(self) -> Table | None:
        names, said = self.matrix.legend.names, self.matrix.row_names
        return None if self.loss is None else cross_table("Losses", "True \\ Decision", names, said, self.loss, "g")


def assess(cover: Any, reference: Any, progress: Progress | None = None, **options: Any) -> Assessment:
    """Hold any label raster, or what `classify` returned, against points, polygons or a label raster.

    The options are those of `Labelling`, `Assessing`, `MapReading` and `Running`.
    """
    check_keywords(options, Labelling, Assessing, MapReading, Running)
    labelling, assessing, streaming = Labelling.pick(options), Assessing.pick(options), Streaming.of(options, progress)
    if assessing.strata is not None and assessing.design not in (None, "stratified"):
        raise OptionError(f"--strata is for a stratified sample, not --design {assessing.design}. Drop one.")
    with warnings_kept() as warnings:
        labelled = open_label_map(cover, MapReading.pick(options), streaming)
        found = compare(labelled, reference, labelling, assessing, streaming)
        estimates = estimates_of(labelled, found, assessing, streaming)
    unknown = None if estimates is None else np.isnan(estimates.shares.estimate)
    matrix = ErrorMatrix(found.legend, found.counts, estimates.weights if estimates else found.counts, unknown)
    loss = None if assessing.loss is None else _losses(assessing.loss, found.legend, len(labelled.legend))
    settings = labelling.changed() | MapReading.pick(options).changed() | assessing.changed()
    inputs = (*labelled.scene.files, reference, *options.values())
    return Assessment(labelled, found, matrix, estimates, loss, settings, tuple(warnings), inputs)


def _losses(loss: Any, legend: Legend, mapped: int) -> np.ndarray:
    """A table of the map's classes alone leaves the risk of the reference's other classes undefined."""
    given = LossTable.read(loss)
    try:
        matrix = given.matrix(legend, others=True)
    except InputError:
        known = given.matrix(Legend(legend.classes[:mapped]), others=True)
        matrix = np.pad(known, (0, len(legend) - mapped), constant_values=np.nan)
    undecided = np.fmax.reduce(matrix, axis=1)
    for truth, row in given.rows:
        for said, cost in row:
            if fold(said) == fold(legend.all_names[-1]) and (position := legend.find(truth)) is not None:
                undecided[position] = cost
    return np.column_stack([matrix, undecided])


def _intervals(estimates: Estimates, classes: list[dict[str, Any]]) -> dict[str, Any]:
    strata = estimates.strata
    measures = {
        "users_accuracy": estimates.users,
        "producers_accuracy": estimates.producers,
        "share": estimates.shares,
        "hectares": estimates.hectares,
    }
    return {
        "estimator": strata.estimator,
        "sampled_share": strata.coverage,
        "overall_accuracy": estimates.overall.to_dict(),
        "classes": [
            {"code": entry["code"], "name": entry["name"], "rare": estimates.thin[i]}
            | {k: v and v[i].to_dict() for k, v in measures.items()}
            for i, entry in enumerate(classes)
        ],
        "strata": strata.to_list(),
    }


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    """A column for each part of each interval."""
    intervals = {name: parts for name, parts in entry.items() if isinstance(parts, dict)}
    return {f"{name}_{key}".removesuffix("_estimate"): parts[key] for name, parts in intervals.items() for key in parts}


def _with_margin(heading: str, values: Any, form: str, margin: str = _MARGIN) -> list[tuple[str, Any, str]]:
    if isinstance(values, Interval):
        return [(heading, values.estimate, form), (margin, values.half_width, form)]
    return [(heading, values, form)]


def three_places(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:.3f}"
