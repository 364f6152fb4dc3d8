"""Bayes on binary-encoded spectra: each pixel answers yes-or-no questions, which are independent within a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from rsclassify.bands import Band, measured_bands
from rsclassify.errors import InputError
from rsclassify.kernels.lanes import LANES, like, load, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.legend import Legend
from rsclassify.models.affine import Affine, transform
from rsclassify.models.bins import bin_edges
from rsclassify.models.categories import Frequencies
from rsclassify.models.classifier import Classifier, Recipe, require
from rsclassify.models.pixels import Pixels, aligned, fill_strip
from rsclassify.options import Fitting
from rsclassify.samples import Samples
from rsclassify.tables import Table

_LEVELS = 4  # that thresholds part a band into
_NONE = -1


@dataclass(frozen=True, eq=False)
class Digits:
    """A categorical band, as the binary digits of each category's rank."""

    band: int
    categories: np.ndarray  # sorted
    probabilities: np.ndarray  # (classes, digits) of a one, lowest digit first

    def __post_init__(self) -> None:
        require(self.categories.ndim == 1 and self.categories.size and self.probabilities.ndim == 2, "categories")
        require(((self.probabilities > 0) & (self.probabilities < 1)).all(), "probabilities between 0 and 1")

    @classmethod
    def count(cls, samples: Samples, band: int) -> Digits:
        categories = Frequencies.count(samples, band).categories
        digits = _digits(np.searchsorted(categories, samples.values[:, band]), (len(categories) - 1).bit_length() or 1)
        return cls(band, categories, _probabilities(samples, list(digits)))

    @cached_property
    def frequencies(self) -> Frequencies:
        ones = self.probabilities[:, :, None]
        digits = _digits(np.arange(len(self.categories)), ones.shape[1])
        return Frequencies(self.band, self.categories, np.where(digits, ones, 1 - ones).prod(axis=1))


@dataclass(frozen=True, eq=False)
class BinaryFeatures(Classifier):
    """Question i is whether band `tested[i]` exceeds `thresholds[i]` plus, if there is one, band `against[i]`."""

    kind = "binary"

    bands: int
    tested: np.ndarray  # (questions,)
    against: np.ndarray
    thresholds: np.ndarray
    probabilities: np.ndarray  # (classes, questions) of a yes
    coded: tuple[Digits, ...]

    def __post_init__(self) -> None:
        shapes = {self.tested.shape, self.against.shape, self.thresholds.shape, self.probabilities.shape[1:]}
        require(len(shapes) == 1 and self.tested.ndim == 1, "a threshold and probabilities for each question")
        require(((self.probabilities > 0) & (self.probabilities < 1)).all(), "probabilities between 0 and 1")
        named = [*self.tested.tolist(), *self.against[self.against != _NONE].tolist(), *(d.band for d in self.coded)]
        require(named and all(band in range(self.bands) for band in named), "questions about the model's bands")
        require(all(len(d.probabilities) == len(self.probabilities) for d in self.coded), "the same classes throughout")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.probabilities), self.bands

    def score(self, pixels: Pixels) -> np.ndarray:
        out = pixels.results(len(self.probabilities))
        if len(self.tested):
            questions = self.tested.astype(np.int64), self.against.astype(np.int64), self.thresholds.astype(float)
            answers = aligned((len(self.tested), LANES), np.float64)
            _weigh_answers(pixels.source(), pixels.strip(), *questions, answers, self._functions.terms, out)
        else:
            out[:] = 0
        for digits in self.coded:
            out += digits.frequencies.score(pixels)
        return out

    def tables(self, legend: Legend, bands: Sequence[Band]) -> list[Table]:
        rows = [
            [f"{bands[band].label} > {format(threshold, '.6g') if other == _NONE else bands[other].label}", *column]
            for band, other, threshold, column in zip(
                map(int, self.tested), map(int, self.against), self.thresholds, self.probabilities.T, strict=True
            )
        ]
        for digits in self.coded:
            label = bands[digits.band].label
            rows += [[f"{label}, bit {place}", *column] for place, column in enumerate(digits.probabilities.T)]
        formats = dict.fromkeys(legend.names, ".3f")
        return [Table("Probability of each feature, by class", ["Feature", *legend.names], rows, formats)]

    @cached_property
    def _functions(self) -> Affine:
        absent = np.log1p(-self.probabilities)
        return Affine(np.log(self.probabilities) - absent, absent.sum(axis=1))


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    return Recipe(_build)


def _build(samples: Samples) -> BinaryFeatures:
    values = np.asfortranarray(samples.values)
    measured = measured_bands(samples.bands)
    spectral = [band for band in measured if not np.isin(values[:, band], (0, 1)).all()]
    questions = [(band, _NONE, edge) for band in measured for edge in bin_edges(samples, band, _LEVELS)]
    answers = [values[:, band] > edge for band, _, edge in questions]
    for before, band in pairwise(spectral):
        rises = values[:, band] > values[:, before]
        # A slope that is the same everywhere would only favour large classes, through Laplace's rule.
        if samples.bands[band].shares_units(samples.bands[before]) and rises.any() and not rises.all():
            questions.append((band, before, 0.0))
            answers.append(rises)
    coded = tuple(Digits.count(samples, index) for index, band in enumerate(samples.bands) if band.categorical)
    if not questions and not coded:
        raise InputError("Every training pixel has the same values. Check the image and the training areas.")
    tested, against, thresholds = np.reshape(questions, (-1, 3)).T
    probabilities = _probabilities(samples, answers)
    return BinaryFeatures(len(samples.bands), tested.astype(int), against.astype(int), thresholds, probabilities, coded)


def _digits(ranks: np.ndarray, places: int) -> np.ndarray:
    return ranks >> np.arange(places)[:, None] & 1


def _probabilities(samples: Samples, answers: list[np.ndarray]) -> np.ndarray:
    """(classes, questions), with one more yes and one more no in each class (Laplace's rule)."""
    classes = len(samples.legend)
    ayes = np.reshape([np.bincount(samples.labels, answer, classes) for answer in answers], (-1, classes)).T
    return (ayes + 1) / (samples.counts[:, None] + 2)


@kernel
def _weigh_answers(
    source: Any, strip: Any, tested: Any, against: Any, thresholds: Any, answers: Any, terms: Any, out: Any
) -> None:
    for first in range(0, out.shape[1], LANES):
        fill_strip(source, first, strip)
        for question in range(len(tested)):
            bar = like(strip, thresholds[question])
            if against[question] != _NONE:
                bar += load(strip, against[question] * LANES)
            store(answers, question * LANES, where(load(strip, tested[question] * LANES) > bar, like(strip, 1), 0))
        transform(terms, answers, out, first)
