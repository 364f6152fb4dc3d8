"""Accuracy and area from a stratified random sample, with standard errors.

These are the ratio estimators of Stehman (2014), which hold for any strata. Where the strata are the map's classes
they reduce to those of Olofsson et al. (2014), who leave out the finite-population correction.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.accuracy.findings import plain, records, share
from rsclassify.accuracy.matrices import count_pairs

Z_95 = 1.96
_FEWEST_POINTS = 20  # that a class's area must be worth for the normal approximation


@dataclass(frozen=True, eq=False)
class Interval:
    """One estimate, or one for each class. NaN is undefined."""

    estimate: Any
    standard_error: Any

    @property
    def half_width(self) -> Any:
        """Of the 95% confidence interval."""
        return Z_95 * self.standard_error

    def __getitem__(self, index: int) -> Interval:
        return Interval(float(self.estimate[index]), float(self.standard_error[index]))

    def without(self, unknown: np.ndarray) -> Interval:
        return Interval(np.where(unknown, np.nan, self.estimate), np.where(unknown, np.nan, self.standard_error))

    def to_dict(self) -> dict[str, Any]:
        return plain({name: getattr(self, name) for name in ("estimate", "standard_error", "half_width")})


@dataclass(frozen=True, eq=False)
class Strata:
    names: list[str]
    pixels: np.ndarray
    hectares: np.ndarray | None
    members: np.ndarray  # each point's stratum
    estimator: str  # 'olofsson' or 'post-stratified' where they are the map's classes; else 'stehman' or 'simple'

    @property
    def sizes(self) -> np.ndarray:
        return self.pixels.astype(float) if self.hectares is None else self.hectares

    @cached_property
    def points(self) -> np.ndarray:
        return np.bincount(self.members, minlength=len(self.names))

    @property
    def are_map_classes(self) -> bool:
        return self.estimator in ("olofsson", "post-stratified")

    @property
    def unsampled(self) -> np.ndarray:
        return (self.points == 0) & (self.sizes > 0)

    @property
    def coverage(self) -> float:
        """The share of the ground that lies in strata with points."""
        return float(1 - self.sizes[self.unsampled].sum() / self.sizes.sum())

    @property
    def lone(self) -> np.ndarray:
        """Strata whose variance is unknown, because one point stands for more than itself."""
        return (self.points == 1) & (self.pixels > 1)

    def to_list(self) -> list[dict[str, Any]]:
        hectares = [None] * len(self.names) if self.hectares is None else self.hectares
        listed = records(name=self.names, pixels=self.pixels, hectares=hectares, points=self.points)
        return [stratum for stratum in listed if stratum["pixels"]]


@dataclass(frozen=True, eq=False)
class Estimates:
    strata: Strata
    weights: np.ndarray  # the error matrix in area
    overall: Interval
    users: Interval
    producers: Interval
    shares: Interval  # of the ground, by true class
    hectares: Interval | None

    @property
    def thin(self) -> np.ndarray:
        """Classes so rare that their intervals turn on whether a point or two of a large stratum happened on them."""
        heaviest = np.nanmax(share(self.strata.sizes, self.strata.points))
        return self.shares.estimate * self.weights.sum() < _FEWEST_POINTS * heaviest


def estimate(strata: Strata, mapped: np.ndarray, truth: np.ndarray, classes: int) -> Estimates:
    """`mapped` is `classes` for Unclassified, and more for a point that is in a stratum but not on the map.

    Such a point stays in its stratum's count, so that the estimates are for the ground that the map covers.
    """
    (members, mapped, truth), times = np.unique([strata.members, mapped, truth], axis=1, return_counts=True)
    sample = _Sample(strata, members, times)
    on_map = mapped <= classes
    is_mapped, is_true = (np.equal.outer(side, np.arange(classes)) & on_map[:, None] for side in (mapped, truth))
    is_right = is_mapped & is_true
    # A stratum of one point tells nothing of its variance, but user's accuracies of other map classes do not need it.
    users = sample.ratio(is_right, is_mapped, separate=strata.are_map_classes)
    # Most of a class lies in its own stratum, so with no point there nothing can be said of it.
    unknown = np.zeros(classes, bool)
    if strata.are_map_classes:
        unknown[: len(strata.names) - 1] = strata.unsampled[:-1]
    return Estimates(
        strata,
        count_pairs(mapped[on_map], truth[on_map], classes, sample.weights[on_map]),
        sample.ratio(is_right.any(axis=1, keepdims=True), on_map[:, None])[0],
        users,
        sample.ratio(is_right, is_true).without(unknown),
        sample.ratio(is_true, on_map[:, None]).without(unknown),
        None if strata.hectares is None else sample.total(is_true).without(unknown),
    )


@dataclass(frozen=True, eq=False)
class _Sample:
    """Points that are alike in stratum, map class and true class are one unit, which occurs some `times`."""

    strata: Strata
    members: np.ndarray
    times: np.ndarray

    @cached_property
    def weights(self) -> np.ndarray:
        return self.times * self.strata.sizes[self.members] / self.strata.points[self.members]

    def total(self, values: np.ndarray) -> Interval:
        return Interval(self.weights @ values, np.sqrt(self._variances(values).sum(axis=0)))

    def ratio(self, above: np.ndarray, below: np.ndarray, separate: bool = False) -> Interval:
        """With `separate`, a stratum in which `below` is nothing cannot add to the variance."""
        whole = self.weights @ below
        ratio = share(self.weights @ above, whole)
        variances = self._variances(above - ratio * below)
        if separate:
            variances[self._sums(below) == 0] = 0
        return Interval(ratio, share(np.sqrt(variances.sum(axis=0)), whole))

    def _variances(self, values: np.ndarray) -> np.ndarray:
        """(strata, measures): what each stratum adds to the variance of the estimated totals."""
        strata, points = self.strata, np.maximum(self.strata.points, 1)
        means = self._sums(values) / points[:, None]
        spread = self._sums((values - means[self.members]) ** 2) / np.maximum(points - 1, 1)[:, None]
        unseen = (1 - points / np.maximum(strata.pixels, 1)).clip(0) if strata.estimator == "stehman" else 1
        return np.where(strata.lone, np.nan, strata.sizes**2 * unseen / points)[:, None] * spread

    def _sums(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.strata.names), values.shape[1]))
        np.add.at(sums, self.members, values * self.times[:, None])
        return sums
