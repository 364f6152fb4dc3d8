"""Support vector machines with a radial kernel, one for each pair of classes. scikit-learn fits them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from rsclassify.errors import InputError
from rsclassify.kernels.lanes import LANES, exp, fma, like, load, minimum, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.affine import Affine, transform
from rsclassify.models.classifier import Classifier, Recipe, require
from rsclassify.models.learning import Scaling, best_setting, import_sklearn, require_counts
from rsclassify.models.pixels import Pixels, aligned, fill_strip, squared_length
from rsclassify.models.thinning import thinned, thinning_notes
from rsclassify.options import Fitting
from rsclassify.samples import Samples

_MOST_PIXELS, _MOST_IN_TRIALS, _MOST_CLASSES = 6000, 1500, 200
_SETTINGS = tuple(product((1.0, 0.25, 4.0), (10.0, 100.0, 1.0)))  # gamma times the band count, and the cost C
_SLOPE = 3.0  # the log-odds on the margin, until calibration says better
_SUREST = 100.0  # in log-odds
_BLOCK = 32  # vectors whose kernel values are held at once


@dataclass(frozen=True, eq=False)
class SupportVectors(Classifier):
    """The log-odds of class i against j are the sum of `shifts[i, j]` and their vectors' weighted kernels.

    A class's posterior under equal priors is then 1 over the sum of every class's odds against it.
    """

    kind = "support-vectors"

    scaling: Scaling
    vectors: np.ndarray  # (vectors, bands) in the bands' units, in class order
    counts: np.ndarray  # (classes,) of vectors
    weights: np.ndarray  # (classes, vectors): for the vector's own class against each other
    shifts: np.ndarray  # (classes, classes), antisymmetric
    gamma: float

    def __post_init__(self) -> None:
        require(self.vectors.shape[1:] == (len(self.scaling),) and self.gamma > 0, "vectors with every band")
        require_counts(self.counts, len(self.vectors))
        require(self.weights.shape == (len(self.counts), len(self.vectors)), "weights for each vector")
        require(self.shifts.shape == self.counts.shape * 2, "a shift for each pair of classes")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), len(self.scaling)

    def score(self, pixels: Pixels) -> np.ndarray:
        classes = len(self.counts)
        out, room = pixels.results(classes), [aligned((rows, LANES), np.float64) for rows in (_BLOCK, classes**2)]
        _sum_odds(self.scaling.source(pixels), pixels.strip(), self.gamma, *self._terms, *room, out)
        np.log(out, out=out)
        return np.subtract(-_SUREST, out, out=out)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, ...]:
        vectors = self.scaling.apply(self.vectors)
        exponents = Affine(2 * self.gamma * vectors, -self.gamma * (vectors**2).sum(axis=1))
        return exponents.terms, np.cumsum([0, *self.counts]), self.weights.astype(float), self.shifts.astype(float)


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    import_sklearn("svm", "svm")
    if len(samples.legend) > _MOST_CLASSES:
        raise InputError(
            f"--method svm fits each pair of classes, so it takes up to {_MOST_CLASSES}, not {len(samples.legend)}. "
            "Use another method."
        )
    with warnings.catch_warnings():  # or scikit-learn, on several threads, could leave its own filters in force
        width, cost = best_setting(thinned(samples, _MOST_IN_TRIALS), _SETTINGS, _trial, fitting.seed, folds=3)
    gamma = width / len(samples.bands)
    notes = (*thinning_notes(samples, _MOST_PIXELS), f"Validation chose C = {cost:g} and gamma = {gamma:.4g}.")
    return Recipe(partial(_build, gamma=gamma, cost=cost), notes, refits=2)


def _build(samples: Samples, gamma: float, cost: float) -> SupportVectors:
    samples = thinned(samples, _MOST_PIXELS)
    scaling = Scaling.of(samples.values)
    machine = _machine(cost, gamma=gamma).fit(scaling.apply(samples.values), samples.labels)
    return _stored(machine, samples, scaling, gamma)


def _trial(samples: Samples, pixels: Pixels) -> Iterator[np.ndarray]:
    scaling = Scaling.of(samples.values)
    distances = import_sklearn("metrics", "svm").euclidean_distances(scaling.apply(samples.values), squared=True)
    for width, cost in _SETTINGS:
        gamma = width / len(scaling)
        machine = _machine(cost, kernel="precomputed").fit(np.exp(-gamma * distances), samples.labels)
        yield _stored(machine, samples, scaling, gamma).score(pixels)


def _machine(cost: float, **details: Any) -> Any:
    """Its classes weigh the same, so that it estimates ratios of likelihoods and leaves room for priors."""
    return import_sklearn("svm", "svm").SVC(C=cost, class_weight="balanced", **details)


def _stored(machine: Any, samples: Samples, scaling: Scaling, gamma: float) -> SupportVectors:
    """libsvm lists a vector's coefficients against the other classes in order, with the sign of the lower class."""
    classes, counts = len(samples.legend), machine.n_support_.astype(np.int64)
    weights, shifts = np.zeros((classes, counts.sum())), np.zeros((classes, classes))
    others = np.repeat(np.arange(classes), counts)[:, None] != np.arange(classes)
    weights.T[others] = abs(machine.dual_coef_).T.ravel()
    # For two classes, scikit-learn turns the sign round.
    shifts[np.triu_indices(classes, 1)] = machine.intercept_ * (-1 if classes == 2 else 1)
    vectors = samples.values[machine.support_]
    return SupportVectors(scaling, vectors, counts, _SLOPE * weights, _SLOPE * (shifts - shifts.T), gamma)


@kernel
def _sum_odds(
    source: Any, strip: Any, gamma: float, terms: Any, starts: Any, weights: Any, shifts: Any, block: Any, sums: Any,
    out: Any,
) -> None:  # fmt: skip
    """For each class, the sum of the odds against it, over exp(_SUREST)."""
    classes, count = out.shape
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        _sum_kernels(strip, gamma, terms, starts, weights, block, sums)
        for k in range(classes):
            total = like(out, 0)
            for rival in range(classes):
                against = load(sums, (rival * classes + k) * LANES) - load(sums, (k * classes + rival) * LANES)
                total += exp(minimum(against + (shifts[rival, k] - _SUREST), 0))
            store(out, k * count + first, total)


def _sum_kernels(strip: Any, gamma: float, terms: Any, starts: Any, weights: Any, block: Any, sums: Any) -> None:
    """Row `i * classes + j` of `sums` gets what the vectors of class i say against j."""
    classes, length = len(weights), squared_length(strip)
    for k in range(classes):
        for start in range(starts[k], starts[k + 1], len(block)):
            size = min(len(block), starts[k + 1] - start)
            transform(terms[start : start + size], strip, block, 0)
            for vector in range(size):
                store(block, vector * LANES, exp(minimum(fma(length, -gamma, load(block, vector * LANES)), 0)))
            for rival in range(classes):
                row = (k * classes + rival) * LANES
                total = load(sums, row) if start > starts[k] else like(sums, 0)
                for vector in range(size):
                    if weights[rival, start + vector]:
                        total = fma(load(block, vector * LANES), weights[rival, start + vector], total)
                store(sums, row, total)
