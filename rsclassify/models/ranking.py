"""The kernels that turn scores into a winner, and into posteriors or angles."""

from functools import cache
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, anywhere, exp, fma, like, load, log, maximum, minimum, sqrt, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Estimate

_HARMLESS = 4e-3  # an error in a difference of log-likelihoods that moves no posterior by 1e-3


def rank(scores: np.ndarray) -> np.ndarray:
    """The position of each pixel's best score; ties go to the lowest."""
    winners = np.empty(scores.shape[1], np.int32)
    _rank(scores, winners)
    return winners


def rank_roughly(estimate: Estimate, temperature: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The winners, and the pixels whose winner, or with a `temperature` also posteriors, rounding could change."""
    winners, doubtful = np.empty((2, estimate.scores.shape[1]), np.int32)
    harmless, unit = (_HARMLESS * estimate.caution * temperature, temperature) if temperature else (np.inf, 0.0)
    errors = np.array([estimate.absolute, -estimate.relative], estimate.scores.dtype)
    return winners, doubtful[: _find_rivals(estimate.scores, errors, harmless, unit, winners, doubtful)]


def log_odds(priors: np.ndarray, temperature: float) -> np.ndarray:
    """Of each class against a pixel's likeliest. Never positive, as float32 estimates require, and always finite."""
    out = np.empty(priors.shape)
    _log_odds(np.ascontiguousarray(priors), temperature, out)
    return out


def normalise(scores: np.ndarray, temperature: float) -> np.ndarray:
    """Turn scores into posteriors, in place."""
    _normalise(scores, 1 / temperature)
    return scores


def to_angles(cosines: np.ndarray) -> np.ndarray:
    """In place, and within 1e-14 of NumPy's arccos, which is nine times as slow."""
    _to_angles(cosines, _arccos_series())
    return cosines


@cache
def _arccos_series() -> np.ndarray:
    """Of arccos(c) / sqrt(1 - c), which is smooth from 0 to 1, in falling powers of 1 - c."""
    from numpy.polynomial import Chebyshev, Polynomial

    series = Chebyshev.interpolate(lambda u: 2 * np.arcsin(np.sqrt(u / 2)) / np.sqrt(u), 17, [0, 1])
    return series.convert(kind=Polynomial).coef[::-1].copy()


def highest(scores: Any, first: int) -> Any:
    """In a kernel: the highest of (classes, pixels) scores, for each pixel of the strip from `first`."""
    best = load(scores, first)
    for k in range(1, len(scores)):
        best = maximum(load(scores, k * scores.shape[1] + first), best)
    return best


def declare(winner: Any, doubt: Any, first: int, winners: Any, doubtful: Any, found: int) -> int:
    """In a kernel: store a strip's winners, and list its pixels of some `doubt` after the `found` earlier ones."""
    if anywhere(doubt > 0):
        store(winners, first, doubt)
        for pixel in range(first, first + LANES):
            doubtful[found] = pixel
            found += winners[pixel] > 0
    store(winners, first, winner)
    return found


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
def _find_rivals(scores: Any, errors: Any, harmless: float, unit: float, winners: Any, doubtful: Any) -> int:
    """Each score's error is `errors[0] + errors[1] * score`. Counts the doubtful."""
    classes, count = scores.shape
    found, steepness = 0, 0.25 / harmless
    for first in range(0, count, LANES):
        # The highest that any class could score, and that a second could. Nothing near to overflowing is trusted.
        top = second = like(scores, -1e29)
        winner = best_error = like(scores, 0)
        for k in range(classes):
            score = load(scores, k * count + first)
            error = fma(score, errors[1, k], errors[0, k])
            winner, best_error = where(score + error > top, k, winner), where(score + error > top, error, best_error)
            second, top = maximum(minimum(top, score + error), second), maximum(score + error, top)
        best = top - best_error
        doubt = where(second < best - best_error, 0, like(scores, 1))
        for k in range(classes if unit else 0):
            score = load(scores, k * count + first)
            error = fma(score, errors[1, k], errors[0, k]) + best_error
            if anywhere(error > harmless):
                # A posterior is below exp(-gap), so it counts up to a gap of log(4 error / harmless): at most this.
                reach = fma(minimum(fma(error, steepness, 1.8), 20), unit, error)
                matters = where(error > harmless, where(winner == k, 0, like(scores, 1)), 0)
                doubt += where(best - score <= reach, matters, 0)
        found = declare(winner, doubt, first, winners, doubtful, found)
    return found


@kernel
def _log_odds(priors: Any, temperature: float, out: Any) -> None:
    classes, count = priors.shape
    for first in range(0, count, LANES):
        most = highest(priors, first)
        for k in range(classes):
            store(out, k * count + first, maximum(log(load(priors, k * count + first) / most) * temperature, -1e30))


@kernel
def _normalise(scores: Any, gain: float) -> None:
    classes, count = scores.shape
    for first in range(0, count, LANES):
        best, total = highest(scores, first), like(scores, 0)
        for k in range(classes):
            likelihood = exp((load(scores, k * count + first) - best) * gain)
            total += likelihood
            store(scores, k * count + first, likelihood)
        share = 1 / total
        for k in range(classes):
            store(scores, k * count + first, load(scores, k * count + first) * share)


@kernel
def _to_angles(cosines: Any, series: Any) -> None:
    for first in range(0, cosines.size, LANES):
        cosine, total = load(cosines, first), like(cosines, 0)
        gap = 1 - maximum(cosine, 0 - cosine)
        for coefficient in series:
            total = fma(total, gap, coefficient)
        acute = total * sqrt(gap)
        store(cosines, first, where(cosine < 0, np.pi - acute, acute))
