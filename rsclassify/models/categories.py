"""Bands that hold categories, as frequency tables multiplied into any model of the other bands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rsclassify.bands import Band, measured_bands
from rsclassify.errors import InputError
from rsclassify.legend import Legend
from rsclassify.models.classifier import Classifier, Recipe, require
from rsclassify.models.pixels import Pixels
from rsclassify.samples import Samples
from rsclassify.tables import Table

MOST_CATEGORIES = 1000


@dataclass(frozen=True, eq=False)
class Frequencies:
    band: int
    categories: np.ndarray  # sorted
    probabilities: np.ndarray  # (classes, categories)

    @classmethod
    def count(cls, samples: Samples, band: int) -> Frequencies:
        """With one more pixel in every cell (Laplace's rule), so that no category rules a class out."""
        categories, which = np.unique(samples.values[:, band], return_inverse=True)
        if len(categories) > MOST_CATEGORIES:
            raise InputError(
                f"{samples.bands[band]} has {len(categories):,} values, and the limit for categories is "
                f"{MOST_CATEGORIES:,}. Leave it out of --categorical."
            )
        cells = np.bincount(samples.labels * len(categories) + which, minlength=len(samples.legend) * len(categories))
        counts = cells.reshape(-1, len(categories)) + 1
        return cls(band, categories, counts / counts.sum(axis=1, keepdims=True))

    def score(self, pixels: Pixels) -> np.ndarray:
        """A category that training never saw speaks for no class."""
        values = pixels.take_bands(np.array([self.band])).values()[0]
        which = np.searchsorted(self.categories, values).clip(max=len(self.categories) - 1)
        which[self.categories[which] != values] = len(self.categories)
        return np.pad(np.log(self.probabilities), ((0, 0), (0, 1))).take(which, axis=1)


@dataclass(frozen=True, eq=False)
class WithCategories(Classifier):
    kind = "with-categories"

    frequencies: tuple[Frequencies, ...]
    measured: Classifier | None  # of the other bands, if there are any

    def __post_init__(self) -> None:
        classes, bands = self.shape
        tables = all(f.probabilities.shape == (classes, len(f.categories)) for f in self.frequencies)
        require(tables and len(self._others) == bands - len(self.frequencies), "a table for each categorical band")
        require(not self.measured or self.measured.shape[0] == classes, "the same classes in every band")

    @property
    def shape(self) -> tuple[int, int]:
        bands = len(self.frequencies) + (self.measured.shape[1] if self.measured else 0)
        return len(self.frequencies[0].probabilities), bands

    def score(self, pixels: Pixels) -> np.ndarray:
        first, *rest = self.frequencies
        scores = first.score(pixels)
        for table in rest:
            scores += table.score(pixels)
        if self.measured:
            scores += self.measured.score(pixels.take_bands(self._others))
        return scores

    def distances(self, pixels: Pixels) -> np.ndarray | None:
        return self.measured.distances(pixels.take_bands(self._others)) if self.measured else None

    def tables(self, legend: Legend, bands: Sequence[Band]) -> list[Table]:
        found = self.measured.tables(legend, [bands[i] for i in self._others]) if self.measured else []
        for table in self.frequencies:
            rows = [[name, *row] for name, row in zip(legend.names, table.probabilities.tolist(), strict=True)]
            columns = ["Class", *(f"{category:g}" for category in table.categories)]
            found.append(Table(f"Probability of each category of {bands[table.band]}", columns, rows))
        return found

    @property
    def _others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.shape[1]), [table.band for table in self.frequencies])


def with_categories(samples: Samples, choose: Callable[[Samples], Recipe]) -> Recipe:
    """The recipe that `choose` gives for the measured bands, joined by a table for each categorical one."""
    coded = [index for index, band in enumerate(samples.bands) if band.categorical]
    others = measured_bands(samples.bands)
    if not coded:
        return choose(samples)
    inner = choose(samples.take_bands(others)) if others else None

    def build(some: Samples) -> Classifier:
        tables = tuple(Frequencies.count(some, band) for band in coded)
        return WithCategories(tables, inner.build(some.take_bands(others)) if inner else None)

    return replace(inner, build=build) if inner else Recipe(build)
