"""What held-out pixels say of a classifier: how overconfident it is, and how far true members lie from their class."""

from dataclasses import dataclass
from itertools import islice, starmap

import numpy as np

from rsclassify.errors import InputError
from rsclassify.models.classifier import Classifier, Recipe, by_chunks
from rsclassify.models.holdout import Holdout, first_near_best
from rsclassify.models.pixels import Pixels
from rsclassify.models.tails import Tails
from rsclassify.models.tempering import Doubt
from rsclassify.models.thinning import spaced
from rsclassify.samples import Samples

_MOST_JUDGED = 4000
_TEMPERATURES = np.round(2 ** np.arange(0, 8.1, 0.25), 2)
_SLOPES = (0.01, 0.03, 0.1, 0.3, 1.0)
_TYPICAL = 0.75  # the quantile of the training pixels' best scores below which doubt sets in


@dataclass(frozen=True, eq=False)
class Calibration:
    temperature: float = 1.0
    doubt: Doubt | None = None
    tails: Tails | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Trial:
    """Pixels scored by classifiers that were made without them."""

    labels: np.ndarray  # (pixels,)
    areas: np.ndarray
    scores: np.ndarray  # (classes, pixels)
    distances: np.ndarray  # (pixels,) squared, to the pixel's own class; NaN if they were not asked for


def calibrate(samples: Samples, recipe: Recipe, classifier: Classifier, temper: bool) -> Calibration:
    """`classifier` is what the recipe made of all the samples."""
    temper = temper and classifier.probabilistic
    measure = recipe.tails is None and classifier.distances(Pixels.of(samples.values[:1].T)) is not None
    if not temper and not measure:
        return Calibration(tails=recipe.tails)
    holdout = Holdout.of(samples, _MOST_JUDGED)
    trial = _try(holdout, recipe, measure)
    seen = holdout.samples.take(spaced(len(holdout.samples), _MOST_JUDGED))
    tails = recipe.tails
    if measure:
        labels, held = (trial.labels, trial.distances) if trial else (np.empty(0, int), np.empty(0))
        tails = Tails.fitted(labels, held, _own_distances(classifier, seen.values, seen.labels), classifier.shape)
    if not temper:
        return Calibration(tails=tails)
    if trial is None:
        return Calibration(tails=tails, notes=("Posteriors are not calibrated: no training pixels could be spared.",))
    typical = None
    if recipe.densities:
        best = by_chunks(classifier.score, seen.values, len(seen.legend)).max(axis=1)
        typical = float(np.quantile(best, _TYPICAL))
    temperature, doubt = _fit_tempering(trial, typical)
    return Calibration(temperature, doubt, tails, (_describe(temperature, doubt),))


def _try(holdout: Holdout, recipe: Recipe, measure: bool) -> _Trial | None:
    def score(rest: Samples, values: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...] | None:
        labels = holdout.labels[places]
        try:
            classifier = recipe.build(rest)
            scores = by_chunks(classifier.score, values, len(rest.legend)).T
        except InputError, np.linalg.LinAlgError:
            return None  # without this fold, some class has too few pixels for the recipe
        distances = _own_distances(classifier, values, labels) if measure else np.full(len(values), np.nan)
        return labels, holdout.areas[places], scores, distances

    # Unlike a loop, this lets go of one fold's samples before it copies the next.
    parts = list(filter(None, starmap(score, islice(holdout.rounds(), recipe.refits))))
    return _Trial(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))) if parts else None


def _own_distances(classifier: Classifier, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return by_chunks(classifier.distances, values, classifier.shape[0])[np.arange(len(labels)), labels]


def _fit_tempering(trial: _Trial, typical: float | None) -> tuple[float, Doubt | None]:
    """By the Brier score, which a few wild outliers cannot sway as they would the log loss.

    Held-out areas are few and harder than the scene at large, so it tempers no more than they clearly call for.
    """
    best = trial.scores.max(axis=0)
    gaps = trial.scores - best
    doubts = [None] if typical is None else [None, *(Doubt(typical, slope) for slope in _SLOPES)]
    losses = []
    for doubt in doubts:
        softened = gaps / (1 + doubt.slope * np.maximum(doubt.typical - best, 0)) if doubt else gaps
        losses.append(_brier_scores(softened, trial.labels))
    least = np.array([rows[rows.mean(axis=1).argmin()] for rows in losses])
    chosen = int(least.mean(axis=1).argmin()) if first_near_best(least, trial.areas) else 0
    return float(_TEMPERATURES[first_near_best(losses[chosen], trial.areas)]), doubts[chosen]


def _brier_scores(gaps: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(temperatures, pixels), up to the first temperature that is well past the best."""
    rows: list[np.ndarray] = []
    for temperature in _TEMPERATURES:
        odds = np.exp(np.maximum(gaps / temperature, -40))
        total = odds.sum(axis=0)
        rows.append(np.einsum("kp,kp->p", odds, odds) / total**2 - 2 * odds[labels, np.arange(len(labels))] / total)
        if len(rows) > 4 and rows[-1].sum() >= rows[-5].sum():
            break
    return np.array(rows)


def _describe(temperature: float, doubt: Doubt | None) -> str:
    if doubt:
        return f"Likelihoods are tempered by {temperature:g} for a typical pixel, and more for one unlike every class."
    if temperature > 1:
        return f"Likelihoods are tempered by {temperature:g}."
    return "Held-out pixels called for no tempering of the likelihoods."
