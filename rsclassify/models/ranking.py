"""The kernels that turn scores into a winner and posteriors."""

from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, anywhere, exp, fma, like, load, maximum, minimum, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Estimate

_HARMLESS = 4e-3  # an error in a difference of log-likelihoods that moves no posterior by 1e-3


def rank(scores: np.ndarray) -> np.ndarray:
    """The position of each pixel's best score; ties go to the lowest."""
    winners = np.empty(scores.shape[1], np.int32)
    _rank(scores, winners)
    return winners


def doubtful(estimate: Estimate, temperature: float | None) -> np.ndarray:
    """The pixels whose winner, or with a `temperature` also posteriors, float32 rounding could have changed."""
    rivals = np.empty(estimate.scores.shape[1], np.uint8)
    harmless, unit = (_HARMLESS * estimate.caution * temperature, temperature) if temperature else (np.inf, 0.0)
    absolute, slope = np.array([estimate.absolute, -estimate.relative], estimate.scores.dtype)
    found = _count_rivals(estimate.scores, absolute, slope, harmless, unit, rivals)
    return np.flatnonzero(rivals) if found else np.empty(0, np.intp)


def normalise(scores: np.ndarray, temperature: float) -> np.ndarray:
    """Turn scores into posteriors, in place."""
    _normalise(scores, 1 / temperature)
    return scores


@kernel
def _rank(scores: Any, winners: Any) -> None:
    classes, count = scores.shape
    for first in range(0, count, LANES):
        best, winner = load(scores, first), like(scores, 0)
        for k in range(1, classes):
            score = load(scores, k * count + first)
            winner, best = where(score > best, k, winner), maximum(score, best)
        store(winners, first, winner)


@kernel
def _count_rivals(scores: Any, absolute: Any, slope: Any, harmless: float, unit: float, rivals: Any) -> bool:
    """Scores are never positive, so `absolute + slope * score` is each one's error."""
    classes, count = scores.shape
    found, steepness = False, 0.25 / harmless
    for first in range(0, count, LANES):
        best, best_error = like(scores, -np.inf), like(scores, 0)
        for k in range(classes):
            score = load(scores, k * count + first)
            best_error = where(score > best, fma(score, slope[k], absolute[k]), best_error)
            best = maximum(score, best)
        close = like(scores, 0)
        for k in range(classes):
            score = load(scores, k * count + first)
            error = fma(score, slope[k], absolute[k]) + best_error
            if anywhere(error > harmless):
                # A posterior is below exp(-gap), so it counts up to a gap of log(4 error / harmless): at most this.
                error += where(error > harmless, minimum(fma(error, steepness, 1.8), 20) * unit, 0)
            close = where(best - score <= error, close + 1, close)
        # The winner is close to itself, unless an overflow left NaN.
        doubt = where(close == 1, 0, like(scores, 1))
        store(rivals, first, doubt)
        found |= anywhere(doubt > 0)
    return found


@kernel
def _normalise(scores: Any, gain: float) -> None:
    classes, count = scores.shape
    for first in range(0, count, LANES):
        best, total = load(scores, first), like(scores, 0)
        for k in range(1, classes):
            best = maximum(load(scores, k * count + first), best)
        for k in range(classes):
            likelihood = exp((load(scores, k * count + first) - best) * gain)
            total += likelihood
            store(scores, k * count + first, likelihood)
        share = 1 / total
        for k in range(classes):
            store(scores, k * count + first, load(scores, k * count + first) * share)
