"""How far from its class a true member lies: what `--reject` tests and the typicality band shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, anywhere, exp, like, load, log, maximum, minimum, store, where
from rsclassify.kernels.loading import kernel

_SUREST, _STEPS = 16.0, 4096
_LOGITS, _LEAST_ODDS = np.linspace(_SUREST, -24, 641), math.exp(-_SUREST)
_COINCIDENT, _FEWEST = 1e-9, 8
_FOLD_EXCESS = 0.2  # the gap between seen and held-out pixels goes as 1 / pixels, and a fold lacks a fifth of them
_WIDEST_GAP = 0.6  # for which that holds
_FREEDOMS = 2 ** np.arange(0, 12.1, 0.5)


@dataclass(frozen=True, eq=False)
class Tails:
    """A new member's squared Mahalanobis distance is `scale` times an F variable, for each class."""

    scale: np.ndarray
    numerator: np.ndarray  # degrees of freedom
    denominator: np.ndarray

    @classmethod
    def hotelling(cls, counts: np.ndarray, freedom: np.ndarray, bands: int) -> Tails:
        """Exact for normal classes whose means come from `counts` pixels and whose covariances have `freedom`."""
        denominator = freedom - bands + 1.0
        return cls((1 + 1 / counts) * freedom * bands / denominator, np.full(len(counts), float(bands)), denominator)

    @classmethod
    def fitted(cls, labels: np.ndarray, held: np.ndarray, seen: np.ndarray, shape: tuple[int, int]) -> Tails:
        """From the squared distances of `held` out pixels: a scale for each class, and one shape for them all.

        `seen` are the distances of pixels that took part in training, and `shape` is the classifier's.
        """
        classes, bands = shape
        # A pixel that coincides with its class, as saturated ones do, says nothing of spread.
        labels, logs = labels[held > _COINCIDENT], np.log(held[held > _COINCIDENT])
        if len(logs) < _FEWEST:
            return cls.hotelling(np.ones(classes), np.full(classes, bands + _FEWEST), bands)
        centres, inflation = _centres(logs, labels, classes)
        numerator, denominator = _fit_shape((logs - centres[labels]) * inflation)
        # The folds trained on fewer pixels than the model did, which left their held-out pixels further away.
        gap = logs.mean() - np.log(seen[seen > _COINCIDENT]).mean() if (seen > _COINCIDENT).any() else 0.0
        scale = np.exp(centres - _FOLD_EXCESS * np.clip(gap, 0, _WIDEST_GAP) - _mean_log(numerator, denominator))
        return cls(scale, np.full(classes, numerator), np.full(classes, denominator))

    def limits(self, share: float | np.ndarray) -> np.ndarray:
        """For each class, the squared distance that this share of its members exceeds."""
        from scipy.special import fdtri

        # The upper tail of F is the lower tail of its reciprocal, which stays accurate for a small share.
        return self.scale / fdtri(self.denominator, self.numerator, share)

    def typicality(self, distances: np.ndarray, labels: np.ndarray, parents: Sequence[int]) -> np.ndarray:
        """The share of the members of each pixel's class that lie farther out, from (classes, pixels) `distances`.

        Labels are among the classes' `parents`. Of subclasses, the one in which the pixel is most at home counts.
        """
        out, room = np.empty(len(labels), np.float32), np.empty(LANES, np.float32)
        _typicality(distances, labels.astype(np.int32, copy=False), np.array(parents), *self._tables, room, out)
        return out

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's logs of distances at even steps, and their logits: within 1e-4 of the F tail, and far faster."""
        limits = np.log(self.limits(1 / (1 + np.exp(-_LOGITS[:, None])))).T
        logs = np.array([np.linspace(own[0], own[-1], _STEPS + 1) for own in limits])
        return logs, np.array([np.interp(*pair, _LOGITS) for pair in zip(logs, limits, strict=True)], np.float32)


@kernel
def _typicality(distances: Any, labels: Any, parents: Any, logs: Any, logits: Any, room: Any, out: Any) -> None:
    classes, count = distances.shape
    for first in range(0, count, LANES):
        label, best = like(out, load(labels, first)), like(out, 0)
        for k in range(classes):
            if anywhere(label == parents[k]):
                distance = like(out, minimum(load(distances, k * count + first), 1e38))
                place = (log(distance) - logs[k, 0]) * (_STEPS / (logs[k, -1] - logs[k, 0]))
                store(room, 0, minimum(maximum(place, 0), _STEPS - 1e-3))
                for lane in range(LANES):
                    below = np.int32(room[lane])
                    low, high = logits[k, below], logits[k, below + 1]
                    room[lane] = low + (room[lane] - np.float32(below)) * (high - low)
                odds = exp(load(room, 0) - _SUREST)
                best = maximum(where(label == parents[k], odds / (odds + _LEAST_ODDS), 0), best)
        store(out, first, best)


def _centres(logs: np.ndarray, labels: np.ndarray, classes: int) -> tuple[np.ndarray, float]:
    """Each class's mean, drawn to the common one as far as chance explains their differences.

    Also how much wider new pixels scatter about those centres than the pixels that gave them.
    """
    counts = np.bincount(labels, minlength=classes)
    offsets = np.bincount(labels, logs - logs.mean(), classes) / counts.clip(1)
    within = np.var(logs - offsets[labels]) + 1e-12
    between = max(np.mean(offsets[counts > 0] ** 2 - within / counts[counts > 0]), 0)
    trust = counts * between / (counts * between + within)
    return logs.mean() + trust * offsets, 1 + (1 + trust.sum()) / len(logs)


def _fit_shape(residuals: np.ndarray) -> tuple[float, float]:
    """The degrees of freedom of the F variable whose centred logarithm is most like these.

    Averaged over the likelihood, because few residuals seldom show how heavy the tail is.
    """
    points = np.quantile(residuals, (np.arange(256) + 0.5) / 256) if len(residuals) > 256 else residuals
    a, b = (grid.reshape(-1, 1) for grid in np.meshgrid(_FREEDOMS, _FREEDOMS[2:]))
    logits = points + _mean_log(a, b) + np.log(a / b)
    densities = (
        a / 2 * logits - (a + b) / 2 * np.logaddexp(0, logits) + _lgamma((a + b) / 2) - _lgamma(a / 2) - _lgamma(b / 2)
    )
    likelihoods = len(residuals) * densities.mean(axis=1)
    weights = np.exp(likelihoods - likelihoods.max())
    return 1 / np.average(1 / a.ravel(), weights=weights), 1 / np.average(1 / b.ravel(), weights=weights)


def _mean_log(numerator: Any, denominator: Any) -> Any:
    """The mean logarithm of an F variable."""
    return _mean_log_chi(numerator) - _mean_log_chi(denominator)


def _mean_log_chi(freedom: Any) -> Any:
    # The digamma function as a difference, since importing SciPy's would cost more than all of training.
    return (_lgamma(freedom / 2 + 1e-4) - _lgamma(freedom / 2 - 1e-4)) / 2e-4 - np.log(freedom / 2)


_lgamma = np.vectorize(math.lgamma)
