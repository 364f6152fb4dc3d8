"""The commands that check training areas and defend a map."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rsclassify as rs
from rsclassify.accuracy.options import Assessing, Designing, Inspecting, MapReading, Tabulating
from rsclassify.cli.commands import command, path_option
from rsclassify.cli.mapping import IMAGES, OVERWRITE, TRAINING, Outcome
from rsclassify.errors import OptionError, OutputError
from rsclassify.options import Fitting, Labelling, Reading, Running
from rsclassify.tables import Result, Table

if TYPE_CHECKING:
    from rsclassify.accuracy.findings import Findings

COVER = click.Argument(["cover"], metavar="MAP")
REPORT = path_option("output", "A report to write, such as report.html.", required=False)
CSV = click.Option(["--csv"], metavar="FILE", help="Write the main table here, and the others beside it.")
SUSPECTS = click.Option(
    ["--suspects"],
    metavar="FILE",
    help="A GeoPackage of the areas that look mislabelled; by default beside the report.",
)
SCENE = click.Option(
    ["--image"], multiple=True, metavar="IMAGE...", help="The scene, for the report, if it is not found beside the map."
)


@dataclass(frozen=True)
class _Outputs:
    """Where a result goes. They are checked before the work, so that a slip costs no time."""

    report: str | None
    csv: str | None
    overwrite: bool

    @classmethod
    def of(
        cls, output: str | None, csv: str | None, overwrite: bool, sheets: Any, inputs: list[Any], layer: Any = None
    ) -> _Outputs:
        """`layer` is a file of shapes that the command also writes."""
        from rsclassify.report.sheets import sheet_paths
        from rsclassify.staging import check_outputs

        if output and not output.lower().endswith((".html", ".htm")):
            raise OutputError(f"{output} is no name for a report. End it in .html, or write tables with --csv.")
        paths = [*([Path(output)] if output else []), *(sheet_paths(csv, sheets).values() if csv else [])]
        check_outputs(paths, inputs, overwrite)
        if layer and Path(layer).resolve() in map(Path.resolve, paths):
            raise OutputError(f"{layer} is named for both the shapes and a table of --csv. Give them different names.")
        return cls(output, csv, overwrite)

    def write(self, result: Findings, progress: Any, written: dict[str, Any], **details: Any) -> Result:
        if self.report:
            written["report"] = rs.write_report(result, self.report, self.overwrite, progress, **details)
        if self.csv:
            written["csv"] = rs.write_csv(result, self.csv, self.overwrite)
        rows = [[str(path)] for paths in written.values() for path in (paths if isinstance(paths, list) else [paths])]
        return Outcome(
            result.tables() + [Table("Written", [], rows)] * bool(rows), result.to_dict() | {"written": written}
        )


@command(
    "inspect",
    [IMAGES, TRAINING, REPORT, CSV, SUSPECTS, OVERWRITE],
    *(Inspecting, Labelling, Reading, Fitting, Running),
    without=["library"],
)
def inspect(
    images: tuple[str, ...],
    training: str,
    output: str | None,
    csv: str | None,
    suspects: str | None,
    overwrite: bool,
    progress: Any,
    **options: Any,
) -> Result:
    """Check training areas before a run.

    Gives pixels per class, signatures, separability, the most telling bands, accuracy on held-out polygons, and the
    polygons that look mislabelled.
    """
    from rsclassify.geo.exports import check_export

    inputs = [*images, training, *options.values()]
    outputs = _Outputs.of(output, csv, overwrite, rs.Inspection.SHEETS, inputs, suspects)
    if beside := suspects is None and outputs.report:
        suspects = f"{Path(beside).with_suffix('')}_suspects.gpkg"
    if suspects:
        check_export(suspects, inputs, overwrite)
    found = rs.inspect(images, training, progress, **options)
    return outputs.write(found, progress, {"suspects": found.save_suspects(suspects, overwrite)} if suspects else {})


POINTS = path_option("output", "The points to write: .gpkg, .geojson, .shp or .csv. Without it, a dry run.", False)


@command("design", [COVER, POINTS, CSV, OVERWRITE], Designing, MapReading, Running)
def design(cover: str, output: str | None, csv: str | None, overwrite: bool, progress: Any, **options: Any) -> Result:
    """Draw a stratified random sample of points to label.

    The points carry their strata, so that `assess` gives error-adjusted areas with confidence intervals.
    """
    outputs = _Outputs.of(None, csv, overwrite, rs.SampleDesign.SHEETS, [cover, *options.values()], output)
    return outputs.write(rs.design(cover, output, progress, overwrite=overwrite, **options), progress, {})


REFERENCE = path_option("reference", "Points, polygons or a label raster.")


MORE_IMAGES = click.Argument(["more"], nargs=-1, metavar="")  # what a wildcard after --image expands to


@command(
    "assess", [COVER, MORE_IMAGES, REFERENCE, REPORT, CSV, SCENE, OVERWRITE], Assessing, Labelling, MapReading, Running
)
def assess(
    cover: str,
    more: tuple[str, ...],
    reference: str,
    output: str | None,
    csv: str | None,
    image: tuple[str, ...],
    overwrite: bool,
    progress: Any,
    **options: Any,
) -> Result:
    """Hold a map against reference data.

    MAP is any raster of class codes. Gives the error matrix and accuracies and, for a random sample of points,
    error-adjusted hectares with 95% intervals.
    """
    if more and not image:
        raise OptionError(f"One map is assessed at a time, so {more[0]} is too many. Give the reference with -r.")
    image += more
    outputs = _Outputs.of(output, csv, overwrite, rs.Assessment.SHEETS, [cover, reference, *image, *options.values()])
    if image and not outputs.report:
        raise OptionError("--image is only shown in the report. Add -o report.html, or drop it.")
    return outputs.write(rs.assess(cover, reference, progress, **options), progress, {}, image=image or None)


TABLES = click.Option(
    ["-o", "--output", "--csv", "csv"], metavar="FILE", help="Write the areas as CSV, and any change beside it."
)


@command("areas", [COVER, TABLES, OVERWRITE], Tabulating, MapReading, Running)
def areas(cover: str, csv: str | None, overwrite: bool, progress: Any, **options: Any) -> Result:
    """Give hectares by class and zone, and their change.

    MAP is any raster of class codes. Areas are true ground areas in any CRS, from pixel counts.
    """
    outputs = _Outputs.of(None, csv, overwrite, rs.Areas.SHEETS, [cover, *options.values()])
    return outputs.write(rs.areas(cover, progress, **options), progress, {})


COMMANDS = [inspect, design, assess, areas]
