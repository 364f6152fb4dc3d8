"""A stratified random sample of a map, as points that are ready to label and that carry their strata."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from rsclassify.accuracy.allocation import allocate, expected_error, spreads_of
from rsclassify.accuracy.estimators import Z_95
from rsclassify.accuracy.findings import Findings, record_table, records, sheet
from rsclassify.accuracy.label_maps import LabelMap, open_label_map
from rsclassify.accuracy.options import Designing, MapReading
from rsclassify.accuracy.streaming import Streaming
from rsclassify.errors import plural
from rsclassify.geo.exports import check_export, export, on_ground
from rsclassify.geo.reader import Block
from rsclassify.hashing import draw_at
from rsclassify.legend import Legend
from rsclassify.options import Running, check_keywords, flag_of
from rsclassify.pool import Progress
from rsclassify.reservoir import Reservoir
from rsclassify.staging import PathLike
from rsclassify.tables import Table

# The points' fields, short enough for a shapefile: the stratum's code, name, pixels, hectares and share of the map.
NUMBER, LABEL = "point", "class"
STRATUM, STRATUM_NAME, PIXELS, HECTARES, WEIGHT = "stratum", "strat_name", "strat_px", "strat_ha", "strat_wt"
_OWN_DRAWS = 1 << 32  # added to the seed: with the draws of --randomize, the points would favour the first classes


@dataclass(frozen=True, eq=False, repr=False)
class SampleDesign(Findings):
    SHEETS = ("",)

    cover: LabelMap
    rows: np.ndarray  # of the points, in random order
    columns: np.ndarray
    strata: np.ndarray  # each point's position in the map's legend; one past its end is Unclassified
    expected_error: float  # of overall accuracy
    designing: Designing
    inputs: tuple[object, ...]
    path: Path | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """As a GeoPackage, GeoJSON, shapefile or CSV file."""
        return export(path, self.cover.grid, self._outlines, self._fields, self.inputs, overwrite)

    def to_frame(self) -> Any:
        """The points as a GeoDataFrame."""
        from geopandas import GeoDataFrame

        grid = self.cover.grid
        return GeoDataFrame(self._fields, geometry=on_ground(grid, self._outlines), crs=grid.crs and grid.crs.to_wkt())

    def to_dict(self) -> dict[str, Any]:
        cover = self.cover
        strata = records(
            code=cover.codes,
            name=cover.names,
            pixels=cover.pixels,
            hectares=[None] * len(cover.names) if cover.hectares is None else cover.hectares,
            weight=cover.sizes / cover.sizes.sum(),
            points=np.bincount(self.strata, minlength=len(cover.names)),
        )
        return {
            "map": cover.scene.name,
            "output": self.path and str(self.path),
            "points": len(self),
            "seed": self.designing.seed,
            "allocation": self.designing.allocation,
            "expected_standard_error": self.expected_error,
            "strata": [stratum for stratum in strata if stratum["pixels"]],
        }

    def sheets(self) -> dict[str, Table]:
        return {"": sheet(self.to_dict()["strata"])}

    def tables(self) -> list[Table]:
        strata = self.to_dict()["strata"]
        shown = [("Code", "code", "d"), ("Stratum", "name", ""), ("Pixels", "pixels", ",")]
        shown += [("Hectares", "hectares", ",.1f"), ("Share", "weight", ".1%"), ("Points", "points", ",")]
        title = f"{plural(len(self), 'point')}, stratified on {self.cover.name} with seed {self.designing.seed}"
        note = f"Expect overall accuracy to within about ± {100 * Z_95 * self.expected_error:.1f} points (95%)."
        given = [(flag_of(name), getattr(self.cover.reading, name)) for name in self.cover.reading.changed()]
        words = [str(word) for pair in given if not isinstance(pair[1], Legend) for word in pair]
        steps = [
            ["1.", f"Fill in '{LABEL}' for each point of {self.path}, in order, without looking at its stratum."],
            ["2.", shlex.join(["rsclassify", "assess", self.cover.scene.name, "-r", str(self.path), *words])],
        ]
        return [record_table(title, strata, shown, note=note), *([Table("Next", [], steps)] if self.path else [])]

    @property
    def _outlines(self) -> np.ndarray:
        return np.asarray(shapely.points(self.columns + 0.5, self.rows + 0.5))

    @property
    def _fields(self) -> dict[str, np.ndarray]:
        cover = self.cover
        facts = {
            STRATUM: np.array([code or 0 for code in cover.codes]),
            STRATUM_NAME: np.array(cover.names, object),
            PIXELS: cover.pixels,
            HECTARES: cover.hectares,
            WEIGHT: cover.sizes / cover.sizes.sum(),
        }
        carried = {name: values[self.strata] for name, values in facts.items() if values is not None}
        return {NUMBER: np.arange(1, len(self) + 1), LABEL: np.full(len(self), None), **carried}


def design(
    cover: Any,
    output: PathLike | None = None,
    progress: Progress | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> SampleDesign:
    """Draw pixels at random within each class of any label raster, and save their centres if there is an `output`.

    The options are those of `Designing`, `MapReading` and `Running`. `expected_accuracy` may also be a number, or a
    mapping from class to number.
    """
    check_keywords(options, Designing, MapReading, Running)
    options["expected_accuracy"] = _as_guesses(options.get("expected_accuracy"))
    designing, streaming = Designing.pick(options), Streaming.of(options, progress)
    if output:
        check_export(output, [cover, *options.values()], overwrite)
    labelled = open_label_map(cover, MapReading.pick(options), streaming)
    present = labelled.pixels > 0
    weights, spreads = labelled.sizes / labelled.sizes.sum(), spreads_of(designing.expected_accuracy, labelled.legend)
    facts = weights[present], labelled.pixels[present], spreads[present]
    points = np.zeros(len(present), np.int64)
    points[present] = allocate(*facts, designing)
    drawn = _draw(labelled, points, designing.seed, streaming)
    inputs = (*labelled.scene.files, *options.values())
    sample = SampleDesign(labelled, *drawn, expected_error(*facts, points[present]), designing, inputs)
    return replace(sample, path=sample.save(output, overwrite)) if output else sample


def _as_guesses(given: Any) -> Any:
    if isinstance(given, dict):
        return [f"{name}={accuracy}" for name, accuracy in given.items()]
    return [given] if isinstance(given, float) else given


def _draw(
    cover: LabelMap, points: np.ndarray, seed: int, streaming: Streaming
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and strata of the pixels with the lowest draws, shuffled so that any first part is random too."""
    kept = Reservoir(int(points.max()) * (cover.missing + 1), cover.missing + 1)
    typical = cover.sizes.sum() / cover.pixels.sum()

    def offer(window: Window, block: Block) -> None:
        rows, columns = np.ogrid[window.toslices()]
        draws = draw_at(rows, columns, seed + _OWN_DRAWS)
        if isinstance(hectares := cover.grid.pixel_hectares(window), np.ndarray):
            # A pixel's chance follows its area, so that each hectare of a stratum has the same.
            draws /= draws + hectares / typical
        strata, draws = cover.positions(block.stored[0], block.valid).ravel(), draws.ravel()

        def entries(chosen: np.ndarray) -> list[np.ndarray]:
            down, across = np.divmod(chosen, window.width)
            return [down + window.row_off, across + window.col_off, strata[chosen], draws[chosen]]

        kept.offer(strata, draws, entries)

    list(streaming.over("Drawing", [cover.scene], offer))
    rows, columns, strata, draws = kept.arrays(4)
    order = np.argsort(draws, kind="stable")
    chosen = np.concatenate([order[strata[order] == stratum][:count] for stratum, count in enumerate(points)])
    chosen = np.random.default_rng(seed).permutation(chosen)
    return rows[chosen], columns[chosen], strata[chosen]
