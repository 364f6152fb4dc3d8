"""What became of each scene of a batch, as tables and as the summary files."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import orjson

from rsclassify.errors import InputError
from rsclassify.geo.maps import Census
from rsclassify.legend import Legend
from rsclassify.staging import check_outputs
from rsclassify.tables import Result, Table

JSON_NAME, CSV_NAME = "summary.json", "summary.csv"
_FORMAT = "rsclassify-batch"
_COLUMNS = ["scene", "status", "seconds", "cloud_share", "poor_fit"]
_STARTS = {JSON_NAME: f'{{\n  "format": "{_FORMAT}"'.encode(), CSV_NAME: ",".join(_COLUMNS).encode()}
_MOST_ROWS = 30  # on a terminal


@dataclass(frozen=True)
class SceneResult:
    name: str
    source: str
    status: Literal["done", "skipped", "failed"]
    seconds: float
    map: Path | None = None
    census: Census | None = None
    poor_fit: bool | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def cloud_share(self) -> float | None:
        return self.census.share("cloud") if self.census else None

    @property
    def brief(self) -> list[Any]:
        return [self.name, self.status, round(self.seconds, 3), self.cloud_share, self.poor_fit]


@dataclass(frozen=True, repr=False)
class Batch(Result):
    folder: Path
    legend: Legend
    scenes: tuple[SceneResult, ...]
    seconds: float
    outdated: tuple[str, ...] = ()  # scenes that have a map in the folder, but failed when last tried

    @property
    def failed(self) -> bool:
        return any(scene.status == "failed" for scene in self.scenes)

    @property
    def maps(self) -> list[Path]:
        return [scene.map for scene in self.scenes if scene.map]

    def to_dict(self) -> dict[str, Any]:
        counts = Counter(scene.status for scene in self.scenes)
        return {
            "format": _FORMAT,
            **{status: counts[status] for status in ("done", "skipped", "failed")},
            "seconds": round(self.seconds, 3),
            "classes": self.legend.to_list(),
            "outdated": list(self.outdated),
            "scenes": [self._record(scene) for scene in self.scenes],
        }

    def tables(self) -> list[Table]:
        counts = ", ".join(f"{n:,} {status}" for status, n in sorted(Counter(s.status for s in self.scenes).items()))
        notable = [scene for scene in self.scenes if scene.error or scene.poor_fit]
        listed = self.scenes if len(self.scenes) <= _MOST_ROWS else notable[:_MOST_ROWS]
        rows = [[*scene.brief[:4], "poor" if scene.poor_fit else ""] for scene in listed]
        columns = ["Scene", "Status", "Seconds", "Cloud", "Fit"] if rows else []
        note = f"Every scene's figures are in {self.folder / CSV_NAME} and {JSON_NAME}."
        title = f"{self.folder}: {counts}, in {self.seconds:,.1f} s"
        return [Table(title, columns, rows, {"Seconds": ",.2f", "Cloud": ".1%"}, note)]

    def write(self, folder: Path) -> None:
        names = self.legend.all_names
        unmeasured: list[Any] = [None] * len(names)
        columns = [*_COLUMNS, *(f"{name} (ha)" for name in names), "map", "source", "error", "warnings"]
        rows = [
            [
                *scene.brief,
                *((scene.census and scene.census.hectares) or unmeasured),
                *(scene.map and scene.map.name, scene.source, scene.error, " ".join(scene.warnings)),
            ]
            for scene in self.scenes
        ]
        (folder / CSV_NAME).write_bytes(Table("", columns, rows).to_csv().encode())
        (folder / JSON_NAME).write_bytes(orjson.dumps(self.to_dict(), option=orjson.OPT_INDENT_2))

    def _record(self, scene: SceneResult) -> dict[str, Any]:
        def by_class(values: Any) -> dict[str, Any] | None:
            return dict(zip(self.legend.all_names, values, strict=True)) if values else None

        return {
            **dict(zip(_COLUMNS, scene.brief, strict=True)),
            "hectares": by_class(scene.census and scene.census.hectares),
            "pixels": by_class(scene.census and scene.census.pixels),
            "map": scene.map and str(scene.map),
            "source": scene.source,
            "error": scene.error,
            "warnings": list(scene.warnings),
        }


def is_our_summary(path: Path) -> bool:
    if path.name not in _STARTS or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_STARTS[path.name])) == _STARTS[path.name]


def check_summaries(folder: Path, inputs: list[Any], overwrite: bool) -> None:
    check_outputs([folder / name for name in _STARTS if not is_our_summary(folder / name)], inputs, overwrite)


def outdated_names(folder: Path) -> set[str]:
    path = folder / JSON_NAME
    try:
        return set(orjson.loads(path.read_bytes()).get("outdated", ())) if is_our_summary(path) else set()
    except orjson.JSONDecodeError:
        raise InputError(f"{path} is damaged. Delete it, and run the batch again.") from None
