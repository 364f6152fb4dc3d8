"""A finished map, and the tags in which it describes itself."""

import base64
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from rasterio.windows import Window

from rsclassify.errors import InputError, shown
from rsclassify.geo.datasets import open_dataset, read_tags
from rsclassify.geo.grid import Grid
from rsclassify.geo.legends import stored_legend
from rsclassify.geo.writer import Writer
from rsclassify.legend import Legend
from rsclassify.samples import Footprint
from rsclassify.staging import PathLike, companion_path
from rsclassify.tables import Result, Table

MAP_FORMAT_VERSION = 1
TRAINING_DOMAIN = "RSCLASSIFY"  # out of the default domain, where it would swamp every listing of the tags


@dataclass(frozen=True)
class Census:
    """What a map holds. Lists have an entry for each class, and a last one for Unclassified."""

    pixels: list[int]
    hectares: list[float] | None
    removed: dict[str, int]  # pixels that had data but were left out, by reason

    @classmethod
    def of(cls, grid: Grid, tally: np.ndarray, removed: Mapping[str, int]) -> Census:
        """From rows of pixels and hectares. The second counts only where the grid's pixels differ in area."""
        each = grid.pixel_hectares(Window(0, 0, 1, 1))
        hectares = None if each is None else tally[1] if isinstance(each, np.ndarray) else tally[0] * each
        lost = {why: pixels for why, pixels in sorted(removed.items()) if pixels}
        return cls(tally[0].astype(np.int64).tolist(), None if hectares is None else hectares.round(6).tolist(), lost)

    def share(self, reason: str) -> float:
        """Of the pixels that had data."""
        return self.removed.get(reason, 0) / max(sum(self.pixels) + sum(self.removed.values()), 1)


@dataclass(frozen=True, repr=False)
class ClassMap(Result):
    path: Path
    grid: Grid
    legend: Legend
    nodata: int
    unclassified: int
    census: Census
    fingerprint: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    poor_fit: bool = False  # the scene lay far from the model's classes
    companions: tuple[str, ...] = ()  # such as 'posterior'

    def companion(self, name: str) -> Path | None:
        return companion_path(self.path, name) if name in self.companions else None

    def read(self) -> np.ndarray:
        """All the labels at once."""
        with open_dataset(str(self.path)) as dataset:
            return dataset.read(1)

    def footprints(self) -> list[Footprint]:
        """Where the model was trained."""
        with open_dataset(str(self.path)) as dataset:
            text = dataset.tags(ns=TRAINING_DOMAIN).get("RSCLASSIFY_TRAINING")
        entries = orjson.loads(zlib.decompress(base64.b64decode(text))) if text else []
        return [Footprint(crs, tuple(transform), np.cumsum(steps, axis=0)) for crs, transform, steps in entries]

    def sign(self, writer: Writer, footprints: Sequence[Footprint]) -> None:
        """Record this in the rasters that are being written."""
        tags = self.tags()
        writer.tag({key: tags[key] for key in ("legend", "settings", "fingerprint")})
        writer.tag(tags, [""])
        writer.tag(training_tag(footprints), [""], TRAINING_DOMAIN)

    def tags(self) -> dict[str, str]:
        record = {name: getattr(self, name) for name in ("legend", "census", "settings", "poor_fit", "companions")}
        texts = {
            name: orjson.dumps(value).decode() for name, value in (record | {"legend": self.legend.to_list()}).items()
        }
        return texts | {
            "format": str(MAP_FORMAT_VERSION),
            "unclassified": str(self.unclassified),
            "fingerprint": self.fingerprint,
        }

    def to_dict(self) -> dict[str, Any]:
        census = self.census
        hectares: Sequence[float | None] = census.hectares or [None] * len(census.pixels)
        counts = [{"pixels": pixels, "hectares": area} for pixels, area in zip(census.pixels, hectares, strict=True)]
        return {
            "map": str(self.path),
            **{name: str(self.companion(name)) for name in self.companions},
            "grid": self.grid.to_dict(),
            "classes": [entry | count for entry, count in zip(self.legend.to_list(), counts, strict=False)],
            "unclassified": {"value": self.unclassified, **counts[-1]},
            "nodata": {"value": self.nodata, "pixels": self.grid.width * self.grid.height - sum(census.pixels)},
            "cloud_share": census.share("cloud"),
            "removed_pixels": census.removed,
            "poor_fit": self.poor_fit,
            "settings": self.settings,
            "fingerprint": self.fingerprint,
        }

    def tables(self) -> list[Table]:
        census = self.census
        codes, shown = [*self.legend.codes, self.unclassified], len(self.legend) + bool(census.pixels[-1])
        removed = [f"{census.share(why):.1%} as {_REASONS[why]}" for why, pixels in census.removed.items() if pixels]
        note = f"Left out: {', '.join(removed)}." if removed else ""
        classes = zip(codes[:shown], self.legend.all_names, strict=False)
        return [census_table(f"{self.path}: {self.grid}", classes, census.pixels, census.hectares, note)]


def census_table(
    title: str, classes: Iterable[tuple[Any, str]], pixels: Any, hectares: Any, note: str = "", total: bool = False
) -> Table:
    """A row for each code and name, from the first so many amounts. Shares are of the ground, if that is known."""
    amounts = [np.asarray(each).tolist() for each in (pixels, hectares) if each is not None]
    whole = sum(amounts[-1]) or 1
    rows = [[*named, *row, row[-1] / whole] for named, *row in zip(classes, *amounts, strict=False)]
    rows += [["", "Total", *map(sum, amounts), 1.0]] * total
    headings = ["Code", "Class", *["Pixels", "Hectares"][: len(amounts)], "Share"]
    formats = {"Code": "d", "Pixels": ",", "Hectares": ",.1f", "Share": ".1%"}
    return Table(title, headings, rows, formats, f"Areas are pixel counts, not error-adjusted. {note}".strip())


_REASONS = {
    "cloud": "cloud or shadow",
    "masked": "under --mask",
    "zero fill": "fill, being 0 or the like in every band (--nodata none keeps it)",
}


def training_tag(footprints: Sequence[Footprint]) -> dict[str, str]:
    entries = [(f.crs, f.transform, np.diff(f.runs, axis=0, prepend=0).tolist()) for f in footprints]
    return {"training": base64.b64encode(zlib.compress(orjson.dumps(entries))).decode()}


def is_our_map(path: PathLike) -> bool:
    return "RSCLASSIFY_CENSUS" in read_tags(path)


def open_map(path: PathLike) -> ClassMap:
    """A map that rsclassify wrote."""
    with open_dataset(os.fspath(path)) as dataset:
        tags = {key.removeprefix("RSCLASSIFY_").lower(): text for key, text in dataset.tags().items()}
        legend, grid, nodata = stored_legend(dataset), Grid.of(dataset), dataset.nodata
    if legend is None or "census" not in tags:
        raise InputError(
            f"{shown(os.fspath(path))} is not a map from rsclassify. Give the labels that `map` or `classify` wrote."
        )
    if int(tags["format"]) > MAP_FORMAT_VERSION:
        raise InputError(f"{path} was written by rsclassify {tags['version']}. Upgrade to read it.")
    census, settings, poor_fit, companions = (
        orjson.loads(tags[key]) for key in ("census", "settings", "poor_fit", "companions")
    )
    nodata = legend.storage[1] if nodata is None else int(nodata)
    details = tags["fingerprint"], settings, poor_fit, tuple(companions)
    return ClassMap(Path(path), grid, legend, nodata, int(tags["unclassified"]), Census(**census), *details)
