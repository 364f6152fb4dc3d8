"""Training pixels set aside, fold by fold, to choose settings on ground that the classifier has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsclassify.models.folds import even_folds
from rsclassify.models.thinning import spaced, thin
from rsclassify.samples import Samples

_FOLDS = 5
_MOST_A_CLASS = 1000  # pixels, or _MOST_A_BAND for each band if that is more
_MOST_A_BAND = 5


@dataclass(frozen=True, eq=False)
class Holdout:
    samples: Samples  # few enough to be quick; their groups are the areas or slabs that are held out whole
    folds: np.ndarray  # (pixels,); -1 is never held out
    judged: np.ndarray  # positions of the pixels that are scored when held out

    @classmethod
    def of(cls, samples: Samples, most_judged: int = 8000) -> Holdout:
        samples = thin(samples, max(_MOST_A_CLASS, _MOST_A_BAND * len(samples.bands)))
        folds, groups = even_folds(samples, _FOLDS)
        held = np.flatnonzero(folds >= 0)
        return cls(replace(samples, groups=groups), folds, held[spaced(len(held), most_judged)])

    @property
    def labels(self) -> np.ndarray:
        return self.samples.labels[self.judged]

    @property
    def areas(self) -> np.ndarray:
        return self.samples.groups[self.judged]

    def rounds(self) -> Iterator[tuple[Samples, np.ndarray, np.ndarray]]:
        """For each fold: samples that leave no class empty, the values to score, and their places among the judged."""
        folds = self.folds[self.judged]
        for fold in np.unique(folds):
            places = np.flatnonzero(folds == fold)
            yield self.samples.take(self.folds != fold), self.samples.values[self.judged[places]], places

    def error(self, margins: np.ndarray) -> np.ndarray:
        """The expected share of errors, from (..., judged) margins."""
        return _losses(margins) @ self._weights

    def clearly_better(self, margins: np.ndarray, than: np.ndarray, errors: float = 1, least: float = 0.002) -> bool:
        """By more than so many standard `errors`, and by at `least` this share of the pixels."""
        gain, error = mean_and_error(_losses(than) - _losses(margins), self.areas, self._weights)
        return gain > max(errors * error, least)

    @cached_property
    def _weights(self) -> np.ndarray:
        # The pixels of an area are alike, so a large area tells more than a small one, but not in proportion.
        return np.bincount(self.areas)[self.areas] ** -0.5 / np.sqrt(np.bincount(self.areas)).sum()


def margins_of(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From (..., classes, pixels) scores, how far each pixel's own class is ahead of the best other one."""
    own = labels == np.arange(scores.shape[-2])[:, None]
    return scores[..., labels, np.arange(len(labels))] - np.where(own, -np.inf, scores).max(axis=-2)


def mean_and_error(values: np.ndarray, areas: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """The mean of pixels' values and its standard error, taking areas and not pixels as independent."""
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights
    mean = values @ shares
    return float(mean), float(np.linalg.norm(np.bincount(areas, (values - mean) * shares)))


def first_near_best(losses: np.ndarray, areas: np.ndarray, errors: float = 1) -> int:
    """The first row of (candidates, pixels) losses that is within so many standard errors of the best."""
    best = losses[losses.mean(axis=1).argmin()]
    excesses = (mean_and_error(row - best, areas) for row in losses)
    return next(index for index, (excess, error) in enumerate(excesses) if excess <= errors * error)


def _losses(margins: np.ndarray) -> np.ndarray:
    """The chance of an error against the closest rival: steadier than a count of errors, and as bounded."""
    return 0.5 - 0.5 * np.tanh(margins / 2)
