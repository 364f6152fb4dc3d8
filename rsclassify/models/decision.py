"""The one step that turns any method's scores into labels, posteriors, rejection and risk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from rsclassify.errors import OptionError
from rsclassify.hashing import draw_at
from rsclassify.legend import Legend
from rsclassify.models.classifier import Reach
from rsclassify.models.pixels import Pixels, pad
from rsclassify.models.ranking import log_odds, normalise, rank, rank_roughly, to_angles
from rsclassify.models.stakes import class_priors, is_raster, loss_matrix, prior_raster
from rsclassify.models.tempering import Doubt
from rsclassify.options import Deciding
from rsclassify.rules import check_rules

if TYPE_CHECKING:
    from rsclassify.models.model import Model

_NEGLIGIBLE = 14.0  # log-odds against a class at which its posterior, under a millionth, may be given as zero


@dataclass(frozen=True, eq=False)
class Belief:
    """What the spectra say, before any rule but the priors. Classes are the map's."""

    winners: np.ndarray  # (pixels,) the position of the most probable class
    posteriors: np.ndarray | None  # (classes, pixels); of a method without posteriors, its angles


@dataclass(frozen=True, eq=False)
class Verdict:
    labels: np.ndarray  # (pixels,) positions in the map's legend; one past its end is Unclassified
    typicality: np.ndarray | None = None
    risk: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Decision:
    model: Model
    rules: Deciding
    priors: np.ndarray
    loss: np.ndarray | None

    @classmethod
    def of(cls, model: Model, rules: Deciding) -> Decision:
        check_rules(model.method, rules, len(model.legend.merged))
        if rules.reject and not model.tails:
            raise OptionError(
                f"--reject needs Gaussian classes, and this {model.method} model has none. Use --min-posterior."
            )
        if rules.likelihood_ratio:
            odds = dict(zip(model.legend.merged.codes, (1, rules.likelihood_ratio), strict=True))
            priors = class_priors(odds, model.legend, model.counts)
        elif rules.priors is None or is_raster(rules.priors):
            priors = model.priors
        else:
            priors = class_priors(rules.priors, model.legend, model.counts)
        return cls(model, rules, priors, None if rules.loss is None else loss_matrix(rules.loss, model.legend.merged))

    @property
    def legend(self) -> Legend:
        return self.model.legend.merged

    @property
    def may_abstain(self) -> bool:
        return bool(self.rules.reject or self.rules.min_posterior or self.rules.max_angle)

    @cached_property
    def values(self) -> np.ndarray:
        """What the map stores for each label of a verdict."""
        dtype, _, unclassified = self.legend.storage
        return np.array([*self.legend.codes, unclassified], dtype)

    def beliefs(
        self, pixels: Pixels, posteriors: bool, priors: np.ndarray | None = None
    ) -> Iterator[tuple[Pixels, Belief]]:
        """Chunk by chunk. `priors` are (classes, pixels), in place of the decision's own."""
        order_alone = not (posteriors or self._needs_posteriors) and priors is None and self._bias is None
        winners = self._leaders(pixels) if order_alone else None
        for chunk in pixels.chunks(len(self.priors)):
            if winners is None:
                yield chunk, self.weigh(chunk, posteriors, None if priors is None else priors[:, chunk.span])
            else:
                yield chunk, Belief(winners[chunk.span], None)

    def weigh(self, pixels: Pixels, posteriors: bool, priors: np.ndarray | None = None, exact: bool = False) -> Belief:
        classifier, temperature = self.model.classifier, self.model.temperature
        angles = posteriors or bool(self.rules.max_angle)
        if not classifier.probabilistic and (angles or self._merges):
            return self._nearest(classifier.score(pixels), angles)
        exact |= self._needs_posteriors
        bias = self._bias if priors is None else log_odds(priors, temperature)
        # Doubt keeps the order of the scores, so it is spared where nothing but that order counts.
        doubt = self.model.doubt if posteriors or exact or bias is not None else None
        # Priors that vary or are zero, and spatial context, can bring back a class from any distance.
        unbounded = priors is not None or self.rules.smooth or not self.priors.all()
        reach = None if unbounded else self._reach(posteriors, doubt)
        estimate = None if exact else classifier.estimate(pixels, reach)
        scores = estimate.scores if estimate else classifier.score(pixels)
        if doubt:
            doubt.soften(scores, estimate.offset if estimate else 0.0)
            estimate = estimate and doubt.widen(estimate, temperature, bias is not None)
        if bias is not None:
            scores += bias.astype(scores.dtype)
        if estimate:
            winners, close = rank_roughly(estimate, temperature if posteriors else None)
        else:
            winners, close = rank(scores), np.empty(0, np.int32)
        if len(close):
            near = pixels.take(close)
            again = classifier.rescore(near, scores[:, close]) if reach else classifier.score(near)
            if doubt:
                doubt.soften(again)
            again = again[:, : len(close)]
            if bias is not None:
                again += np.broadcast_to(bias, scores.shape)[:, close]
            # Measured from the best, the gaps survive the way back to float32.
            winners[close], scores[:, close] = again.argmax(axis=0), np.maximum(again - again.max(axis=0), -1e30)
        if self._merges:
            merged = self._merged(normalise(scores, temperature), np.add)
            return Belief(rank(merged), merged)
        return Belief(winners, normalise(scores, temperature) if posteriors or exact else None)

    def choose(
        self, belief: Belief, pixels: Pixels, draws: np.ndarray | None, typicality: bool = False, risk: bool = False
    ) -> Verdict:
        """`draws` are the uniform numbers that `randomize` needs."""
        rules, labels, posteriors = self.rules, belief.winners, belief.posteriors
        risks = None
        if posteriors is not None:
            if self.loss is not None:
                labels, risks = least_risky(posteriors, self.loss)
            elif draws is not None:
                below = np.array(list(accumulate(posteriors.astype(np.float64, copy=False))))  # cumsum is slower
                labels = (below <= draws * below[-1]).sum(axis=0, dtype=np.int16)
        verdict = Verdict(labels)
        if risk and posteriors is not None:
            verdict = replace(verdict, risk=1 - _of(posteriors, labels) if risks is None else _of(risks, labels))
        distances = self.model.classifier.distances(pixels) if rules.reject or typicality else None
        if typicality and distances is not None and (tails := self.model.tails):
            parents = self.model.legend.merged_positions
            verdict = replace(verdict, typicality=tails.typicality(distances, labels, parents))
        abstain = np.zeros(len(labels), bool) if self.may_abstain else None
        if abstain is None:
            return verdict
        if rules.reject and distances is not None:
            abstain |= self._outlying(distances, labels)
        if rules.min_posterior and posteriors is not None:
            abstain |= unsure(posteriors, labels, rules.min_posterior)
        if rules.max_angle and posteriors is not None:
            abstain |= _of(posteriors, labels) > rules.max_angle
        return replace(verdict, labels=np.where(abstain, len(self.legend), labels))

    def codes_of(self, spectra: np.ndarray) -> np.ndarray:
        """Map values for (..., bands). Random draws key on the last two axes as row and column."""
        pixels, valid = self._pixels(spectra)
        places = np.resize(np.flatnonzero(valid), pixels.count)
        rows, columns = np.divmod(places, max(spectra.shape[-2], 1) if spectra.ndim > 1 else 1)
        labels = np.empty(pixels.count, np.intp)
        for chunk, belief in self.beliefs(pixels, posteriors=False):
            draws = draw_at(rows[chunk.span], columns[chunk.span], self.rules.seed) if self.rules.randomize else None
            labels[chunk.span] = self.choose(belief, chunk, draws).labels
        codes = np.full(len(valid), self.legend.storage[1], self.values.dtype)
        codes[valid] = self.values[labels[: valid.sum()]]
        return codes.reshape(spectra.shape[:-1])

    def posteriors_of(self, spectra: np.ndarray) -> np.ndarray:
        if not self.model.classifier.probabilistic:
            raise OptionError(f"The {self.model.method} method gives angles, not probabilities. Use predict.")
        pixels, valid = self._pixels(spectra)
        found = np.empty((pixels.count, len(self.legend)))
        for chunk in pixels.chunks(len(self.priors)):
            found[chunk.span] = np.transpose(self.weigh(chunk, posteriors=True, exact=True).posteriors)  # type: ignore[type-var]
        posteriors = found[: len(valid)]
        if not valid.all():
            posteriors = np.full((len(valid), len(self.legend)), np.nan)
            posteriors[valid] = found[: valid.sum()]
        return posteriors.reshape(*spectra.shape[:-1], len(self.legend))

    def _leaders(self, pixels: Pixels) -> np.ndarray | None:
        if not (found := self.model.classifier.leaders(pixels)):
            return None
        winners, close = found
        if len(close):
            chunks = pixels.take(close).chunks(len(self.priors))
            winners[close] = np.concatenate([rank(self.model.classifier.score(near)) for near in chunks])[: len(close)]
        return winners

    def _pixels(self, spectra: np.ndarray) -> tuple[Pixels, np.ndarray]:
        if prior_raster(self.rules, self.model.prior_raster) is not None:
            raise OptionError("A prior raster needs a scene to lie on. Use classify, or give priors='equal'.")
        if self.rules.smooth or self.rules.majority:
            raise OptionError("Spatial context needs a scene. Use classify, or leave out smooth and majority.")
        flat = spectra.reshape(-1, spectra.shape[-1])
        flat = (
            flat
            if flat.dtype.kind in "iuf" and flat.dtype.isnative and flat.dtype != np.float16
            else flat.astype(float)
        )
        valid = np.ones(len(flat), bool) if np.isfinite(flat).all() else np.isfinite(flat).all(axis=1)
        return Pixels.of((flat if valid.all() else flat[valid]).T), valid

    @cached_property
    def _merges(self) -> bool:
        return self.legend != self.model.legend

    @property
    def _needs_posteriors(self) -> bool:
        """A label that turns on a posterior's value, not just on the best score, takes float64 throughout."""
        return bool(self._merges or self.loss is not None or self.rules.randomize or self.rules.min_posterior)

    @cached_property
    def _bias(self) -> np.ndarray | None:
        return log_odds(pad(self.priors[:, None]), self.model.temperature)[:, :1] if np.ptp(self.priors) else None

    @cached_property
    def _limits(self) -> np.ndarray:
        assert self.model.tails and self.rules.reject
        return self.model.tails.limits(self.rules.reject)[:, None]

    def _reach(self, posteriors: bool, doubt: Doubt | None) -> Reach:
        gap = self.model.temperature * _NEGLIGIBLE * posteriors - (0 if self._bias is None else self._bias.min())
        return Reach(gap, gap * doubt.slope, doubt.typical) if doubt else Reach(gap)

    def _outlying(self, distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self._merges:
            return _of(self._merged(distances / self._limits, np.minimum), labels) > 1
        return _of(distances, labels) > self._limits.take(labels)

    def _nearest(self, cosines: np.ndarray, angles: bool) -> Belief:
        cosines = self._merged(cosines, np.maximum)
        return Belief(rank(cosines), to_angles(cosines) if angles else None)

    def _merged(self, rows: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """One row for each map class, from one for each training class."""
        if not self._merges:
            return rows
        parents = np.array(self.model.legend.merged_positions)
        return np.array([combine.reduce(rows[parents == parent]) for parent in range(len(self.legend))])


def least_risky(posteriors: np.ndarray, loss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (classes, pixels) posteriors: the labels of least expected loss, and that loss for every label."""
    risks = loss.T @ posteriors
    return rank(-risks), risks


def unsure(posteriors: np.ndarray, labels: np.ndarray, least: float) -> np.ndarray:
    """Where the posterior of a pixel's own label is under `least`."""
    return _of(posteriors, labels) < least


def _of(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each pixel's entry for its own label."""
    return rows.take(np.multiply(labels, len(labels), dtype=np.intp) + np.arange(len(labels)))
