"""Several Gaussians a class, for classes such as "urban" that are many things."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.errors import listing
from rsclassify.kernels.lanes import LANES, exp, like, load, maximum, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Classifier, Estimate, Reach, Recipe, require
from rsclassify.models.clusters import Clusters, find_clusters
from rsclassify.models.components import Components, find_components
from rsclassify.models.covariance import Moments, textbook_moments
from rsclassify.models.gaussians import Gaussians
from rsclassify.models.holdout import Holdout, first_near_best, margins_of
from rsclassify.models.pixels import Pixels
from rsclassify.models.projection import behind, projected_rounds
from rsclassify.models.regularization import choose_setting, shrink
from rsclassify.models.thinning import members_of, spaced
from rsclassify.options import Fitting
from rsclassify.samples import Samples

_COUNTS = (1, 2, 3, 4, 6, 10, 16, 32)  # Gaussians a class that are tried
_PATIENCE = 3  # counts in a row that may bring nothing
_PIXELS_A_GAUSSIAN = 8  # at least
_MOST_COMPONENTS = 48
_MOST_PIXELS = 20_000  # of a class that is clustered


@dataclass(frozen=True, eq=False)
class Mixture(Classifier):
    kind = "mixture"

    gaussians: Gaussians  # of one class after another
    weights: np.ndarray  # (gaussians,), summing to one in each class
    sizes: np.ndarray  # (classes,) the number of Gaussians

    def __post_init__(self) -> None:
        require(
            self.sizes.ndim == 1 and self.sizes.dtype.kind == "i" and self.sizes.min() > 0, "Gaussians in each class"
        )
        require(self.weights.shape == (self.sizes.sum(),) == self.gaussians.shape[:1], "a weight for each Gaussian")
        require(self.weights.min() > 0, "positive weights")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sizes), self.gaussians.shape[1]

    def score(self, pixels: Pixels) -> np.ndarray:
        return np.hstack([self._mix(self.gaussians.score(chunk)) for chunk in pixels.chunks(len(self.weights))])

    def estimate(self, pixels: Pixels, reach: Reach | None = None) -> Estimate:
        mixed = []
        for chunk in pixels.chunks(len(self.weights)):
            parts = self.gaussians.estimate(chunk)
            mixed.append(self._mix(parts.scores))
        # The Gaussians that count score, on average, within log(size) of their class.
        absolute, relative = (
            np.maximum.reduceat(bound, self._edges[:-1]) for bound in (parts.absolute, parts.relative)
        )
        absolute += relative * (1 + np.log(self.sizes))
        return replace(parts, scores=np.hstack(mixed), absolute=absolute, relative=relative)

    def distances(self, pixels: Pixels) -> np.ndarray:
        """To each class's nearest Gaussian."""
        parts = (np.split(self.gaussians.distances(run), self._edges[1:-1]) for run in pixels.chunks(len(self.weights)))
        return np.hstack([[rows.min(axis=0) for rows in classes] for classes in parts])

    def _mix(self, scores: np.ndarray) -> np.ndarray:
        best, totals = np.empty((2, len(self.sizes), scores.shape[1]), scores.dtype)
        _sum_odds(scores, np.log(self.weights), self._edges, best, totals)
        return np.add(best, np.log(totals, out=totals), out=best)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.sizes)]


@kernel
def _sum_odds(scores: Any, log_weights: Any, edges: Any, bests: Any, totals: Any) -> None:
    """Each class's best weighted score, and the sum of its Gaussians' likelihoods relative to that."""
    classes, count = bests.shape
    for k in range(classes):
        for first in range(0, count, LANES):
            best, total = like(scores, -np.inf), like(scores, 0)
            for part in range(edges[k], edges[k + 1]):
                best = maximum(load(scores, part * count + first) + log_weights[part], best)
            for part in range(edges[k], edges[k + 1]):
                total += exp(load(scores, part * count + first) + log_weights[part] - best)
            store(bests, k * count + first, best)
            store(totals, k * count + first, maximum(total, 1))


@dataclass(frozen=True)
class _Plan:
    """How to model classes in components of unit noise."""

    strength: float  # for a class of one Gaussian, as in `Setting`
    amount: float | None  # a fixed amount of shrinking, in place of that
    seed: int
    counts: tuple[int, ...] = ()  # the most Gaussians for each class

    def clusters(self, samples: Samples, counts: Sequence[int]) -> list[Clusters]:
        moments = Moments.of(samples)
        singles = shrink(moments, self.strength)
        if self.amount:
            singles = moments.shrunk(self.amount, moments.pooled(np.eye(len(samples.bands))))
        found = []
        for k, members in enumerate(members_of(samples)):
            count = min(counts[k], len(members) // _PIXELS_A_GAUSSIAN)
            values = samples.values[members[spaced(len(members), _MOST_PIXELS)]]
            several = find_clusters(values, count, self.amount, self.seed) if count > 1 else None
            found.append(several or Clusters(np.ones(1), moments.means[[k]], singles[[min(k, len(singles) - 1)]]))
        return found

    def build(self, samples: Samples) -> Mixture:
        found = self.clusters(samples, self.counts)
        weights, means, covariances = map(np.concatenate, zip(*(vars(one).values() for one in found), strict=True))
        return Mixture(Gaussians(means, covariances), weights, np.array([len(one.weights) for one in found]))


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    if fitting.regularize == "none":
        textbook_moments(samples)  # for its refusal of a singular class
    if fitting.regularize == "auto":
        setting = choose_setting(samples, fitting.components or fitting.select, _MOST_COMPONENTS)
        components, plan = setting.components, _Plan(setting.strength, None, fitting.seed)
        notes = setting.describe_size(len(samples.bands)) + setting.describe_scarce(samples)
    else:
        amount = 0.0 if fitting.regularize == "none" else fitting.regularize
        components, plan, notes = find_components(samples), _Plan(0.0, amount, fitting.seed), ()
    plan = replace(plan, counts=_choose_counts(Holdout.of(samples), components, plan))
    told = [f"'{name}' {count}" for name, count in zip(samples.legend.names, plan.counts, strict=True)]
    notes += (f"Validation chose up to this many Gaussians a class: {listing(told, 20)}.",)
    return behind(components, Recipe(plan.build, notes, densities=True))


def _choose_counts(holdout: Holdout, components: Components, plan: _Plan) -> tuple[int, ...]:
    """For each class the fewest that explain its held-out pixels, unless more all round classify better."""
    rounds, labels, classes = list(projected_rounds(holdout, components)), holdout.labels, len(holdout.samples.legend)
    if not rounds or (plan.amount == 0 and min(rest.counts.min() for rest, *_ in rounds) <= components.size):
        return (1,) * classes
    scores = _held_out_scores(holdout, rounds, plan)
    chosen = np.zeros(classes, int)
    for k in np.unique(labels):
        chosen[k] = first_near_best(-scores[:, k, labels == k], holdout.areas[labels == k], errors=2)
    options = [np.maximum(chosen, level) for level in range(len(scores))] + [np.zeros(classes, int)]
    margins = np.array([margins_of(scores[levels, np.arange(classes)], labels) for levels in options])
    best = margins[holdout.error(margins).argmin()]
    levels = next(option for option, own in zip(options, margins, strict=True) if not holdout.clearly_better(best, own))
    return tuple(np.minimum(np.take(_COUNTS, levels), holdout.samples.counts // _PIXELS_A_GAUSSIAN).clip(1).tolist())


def _held_out_scores(holdout: Holdout, rounds: list[tuple[Samples, np.ndarray, np.ndarray]], plan: _Plan) -> np.ndarray:
    """(counts, classes, judged), for the counts up to where more have stopped paying."""
    labels, classes = holdout.labels, len(holdout.samples.legend)
    levels, errors, misfits = [], [], []
    for count in _COUNTS:
        scores = np.empty((classes, len(labels)))
        for rest, values, places in rounds:
            scores[:, places] = [one.score(values) for one in plan.clusters(rest, [count] * classes)]
        levels.append(scores)
        errors.append(holdout.error(margins_of(scores, labels)))
        misfits.append(-scores[labels, np.arange(len(labels))].sum())
        if len(levels) - max(np.argmin(errors), np.argmin(misfits)) > _PATIENCE:
            break
    return np.array(levels)
