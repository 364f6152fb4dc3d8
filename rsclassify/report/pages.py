"""One self-contained HTML page for an inspection or an assessment."""

import base64
import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rsclassify import __version__
from rsclassify.accuracy.assessment import Assessment, three_places
from rsclassify.accuracy.inspection import Inspection
from rsclassify.errors import OptionError, OutputError, plural, shown, warn
from rsclassify.geo.datasets import file_name
from rsclassify.geo.opening import as_scene
from rsclassify.geo.scene import Scene
from rsclassify.pool import Progress
from rsclassify.report.charts import plot_areas, plot_bands, plot_matrix, plot_separability
from rsclassify.report.drawing import Picture
from rsclassify.report.plates import draw_confidence, draw_map
from rsclassify.report.previews import Preview, preview
from rsclassify.report.spectra import Signatures, draw_scatter, draw_signatures
from rsclassify.staging import PathLike, check_outputs, write_file
from rsclassify.tables import Table

_MOST_ROWS = 2000
_PROBABILITIES = "Each column shows where the members of one true class went, and sums to 100%."


@dataclass(frozen=True)
class Plate:
    picture: Picture
    caption: str

    @property
    def source(self) -> str:
        """As an image, a drawing can neither run a script nor load anything."""
        return (
            "data:image/svg+xml;base64,"
            + base64.b64encode(self.picture.encoded("svg", metadata={"Date": None})).decode()
        )


@dataclass(frozen=True)
class Folded:
    """A table that opens on request."""

    table: Table


Sections = dict[str, list[Any]]  # under each heading: text, tables and plates; what is None or empty is left out


def write_report(
    result: Assessment | Inspection,
    path: PathLike,
    overwrite: bool = False,
    progress: Progress | None = None,
    *,
    image: Any = None,
) -> Path:
    """For an assessment, `image` is the scene to show, if it does not lie beside the map or the reference."""
    if not isinstance(result, Assessment | Inspection):
        raise OutputError(f"Reports are of inspect and assess, not of a {type(result).__name__}. Use write_csv.")
    if image is not None and isinstance(result, Inspection):
        raise OptionError("An inspection knows its image. Drop `image`.")
    scene = None if image is None else as_scene(image, {})
    check_outputs([Path(path)], (*result.inputs, *(scene.files if scene else ())), overwrite)
    view = None if isinstance(result, Inspection) and not result.scene else preview(result, scene, progress)
    parts = _assessment(result, view) if isinstance(result, Assessment) else _inspection(result, view)
    parts["sections"] = {
        heading: kept
        for heading, blocks in parts["sections"].items()
        if (kept := [block for block in blocks if block and not (isinstance(block, Table) and not block.rows)])
    }
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    page = environment.from_string(template).render(version=__version__, warnings=_without_folders(result), **parts)
    return write_file(path, page.encode(), overwrite)


def _assessment(result: Assessment, view: Preview | None) -> dict[str, Any]:
    assert view
    matrix, estimates, cover, found = result.matrix, result.estimates, result.cover, result.comparison
    margin = estimates.overall.half_width if estimates else np.nan
    interval = "no interval" if np.isnan(margin) else f"± {margin:.1%} at 95% confidence"
    unit, size = "pixels" if cover.hectares is None else "hectares", f"{cover.sizes.sum():,.0f}"
    cards = [
        (f"{matrix.overall:.1%}", "Overall accuracy", interval),
        (three_places(matrix.kappa), "Kappa", "agreement beyond chance"),
        (
            f"{matrix.counts.sum():,}",
            f"Reference {result.unit}s",
            f"{sum(found.left_out.values()):,} more left out" if found.left_out else "none left out",
        ),
        (size, f"{unit.capitalize()} mapped", f"in {plural(int(np.count_nonzero(cover.pixels[:-1])), 'class')}"),
    ]
    counts, *shares = result.matrix_tables()
    if view.composite is None:
        warn(
            f"The scene of {cover.name} was not found beside it, so the report does not show it. Give it with --image."
        )
    made = {"map": cover.name, "grid": cover.grid} | (
        {**cover.ours.settings, "fingerprint": cover.ours.fingerprint} if cover.ours else {}
    )
    sections: Sections = {
        "Map": [Plate(draw_map(result, view), f"{cover.grid}.{_thinned(view)}")],
        "Areas": [
            result.area_table() or result.mapped_table(),
            estimates
            and estimates.hectares
            and Plate(
                plot_areas(result),
                "Counting pixels gives the mapped area. The sample corrects it for the map's errors.",
            ),
        ],
        "Accuracy": [result.class_table(), result.summary()],
        "Error matrix": [counts, Plate(plot_matrix(result), _PROBABILITIES), *map(Folded, shares)],
        "Confidence": _confidence(view),
        "Signatures": _signatures(result, view),
        "Settings": [
            _settings("Map", made),
            _settings("Assessment", found.source | result.settings),
            result.strata_table(),
            result.loss_table(),
        ],
    }
    subject = f"{cover.name} against {found.source['labels']}"
    return {
        "title": "Accuracy assessment",
        "subject": subject,
        "cards": cards,
        "lead": result.method,
        "sections": sections,
    }


def _inspection(result: Inspection, view: Preview | None) -> dict[str, Any]:
    samples, validation, facts = result.samples, result.validation, result.to_dict()
    areas = sum(entry["polygons"] for entry in facts["classes"])
    cards = [
        (
            f"{samples.totals.sum():,}",
            "Training pixels",
            f"in {plural(areas, 'area')} of {plural(len(samples.legend), 'class')}",
        )
    ]
    if validation:
        folds = validation.fold_accuracies
        cards.insert(
            0,
            (
                f"{validation.matrix.overall:.1%}",
                "Held-out accuracy",
                f"{min(folds):.1%} to {max(folds):.1%} over {len(folds)} folds",
            ),
        )
        cards.append((f"{len(result.suspects):,}", "Look mislabelled", "areas worth a second look"))
    cards += [
        (f"{pair['distance']:.2f}", "Least separable, of 2", f"{pair['first']} and {pair['second']}")
        for pair in facts["separability"][:1]
    ]
    caption = view and f"{view.grid}. The map is a preview, by the model that all these areas give.{_thinned(view)}"
    sections: Sections = {
        "Scene and map": [view and Plate(draw_map(result, view), caption or "")],
        "Training areas": [
            result.class_table(),
            result.suspect_table(25),
            result.polygon_table(only_losses=True, most=25),
            samples.features and Folded(result.polygon_table(most=_MOST_ROWS)),
        ],
        "Signatures": _signatures(result, view),
        "Separability": facts["separability"]
        and [
            Plate(
                plot_separability(result),
                "Jeffries-Matusita distance, from 0 to 2. Above 1.9 is good; below 1.7, expect confusion.",
            ),
            result.separability_table(),
        ],
        "Bands": [
            Plate(plot_bands(result), "What each band alone tells of the class (mutual information)."),
            Folded(result.band_table()),
        ],
        "Cross-validation": [
            result.accuracy_table(),
            validation.matrix.table("counts", "Held-out pixels", ","),
            Plate(plot_matrix(result), _PROBABILITIES),
        ]
        if validation
        else [],
        "Methods": [result.method_table()],
        "Confidence": _confidence(view),
        "Settings": [_settings("Inspection", result.settings), " ".join(result.model.notes if result.model else ())],
    }
    subject = (
        " on ".join(filter(None, [samples.source.get("labels"), _image_name(result.scene) if result.scene else None]))
        or "Samples"
    )
    return {
        "title": "Training data check",
        "subject": subject,
        "cards": cards,
        "lead": result.method if validation else "",
        "sections": sections,
    }


def _confidence(view: Preview | None) -> list[Plate]:
    if view is None or view.confidence is None:
        return []
    unsure = (view.confidence < 0.8).sum() / max(np.isfinite(view.confidence).sum(), 1)
    caption = (
        f"The model's probability for the likeliest class of each pixel. It is below 0.8 on {unsure:.0%} of the map."
    )
    return [Plate(draw_confidence(view), caption)]


def _signatures(result: Assessment | Inspection, view: Preview | None) -> list[Plate]:
    found = Signatures.of(result, view)
    if found is None:
        return []
    plates = [Plate(draw_signatures(found), f"Mean and one standard deviation of {found.subject}.")]
    if len(found.bands) > 1:
        caption = "Each ellipse holds 95% of a normal distribution fitted to its class."
        more = f" Classes that overlap here may still part in all {len(found.bands)} bands." * (len(found.bands) > 2)
        plates.append(Plate(draw_scatter(found, found.telling_pair()), caption + more))
    return plates


def _without_folders(result: Assessment | Inspection) -> list[str]:
    """The warnings, with only the names of files: a report goes to other people."""
    paths = [shown(os.fspath(given)) for given in result.inputs if isinstance(given, str | os.PathLike)]
    warnings = list(result.warnings)
    for path in paths:
        warnings = [warning.replace(path, file_name(path)) for warning in warnings]
    return warnings


def _image_name(scene: Scene) -> str:
    paths = {layer.raster.path for layer in scene.layers}
    return file_name(paths.pop()) if len(paths) == 1 else scene.name


def _thinned(view: Preview) -> str:
    return f" One pixel in {view.step} is shown along each side." if view.step > 1 else ""


def _settings(title: str, settings: dict[str, Any]) -> Table:
    def words(value: Any) -> str:
        return (
            ", ".join(map(str, value))
            if isinstance(value, list)
            else "yes"
            if value is True
            else "no"
            if value is False
            else str(value)
        )

    return Table(title, [], [[name.replace("_", " ").capitalize(), words(value)] for name, value in settings.items()])
