"""Results as CSV files."""

from collections.abc import Iterable
from pathlib import Path

from rsclassify.accuracy.findings import Findings
from rsclassify.errors import OutputError
from rsclassify.staging import PathLike, check_outputs, companion_path, staged


def write_csv(result: Findings, path: PathLike, overwrite: bool = False) -> list[Path]:
    """The main table goes to `path`, and each other one beside it, as in accuracy_counts.csv."""
    if not isinstance(result, Findings):
        raise OutputError(
            f"Give write_csv the result of inspect, design, assess or areas, not a {type(result).__name__}."
        )
    paths, sheets = sheet_paths(path, result.SHEETS), result.sheets()
    check_outputs(paths.values(), result.inputs, overwrite)
    # A table of an earlier run must not stay beside those of this one.
    with staged(Path(path), stale=list(paths.values())) as folder:
        for name, table in sheets.items():
            (folder / paths[name].name).write_bytes(table.to_csv().encode())
    return [paths[name] for name in sheets]


def sheet_paths(path: PathLike, names: Iterable[str]) -> dict[str, Path]:
    path = Path(path)
    if path.suffix.lower() != ".csv":
        raise OutputError(f"{path} is no name for a CSV file. End it in .csv.")
    return {name: companion_path(path, name) for name in names}
