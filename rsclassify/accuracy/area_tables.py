"""The result of `areas`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.accuracy.findings import (
    Findings,
    cross_table,
    narrowed,
    plain,
    records,
    share,
    sheet,
    table,
    with_totals,
)
from rsclassify.accuracy.label_maps import LabelMap
from rsclassify.geo.maps import census_table
from rsclassify.legend import Legend
from rsclassify.tables import Table

_MOST_ZONES = 60  # that are printed


@dataclass(frozen=True, eq=False)
class Tally:
    """An entry for each combination that occurs. Classes are positions in the legend; then Unclassified, and nodata."""

    zones: np.ndarray  # -1 is the whole map
    before: np.ndarray
    after: np.ndarray
    pixels: np.ndarray
    sizes: np.ndarray  # hectares or, without a CRS, pixels again

    def change(self, amounts: np.ndarray, classes: int) -> np.ndarray:
        """(before, after) sums of the pixels or sizes, over the whole map."""
        cells = np.zeros((classes + 2, classes + 2))
        np.add.at(cells, (self.before, self.after), amounts * (self.zones < 0))
        return cells


@dataclass(frozen=True, eq=False, repr=False)
class Areas(Findings):
    SHEETS = ("", "change")

    cover: LabelMap
    since: str | None
    legend: Legend  # the map's classes, then those that only the earlier map has
    zones: list[str]
    zone_field: str | None  # that named them
    tally: Tally
    inputs: tuple[object, ...]

    @property
    def hectares(self) -> dict[str, float | None]:
        """Of each class in the whole map."""
        return {entry["name"]: entry["hectares"] for entry in self._classes(-1)}

    def to_dict(self) -> dict[str, Any]:
        def described(zone: int) -> dict[str, Any]:
            pixels, sizes = self._amounts[:, zone]
            nodata = {"pixels": int(pixels[-1]), "hectares": self._in_hectares(sizes[-1])}
            found = {"classes": self._classes(zone), "total_hectares": self._in_hectares(sizes[:-1].sum())}
            return (
                found
                | ({"nodata": nodata} if zone >= 0 else {})
                | ({"change": self._moves[zone]} if self.since else {})
            )

        whole = {"map": self.cover.scene.name, "since": self.since, "error_adjusted": False, **described(-1)}
        if self.since:
            cells = self._change[np.ix_(self._shown, self._shown)]
            labels = {"rows": "from", "columns": "to", "labels": self._names, "unit": self._unit}
            whole["change_matrix"] = {**labels, "cells": cells, "not_compared": self._not_compared}
        zones = [{"name": name, **described(z)} for z, name in enumerate(self.zones)]
        return plain(whole | {"zone_field": self.zone_field, "zones": zones})

    def sheets(self) -> dict[str, Table]:
        """With zones, a row for each zone and class."""
        keys = [(zone, {"zone": name}) for zone, name in enumerate(self.zones)] or [(-1, {})]
        found = {"": sheet([key | entry for zone, key in keys for entry in self._classes(zone)])}
        if self.since:
            moves = [key | move for zone, key in keys for move in self._moves[zone]]
            found["change"] = sheet(moves, [*keys[0][1], "from", "to", "pixels", "hectares"])
        return found

    def tables(self) -> list[Table]:
        pixels, sizes = self._amounts[:, -1][:, self._shown]
        hectares, note = (None, "The map has no CRS, and so no hectares.") if self._unit == "pixels" else (sizes, "")
        title, classes = f"{self.cover.scene.name}: {self.cover.grid}", zip(self._codes, self._names, strict=True)
        found = [census_table(title, classes, pixels.astype(int), hectares, note, total=True)]
        return found + ([self._zone_table()] if self.zones else []) + (self._change_tables() if self.since else [])

    def _zone_table(self) -> Table:
        sizes, names = self._amounts[1, :-1][:_MOST_ZONES], self.zones[:_MOST_ZONES]
        columns = [
            ("Zone", names, ""),
            *((n, sizes[:, i], self._form) for i, n in zip(self._shown, self._names, strict=True)),
        ]
        columns += [("Total", sizes[:, :-1].sum(axis=1), self._form)]
        columns += [("Nodata", sizes[:, -1], self._form)] if sizes[:, -1].any() else []
        more = len(self.zones) - len(names)
        title = f"{self._unit.capitalize()} by zone" + (
            f", from the field '{self.zone_field}'" if self.zone_field else ""
        )
        return table(title, columns, f"{more:,} more are in --csv and --json." * bool(more))

    def _change_tables(self) -> list[Table]:
        cells, names, form = self._change[np.ix_(self._shown, self._shown)], self._names, self._form
        before, after, stayed = cells.sum(axis=1), cells.sum(axis=0), cells.diagonal()
        note = f"{1 - stayed.sum() / cells.sum():.1%} changed class. An error in either map shows as change."
        if self._not_compared:
            note += f" {self._not_compared:{form}} {self._unit} of this map are not in the earlier one."
        title, heads = f"Change in {self._unit}, from {self.since} to {self.cover.name}", [*names, "Total"]
        balance = [("Class", names, ""), ("Before", before, form), ("Lost", before - stayed, form)]
        balance += [("Gained", after - stayed, form), ("After", after, form), ("Net", after - before, "+" + form)]
        balance += [("Net share", share(after - before, before), "+.1%")]
        return [
            narrowed(cross_table(title, "From \\ To", heads, heads, with_totals(cells), form, note)),
            table("Gains and losses, on the ground that both maps cover", balance),
        ]

    def _classes(self, zone: int) -> list[dict[str, Any]]:
        pixels, sizes = self._amounts[:, zone][:, self._shown]
        amounts = {
            "pixels": pixels.astype(int),
            "hectares": self._in_hectares(sizes),
            "share": share(sizes, sizes.sum()),
        }
        return records(code=self._codes, name=self._names, **amounts)

    @cached_property
    def _amounts(self) -> np.ndarray:
        """(2, zones + 1, classes + 2) pixels and sizes, with the whole map last."""
        amounts = np.zeros((len(self.zones) + 1, len(self.legend) + 2, 2))
        np.add.at(amounts, (self.tally.zones, self.tally.after), np.column_stack([self.tally.pixels, self.tally.sizes]))
        return amounts.transpose(2, 0, 1)

    @cached_property
    def _change(self) -> np.ndarray:
        return self.tally.change(self.tally.sizes, len(self.legend))

    @cached_property
    def _moves(self) -> list[list[dict[str, Any]]]:
        """For each zone, and last for the whole map, the pairs of classes that occur."""
        tally, names = self.tally, self.legend.all_names
        moves: list[list[dict[str, Any]]] = [[] for _ in range(len(self.zones) + 1)]
        for i in np.lexsort((tally.after, tally.before)):
            if max(tally.before[i], tally.after[i]) < len(names):
                amounts = {"pixels": int(tally.pixels[i]), "hectares": float(self._in_hectares(tally.sizes[i]))}
                moves[tally.zones[i]].append({"from": names[tally.before[i]], "to": names[tally.after[i]], **amounts})
        return moves

    @cached_property
    def _shown(self) -> list[int]:
        """The classes, and Unclassified where a map has any."""
        blank = len(self.legend)
        return list(range(blank + bool(self.cover.pixels[-1] or (self.since and blank in self.tally.before))))

    @property
    def _names(self) -> list[str]:
        return self.legend.all_names[: len(self._shown)]

    @property
    def _codes(self) -> list[int | None]:
        *own, blank = self.cover.codes
        return [*own, *[None] * (len(self.legend) - len(own)), blank][: len(self._shown)]

    @property
    def _not_compared(self) -> float:
        return float(self._change[-1, :-1].sum())

    @property
    def _unit(self) -> str:
        return "pixels" if self.cover.hectares is None else "hectares"

    @property
    def _form(self) -> str:
        return ",.0f" if self.cover.hectares is None else ",.1f"

    def _in_hectares(self, sizes: Any) -> Any:
        return sizes * np.nan if self.cover.hectares is None else np.round(sizes, 6)
