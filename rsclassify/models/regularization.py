"""The choice of `--regularize auto`: how many MNF components to keep, and how far to shrink each class's covariance."""

import math
from dataclasses import dataclass

import numpy as np

from rsclassify.errors import listing, plural
from rsclassify.models.components import Components, find_components
from rsclassify.models.covariance import SINGULAR, Moments, invertible, log_densities
from rsclassify.models.holdout import Holdout, margins_of
from rsclassify.models.projection import projected_rounds
from rsclassify.samples import Samples

_STRENGTHS = (2.0, 8.0, 32.0, 128.0, 512.0)
_SIZES = (12, 16, 24, 32, 48, 64, 96)
_MOST = 128  # beyond this many components, only the textbook and the linear rule are tried on all of them
_PLENTY = 50  # pixels for each band, in all classes together, with which keeping every component is safe
_WORTHWHILE = 0.01  # a smaller fall in the error is no reason to leave the textbook estimate
_AMPLE = 10  # pixels for each band, in every class


@dataclass(frozen=True, eq=False)
class Setting:
    basis: Components  # all that there are
    size: int  # how many of them are kept
    strength: float  # the pixels that the pooled covariance is worth: 0 is the textbook estimate, infinity is linear

    @property
    def components(self) -> Components:
        return self.basis.leading(self.size)

    def describe_size(self, bands: int) -> tuple[str, ...]:
        if self.size < self.basis.size:
            return (f"Validation kept {self.size} noise-whitened (MNF) components of the {bands} bands.",)
        if self.size < bands:
            return (f"Used the {plural(self.size, 'combination')} of the {bands} bands that vary independently.",)
        return ()

    def describe_strength(self) -> str:
        if not self.strength:
            return "Validation kept the textbook covariances."
        how = "wholly" if self.strength == math.inf else f"with the weight of {self.strength:g} pixels"
        return f"Covariances were regularised towards the pooled one, {how}."

    def describe_scarce(self, samples: Samples) -> tuple[str, ...]:
        scarce = [f"'{name}'" for name, n in zip(samples.legend.names, samples.counts, strict=True) if n <= self.size]
        return (f"Classes with too few pixels for a covariance of their own: {listing(scarce, 4)}.",) if scarce else ()


@dataclass(frozen=True, eq=False)
class _Trial:
    setting: Setting
    margins: np.ndarray  # of the held-out pixels


def choose_setting(samples: Samples, size: int | None = None, most: float = math.inf) -> Setting:
    """The setting that best classifies held-out areas, with `size` components or else with at `most` so many."""
    basis, holdout = find_components(samples), Holdout.of(samples)
    if not len(holdout.judged):
        return Setting(basis, min(size or basis.size, basis.size), math.inf)
    trials = _try(holdout, basis, size, most)
    first, best = trials[0], _best(holdout, trials)
    reducible = any(trial.setting.size < basis.size for trial in trials)
    if basis.from_scene and reducible and (size or len(samples) < _PLENTY * basis.size):
        # Where classes change from one pixel to the next, a scene's components take the classes for noise.
        other = find_components(samples, from_scene=False)
        rival = _best(holdout, [best, *_try(holdout, other, size, most)]) if other.size >= (size or 0) else best
        best = rival if holdout.clearly_better(rival.margins, best.margins) else best
    favoured = not first.setting.strength and samples.counts.min() >= _AMPLE * basis.size
    beaten = holdout.clearly_better(best.margins, first.margins, errors=2, least=_WORTHWHILE)
    return first.setting if favoured and not beaten else best.setting


def shrink(moments: Moments, strength: float, noise: np.ndarray | None = None) -> np.ndarray:
    """Each class's covariance, or the one that they share. Components have the identity as their `noise`."""
    if not strength:
        return moments.covariances
    pooled = moments.pooled(np.eye(moments.means.shape[1]) if noise is None else noise)
    return pooled[None] if strength == math.inf else moments.shrunk(moments.amounts(strength), pooled)


def _best(holdout: Holdout, trials: list[_Trial]) -> _Trial:
    return min(trials, key=lambda trial: holdout.error(trial.margins).item())


def _try(holdout: Holdout, basis: Components, size: int | None, most: float) -> list[_Trial]:
    """The settings that every fold allows, beginning with the textbook estimate if that is among them."""
    sizes = _sizes(basis.size, size, most)
    settings = [Setting(basis, count, strength) for strength in sizes for count in sizes[strength]]
    margins = np.empty((len(settings), len(holdout.judged)))
    for rest, values, places in projected_rounds(holdout, basis.leading(max(sizes[math.inf]))):
        moments, labels = Moments.of(rest), holdout.labels[places]
        del rest  # before the next fold's copy is made
        margins[:, places] = np.concatenate([_margins(moments, *item, values, labels) for item in sizes.items()])
    return [_Trial(*pair) for pair in zip(settings, margins, strict=True) if not np.isnan(pair[1]).any()]


def _sizes(rank: int, size: int | None, most: float) -> dict[float, list[int]]:
    """The numbers of components to try at each strength."""
    if size:
        return {strength: [min(size, rank)] for strength in (0.0, *_STRENGTHS, math.inf)}
    reduced = [count for count in _SIZES if count <= min(0.75 * rank, most)]
    if rank > most:
        return dict.fromkeys((*_STRENGTHS, math.inf), reduced)
    shrunk = reduced if rank > _MOST else [*reduced, rank]
    return {0.0: [rank], **dict.fromkeys(_STRENGTHS, shrunk), math.inf: [*reduced, rank]}


def _margins(moments: Moments, strength: float, sizes: list[int], values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if not strength and not _has_textbook(moments):
        return np.full((len(sizes), len(values)), np.nan)
    return margins_of(log_densities(values, moments.means, shrink(moments, strength), sizes), labels)


def _has_textbook(moments: Moments) -> bool:
    """In components, a constant class keeps a variance of rounding errors, far below the noise's."""
    size = moments.means.shape[1]
    # In many bands the trial is dear, and hopeless without twice the pixels.
    return moments.counts.min() > size * (2 if size > _MOST else 1) and all(
        np.diag(covariance).min() > SINGULAR and invertible(covariance) for covariance in moments.covariances
    )
