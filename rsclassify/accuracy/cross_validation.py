"""Accuracy on training areas that the model has not seen.

The whole of `fit` is run anew for each fold, so whatever it chooses, it chooses without the pixels it is tested on.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from rsclassify.accuracy.matrices import ErrorMatrix, count_pairs
from rsclassify.errors import InputError, RsclassifyError, warnings_to
from rsclassify.models.fitting import fit
from rsclassify.models.folds import random_folds
from rsclassify.models.model import Model
from rsclassify.models.stakes import class_priors, is_raster
from rsclassify.models.thinning import members_of, spaced, spaced_members
from rsclassify.options import METHODS, Fitting
from rsclassify.pool import Progress
from rsclassify.reservoir import equal_cap
from rsclassify.samples import Samples
from rsclassify.sampling.gathering import SCENE_ROWS

GUARD = 2  # pixels; no pixel this near to a held-out one of its class is trained on
COMPARED_PIXELS = 6000  # that each method is trained on in a comparison
_COMPARED_TESTS = 6000  # in each fold
_FEWEST_COMPARED = 20  # to which a class is thinned


@dataclass(frozen=True, eq=False)
class Fold:
    training: np.ndarray  # positions among the samples
    testing: np.ndarray


@dataclass(frozen=True, eq=False)
class Validation:
    method: str
    matrix: ErrorMatrix
    predicted: np.ndarray  # each pixel's position in the map's legend, or -1 if it could not be held out
    doubts: np.ndarray  # for each pixel, the posterior of the predicted class less that of its label
    fold_accuracies: list[float]
    seconds: float

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the producer's accuracies, in which large polygons of an easy class count for no more."""
        return float(np.nanmean(self.matrix.producers))


def guarded_folds(samples: Samples, count: int, seed: int) -> list[Fold]:
    """Whole polygons, regions or blocks. A class is tested in a fold only if some of it is left to train on."""
    samples = _overlaid(samples)
    numbers, folds = random_folds(samples, count, seed), []
    for number in np.unique(numbers[numbers >= 0]):
        training, testing = numbers != number, numbers == number
        for members in members_of(samples):
            others = members[training[members]]
            near = _near(samples, others, members[testing[members]])
            if near.all():
                training[members], testing[members] = True, False
            else:
                training[others[near]] = False
        if testing.any():
            folds.append(Fold(np.flatnonzero(training), np.flatnonzero(testing)))
    return folds


def cross_validate(
    samples: Samples, folds: list[Fold], fitting: Fitting, step: Callable[[], None] = lambda: None
) -> Validation:
    if not folds:
        raise InputError("No class has two separate training areas, so none can be held out. Add some.")
    legend, started = samples.legend.merged, time.perf_counter()
    truth = np.array(samples.legend.merged_positions)[samples.labels]
    predicted, doubts, options = np.full(len(samples), -1), np.zeros(len(samples)), fit_options(samples, fitting)
    for fold in folds:
        with warnings_to(lambda message: None):
            model = fit(samples.take(fold.training), **options)
        predicted[fold.testing], posteriors = predict(model, samples, samples.values[fold.testing])
        doubts[fold.testing] = posteriors.max(axis=1) - posteriors[np.arange(len(posteriors)), truth[fold.testing]]
        step()
    counts = count_pairs(predicted[predicted >= 0], truth[predicted >= 0], len(legend))
    matrix = ErrorMatrix(legend, counts, counts, axes=("Predicted", "Label"))
    accuracies = [float((predicted == truth)[fold.testing].mean()) for fold in folds]
    return Validation(fitting.method, matrix, predicted, doubts, accuracies, time.perf_counter() - started)


def compare_methods(
    samples: Samples, folds: list[Fold], fitting: Fitting, progress: Progress | None
) -> tuple[list[Validation], dict[str, str]]:
    """Every method on the same pixels of the same folds, best first; and those that could not run, with the reason."""
    folds = [_lightened(samples, fold) for fold in folds]
    ranked, skipped = [], {}
    for done, method in enumerate(METHODS):
        if progress:
            progress("Comparing methods", done, len(METHODS))
        try:
            ranked.append(cross_validate(samples, folds, _as_method(fitting, method)))
        except RsclassifyError as error:
            skipped[method] = str(error)
    return sorted(ranked, key=lambda validation: -validation.matrix.overall), skipped


def fit_options(samples: Samples, fitting: Fitting) -> dict[str, Any]:
    """Sample priors are those of all the samples, and a prior raster, which bare spectra cannot use, is left out."""
    options = {entry.name: getattr(fitting, entry.name) for entry in fields(fitting)}
    if fitting.priors == "sample":
        priors = class_priors("sample", samples.legend, samples.totals)
        return options | {"priors": dict(zip(samples.legend.names, priors.tolist(), strict=True))}
    return options | ({"priors": None} if is_raster(fitting.priors) else {})


def predict(model: Model, samples: Samples, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the map's legend and posteriors, for spectra in the samples' bands. Angles give 1 or 0."""
    values, legend = values[:, [samples.bands.index(band) for band in model.bands]], model.legend.merged
    if model.classifier.probabilistic:
        posteriors = model.predict_proba(values)
    else:
        posteriors = np.equal.outer(model.predict(values), legend.codes).astype(float)
    return posteriors.argmax(axis=1), posteriors


def _overlaid(samples: Samples) -> Samples:
    """Pooled scenes of one grid laid on each other, so that the same ground is near whatever its date."""
    grids = [(footprint.crs, footprint.transform) for footprint in samples.footprints]
    if samples.rows is None or samples.columns is None or len(grids) < 2 or len(set(grids)) > 1:
        return samples
    return replace(samples, rows=samples.rows % SCENE_ROWS)


def _near(samples: Samples, others: np.ndarray, held: np.ndarray) -> np.ndarray:
    if samples.rows is None or samples.columns is None or not len(held):
        return np.zeros(len(others), bool)
    from scipy.spatial import KDTree

    places = np.column_stack([samples.rows, samples.columns])
    return KDTree(places[held]).query(places[others], p=np.inf, distance_upper_bound=GUARD + 0.5)[0] <= GUARD


def _lightened(samples: Samples, fold: Fold) -> Fold:
    training = samples.take(fold.training)
    kept = spaced_members(training, max(equal_cap(training.counts, COMPARED_PIXELS), _FEWEST_COMPARED))
    return Fold(fold.training[np.sort(kept)], fold.testing[spaced(len(fold.testing), _COMPARED_TESTS)])


def _as_method(fitting: Fitting, method: str) -> Fitting:
    """With those of the user's options that mean something to the method."""
    taken = {"seed", *METHODS[method].options, *(["priors"] if METHODS[method].posteriors else [])}
    return replace(Fitting(method=method), **{name: getattr(fitting, name) for name in taken})
