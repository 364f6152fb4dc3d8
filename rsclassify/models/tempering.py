"""Doubt about pixels that are unlike every class.

Real classes have heavier tails than normal ones, so a Gaussian model is most overconfident where its likelihoods are
lowest. Tempering those pixels more mends that, and leaves the order of the classes as it was.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, fma, is_single, like, load, maximum, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Estimate, require
from rsclassify.models.ranking import highest


@dataclass(frozen=True)
class Doubt:
    """Where the best log-likelihood is `d` below `typical`, the temperature is `1 + slope * d` times the model's."""

    typical: float
    slope: float

    def __post_init__(self) -> None:
        require(self.slope >= 0, "a slope that is not negative")

    def soften(self, scores: np.ndarray, offset: float = 0.0) -> None:
        """Draw (classes, pixels) scores, which are log-likelihoods less `offset`, towards each pixel's best."""
        _soften(scores, self.typical - offset, self.slope)

    def widen(self, estimate: Estimate, temperature: float, biased: bool) -> Estimate:
        """An error in the best score also bends the softened gaps, and priors make gaps of several units count."""
        factor = 1 + self.slope * temperature * (10 if biased else 1)
        return replace(estimate, absolute=factor * estimate.absolute, relative=factor * estimate.relative)


@kernel
def _soften(scores: Any, typical: float, slope: float) -> None:
    classes, count = scores.shape
    for first in range(0, count, LANES):
        best = highest(scores, first)
        share = 1 / fma(maximum(typical - best, 0), slope, 1)
        # An estimate keeps its size, which bounds its error. Exact gaps would only be lost in a wild pixel's.
        level = best if is_single(scores) else like(scores, 0)
        for k in range(classes):
            store(scores, k * count + first, fma(load(scores, k * count + first) - best, share, level))
