"""What the methods that keep or learn from single pixels share: standard units, and trials of settings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from rsclassify.errors import OptionError
from rsclassify.models.classifier import require
from rsclassify.models.folds import random_folds
from rsclassify.models.pixels import Pixels
from rsclassify.models.thinning import spaced_members
from rsclassify.pool import shared_out
from rsclassify.samples import Samples

_MOST_TESTED = 3000  # held-out pixels, over all folds
_LEAST_WITHIN = 0.01  # of the whole variance, for bands in which each class is all but constant
_BRIER_WEIGHT = 0.25  # enough to settle near ties in error, for the setting with the sounder posteriors


@dataclass(frozen=True, eq=False)
class Scaling:
    """Bands in standard deviations from their mean, so that their units do not matter."""

    centre: np.ndarray
    deviations: np.ndarray  # zero for a band that was constant, which is then ignored

    def __post_init__(self) -> None:
        require(self.centre.ndim == 1 and self.deviations.shape == self.centre.shape, "a deviation for each band")

    @classmethod
    def of(cls, values: np.ndarray) -> Scaling:
        # Measuring from the first pixel makes a constant band's deviation exactly zero.
        return cls(values.mean(axis=0), (values - values[0]).std(axis=0))

    @classmethod
    def within(cls, values: np.ndarray, counts: np.ndarray) -> Scaling:
        """Of pixels in class order, by the spread within classes, so that the bands that part them count for more."""
        whole = cls.of(values)
        variances = np.average([rows.var(axis=0) for rows in np.split(values, np.cumsum(counts)[:-1])], 0, counts)
        return cls(whole.centre, whole.deviations.clip(max=np.sqrt(variances + _LEAST_WITHIN * whole.deviations**2)))

    def __len__(self) -> int:
        return len(self.centre)

    @property
    def spread(self) -> np.ndarray:
        return np.where(self.deviations > 0, self.deviations, np.inf)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """To (pixels, bands), with the arithmetic of `fill_strip`."""
        return (values - self.centre) * (1 / self.spread)

    def source(self, pixels: Pixels) -> Any:
        require(len(pixels.stored) == len(self), "a scale for each band")
        return pixels.source(self.centre, self.spread)


def best_setting[Setting](
    samples: Samples,
    settings: Sequence[Setting],
    trial: Callable[[Samples, Pixels], Iterable[np.ndarray]],
    seed: int,
    folds: int = 5,
) -> Setting:
    """The setting that does best on held-out areas, with every class weighing the same; of equals, the first.

    `trial` learns from the samples that it is given, and yields the scores of the pixels under each setting.
    """
    fold_of = random_folds(samples, folds, seed)
    share = max(_MOST_TESTED // len(samples.legend), 1)
    tested = spaced_members(samples, share)
    weights = 1 / np.bincount(samples.labels[tested])

    def judge(fold: int) -> np.ndarray:
        held, rest = tested[fold_of[tested] == fold], samples.take(fold_of != fold)
        if not rest.counts.all():
            return np.zeros(len(settings))
        labels, found = samples.labels[held], trial(rest, Pixels.of(samples.values[held].T))
        return np.array([_losses(scores[:, : len(held)], labels) @ weights[labels] for scores in found])

    losses = shared_out(judge, np.setdiff1d(fold_of[tested], [-1]), len(samples) * len(tested))
    return settings[int(sum(losses, np.zeros(len(settings))).round(9).argmin())]


def _losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    misses = np.exp(scores - scores.max(axis=0))
    misses /= misses.sum(axis=0)
    misses[labels, np.arange(len(labels))] -= 1
    return (scores.argmax(axis=0) != labels) + _BRIER_WEIGHT * (misses**2).sum(axis=0)


def log_likelihoods(shares: np.ndarray, counts: np.ndarray, floor: float) -> np.ndarray:
    """From (classes, pixels) shares of a vote, in place. Dividing out the training proportions leaves room for priors.

    Every class gets the same `floor`, so that a class without a vote is not ruled out, but is last under equal priors.
    """
    shares /= (counts / counts.sum())[:, None]
    shares += floor
    return np.log(shares, out=shares)


def require_counts(counts: np.ndarray, pixels: int | None = None) -> None:
    whole = counts.ndim == 1 and counts.dtype.kind == "i" and counts.min() > 0
    require(whole and pixels in (None, sum(counts.tolist())), "a count of pixels for each class")


def import_sklearn(module: str, method: str) -> Any:
    try:
        return import_module(f"sklearn.{module}")
    except ImportError as error:
        raise OptionError(
            f"Training --method {method} needs scikit-learn. Install the sklearn extra, or: pip install scikit-learn"
        ) from error
