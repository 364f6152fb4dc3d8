"""Priors and losses as the user gives them: keyed by class, never by position."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rsclassify.errors import InputError, OptionError, listing, shown
from rsclassify.legend import Legend
from rsclassify.options import Deciding, InMemory, number
from rsclassify.spreadsheets import Row, Sheet, as_number, read_sheet

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def is_raster(priors: Any) -> bool:
    if not isinstance(priors, str | os.PathLike):
        return isinstance(priors, InMemory)
    return priors not in ("equal", "sample") and Path(priors).suffix.lower() not in _TABLE_SUFFIXES


def prior_raster(deciding: Deciding, stored: str | None = None) -> Any:
    """The raster of priors that is in force, if any: the one given, or else the one `stored` in a model."""
    priors = stored if deciding.priors is None and not deciding.likelihood_ratio else deciding.priors
    if is_raster(priors):
        return priors
    if "prior_mix" in deciding.changed():
        raise OptionError("--prior-mix is for a raster of priors. Give one with --priors, or drop it.")
    return None


def lasting_path(raster: Any) -> str:
    """As a model may store it: whole, and without an address's secrets."""
    return os.path.abspath(raster) if os.path.exists(raster) else shown(os.fspath(raster))


def class_priors(priors: Any, legend: Legend, counts: np.ndarray) -> np.ndarray:
    """From 'equal', 'sample', a table file or a mapping of class to weight."""
    if priors == "equal":
        weights = np.ones(len(legend))
    elif priors == "sample":
        if not counts.all():
            raise OptionError("--priors sample needs training pixels, and this model has none. Give a table.")
        weights = counts.astype(float)
    else:
        where, entries = (
            ("--priors", list(priors.items())) if isinstance(priors, Mapping) else _prior_rows(priors, legend)
        )
        weights = prior_shares([label for label, _ in entries], legend, where) @ np.array(
            [number(weight, where) for _, weight in entries]
        )
        if not weights.min() >= 0 < weights.sum():
            raise InputError(f"{where}: priors cannot be negative or all zero. Give each class's share or area.")
    return weights / weights.sum()


def prior_shares(labels: Sequence[Any], legend: Legend, where: str) -> np.ndarray:
    """(classes, labels): each class's share of each labelled prior. Subclasses split their parent's evenly."""
    if legend.merged != legend and all(legend.merged.find(label) is not None for label in labels):
        shares = np.eye(len(legend.merged))[_each_once(labels, legend.merged, where)].T[legend.merged_positions]
        return shares / shares.sum(axis=0)
    return np.eye(len(legend))[_each_once(labels, legend, where)].T


@dataclass(frozen=True)
class LossTable:
    where: str
    rows: list[tuple[Any, list[tuple[Any, float]]]]  # each true class, with each decision and its loss

    @classmethod
    def read(cls, loss: Any) -> LossTable:
        """From a table file or a mapping of true class to {decision: loss}."""
        if isinstance(loss, Mapping):
            if not all(hasattr(row, "items") for row in loss.values()):
                raise OptionError("Give loss as {true class: {decision: loss}}, so that no class goes by position.")
            rows = [(truth, [(said, number(x, "--loss")) for said, x in row.items()]) for truth, row in loss.items()]
            return cls("--loss", rows)
        sheet = read_sheet(loss)
        header, *body = sheet.rows
        decisions = list(enumerate(header.cells))[1:]
        rows = [(row.cells[0], [(said, sheet.number(row, c)) for c, said in decisions]) for row in body]
        return cls(sheet.name, rows)

    def matrix(self, legend: Legend, others: bool = False) -> np.ndarray:
        """(true class, decision). With `others`, the table may also hold classes that the legend lacks."""

        def placed(entries: list[tuple[Any, Any]], side: str) -> list[Any]:
            entries = [entry for entry in entries if not others or legend.find(entry[0]) is not None]
            positions = _each_once([label for label, _ in entries], legend, f"{self.where}, {side}")
            return [entries[index][1] for index in np.argsort(positions)]

        return np.array([placed(row, "header row") for row in placed(self.rows, "first column")])


def loss_matrix(loss: Any, legend: Legend) -> np.ndarray:
    return LossTable.read(loss).matrix(legend)


def _prior_rows(path: Any, legend: Legend) -> tuple[str, list[tuple[str, float]]]:
    sheet = read_sheet(path)
    first = sheet.rows[0]
    if len(sheet.rows) == 2 and all(_is_class(cell, legend) for cell in first.cells) and len(first.cells) > 2:
        return sheet.name, [(label, sheet.number(sheet.rows[1], c)) for c, label in enumerate(first.cells)]
    label, value = _prior_columns(sheet)
    headed = as_number(first.cells[value]) is None and not _is_class(first.cells[label], legend)
    rows: Sequence[Row] = [row for row in sheet.rows[headed:] if not _is_total(row.cells[label], legend)]
    return sheet.name, [(row.cells[label], sheet.number(row, value)) for row in rows]


def _prior_columns(sheet: Sheet) -> tuple[int, int]:
    value = sheet.column("prior", "priors", "probability", "weight", "share", "p")
    if value is None and len(sheet.rows[0].cells) > 2:
        raise InputError(
            f"{sheet.name} has the columns {listing(sheet.rows[0].cells)}. Head one 'class' and one 'prior'."
        )
    value = 1 if value is None else value
    label = sheet.column("class", "code", "name", "classname", "label")
    return int(value == 0) if label is None else label, value


def _is_class(label: str, legend: Legend) -> bool:
    return legend.find(label) is not None or legend.merged.find(label) is not None


def _is_total(label: str, legend: Legend) -> bool:
    return label.casefold() in ("total", "sum") and not _is_class(label, legend)


def _each_once(labels: Sequence[Any], legend: Legend, where: str) -> list[int]:
    positions = [legend.index(label, where) for label in labels]
    for position, times in enumerate(np.bincount(positions, minlength=len(legend))):
        if times != 1:
            found = "is missing" if not times else f"stands {times} times"
            raise InputError(f"{where}: class '{legend[position].name}' {found}. Give each class once.")
    return positions
