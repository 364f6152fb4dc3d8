"""The error matrix, and the measures that are read off it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rsclassify.accuracy.findings import cross_table, plain, records, share, with_totals
from rsclassify.legend import Legend
from rsclassify.tables import Table


@dataclass(frozen=True, eq=False)
class ErrorMatrix:
    """Rows are what the map says, with a last one for Unclassified; columns are what the reference says.

    A measure that nothing defines is NaN. Unclassified is never right.
    """

    legend: Legend
    counts: np.ndarray  # (classes + 1, classes) sample units
    weights: np.ndarray  # what the measures come from: the counts again, or the area that they stand for
    unknown: np.ndarray | None = None  # classes of which the sample has missed the bulk
    axes: tuple[str, str] = ("Map", "Reference")

    @property
    def proportions(self) -> np.ndarray:
        return share(self.weights, self.weights.sum())

    @property
    def probabilities(self) -> np.ndarray:
        """Of each map class, given the reference class."""
        return share(self.weights, self._truths)

    @property
    def overall(self) -> float:
        return float(self.proportions.trace())

    @property
    def unclassified(self) -> float:
        return float(self.proportions[-1].sum())

    @property
    def overall_of_classified(self) -> float:
        return float(share(self.weights.trace(), self.weights[:-1].sum()))

    @property
    def users(self) -> np.ndarray:
        return share(self.weights.diagonal(), self.weights[:-1].sum(axis=1))

    @property
    def producers(self) -> np.ndarray:
        return self.probabilities.diagonal()

    @property
    def f1(self) -> np.ndarray:
        return share(2 * self.weights.diagonal(), self.weights[:-1].sum(axis=1) + self._truths)

    @property
    def mean_f1(self) -> float:
        """Over the classes that the reference has."""
        present = self._truths > 0
        return float(share(self.f1[present].sum(), present.sum()))

    @property
    def kappa(self) -> float:
        chance = self.proportions[:-1].sum(axis=1) @ self.proportions.sum(axis=0)
        return float(share(self.overall - chance, 1 - chance))

    def risks(self, loss: np.ndarray) -> tuple[np.ndarray, float]:
        """Each true class's expected loss, and the average, under a (true class, decision or Unclassified) table."""
        spent = np.where(self.weights > 0, self.weights * loss.T, 0)
        return share(spent.sum(axis=0), self._truths), float(spent.sum() / self.weights.sum())

    @property
    def row_names(self) -> list[str]:
        """Unclassified has a row only where it occurs."""
        return self.legend.all_names if self.counts[-1].any() else self.legend.names

    def by_class(self) -> list[dict[str, Any]]:
        return records(
            code=self.legend.codes,
            name=self.legend.names,
            map_count=self.counts[:-1].sum(axis=1),
            reference_count=self.counts.sum(axis=0),
            users_accuracy=self.users,
            producers_accuracy=self.producers,
            commission=1 - self.users,
            omission=1 - self.producers,
            f1=self.f1,
        )

    def to_dict(self) -> dict[str, Any]:
        shown = len(self.row_names)
        cells = {name: getattr(self, name)[:shown] for name in ("counts", "proportions", "probabilities")}
        labels = {"rows": "map", "columns": "reference", "row_labels": self.row_names}
        summary = {"overall_accuracy": self.overall, "kappa": self.kappa, "mean_f1": self.mean_f1}
        matrix = {**labels, "column_labels": self.legend.names, **cells}
        return plain({**summary, "classes": self.by_class(), "matrix": matrix})

    def table(self, kind: str, title: str = "", form: str = "") -> Table:
        """Of the 'counts', 'proportions' or 'probabilities'; without a number format, bare, for a spreadsheet."""
        rows, columns = self.row_names, self.legend.names
        cells = getattr(self, kind)[: len(rows)]
        if form and kind != "probabilities":
            rows, columns, cells = [*rows, "Total"], [*columns, "Total"], with_totals(cells)
        return cross_table(title, " \\ ".join(self.axes), rows, columns, cells, form)

    @property
    def _truths(self) -> np.ndarray:
        totals = self.weights.sum(axis=0)
        return totals if self.unknown is None else np.where(self.unknown, np.nan, totals)


def count_pairs(mapped: np.ndarray, truth: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """(classes + 1, classes), from each unit's position in the map and in the reference."""
    return np.bincount(mapped * classes + truth, weights, (classes + 1) * classes).reshape(-1, classes)
