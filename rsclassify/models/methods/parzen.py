"""Parzen windows: a class's density is the mean of a normal kernel around each of its training pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rsclassify.errors import OptionError
from rsclassify.kernels.lanes import LANES, exp, like, load, maximum, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.affine import Affine, transform
from rsclassify.models.classifier import Classifier, Recipe, require
from rsclassify.models.learning import Scaling, best_setting, require_counts
from rsclassify.models.pixels import Pixels, aligned, fill_strip
from rsclassify.models.thinning import thinned, thinning_notes
from rsclassify.options import Fitting
from rsclassify.samples import Samples

_MOST_PIXELS = 5000
_BANDWIDTHS = (4.0, 2.8, 2.0, 1.4, 1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08, 0.04)
_NARROWEST = 1e-6
_BLOCK = 32  # points whose exponents are held at once


@dataclass(frozen=True, eq=False)
class Kernels(Classifier):
    kind = "parzen"

    points: np.ndarray  # (pixels, bands), in class order
    counts: np.ndarray  # (classes,)
    bandwidth: float  # in standard deviations within classes

    def __post_init__(self) -> None:
        require(self.points.ndim == 2 and self.bandwidth >= _NARROWEST, "pixels and a bandwidth")
        require_counts(self.counts, len(self.points))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), self.points.shape[1]

    def score(self, pixels: Pixels) -> np.ndarray:
        scaling, exponents = self._exponents
        peaks, sums = pixels.results(len(self.counts)), pixels.results(len(self.counts))
        starts, block = np.cumsum([0, *self.counts]), aligned((_BLOCK, LANES), np.float64)
        _sum_kernels(scaling.source(pixels), pixels.strip(), exponents.terms, starts, block, peaks, sums)
        sums /= self.counts[:, None]
        peaks += np.log(sums, out=sums)
        return peaks

    @cached_property
    def _exponents(self) -> tuple[Scaling, Affine]:
        """Without the pixel's own squared length, which every class shares, they are linear."""
        scaling = Scaling.within(self.points, self.counts)
        points = scaling.apply(self.points) / self.bandwidth
        return scaling, Affine(points / self.bandwidth, -(points**2).sum(axis=1) / 2)


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    bandwidth, notes = fitting.bandwidth, thinning_notes(samples, _MOST_PIXELS)
    if not bandwidth:
        bandwidth = best_setting(thinned(samples, _MOST_PIXELS), _BANDWIDTHS, _trial, fitting.seed)
        notes += (f"Validation chose a bandwidth of {bandwidth:g}.",)
    elif bandwidth < _NARROWEST:
        raise OptionError(f"--bandwidth must be at least {_NARROWEST:g}. For the nearest pixel, use --method knn -k 1.")
    return Recipe(partial(_build, bandwidth=bandwidth), notes)


def _build(samples: Samples, bandwidth: float) -> Kernels:
    samples = thinned(samples, _MOST_PIXELS)
    return Kernels(samples.values, samples.counts, bandwidth)


def _trial(samples: Samples, pixels: Pixels) -> Iterator[np.ndarray]:
    classifier = _build(samples, 1.0)
    return (replace(classifier, bandwidth=bandwidth).score(pixels) for bandwidth in _BANDWIDTHS)


@kernel
def _sum_kernels(source: Any, strip: Any, terms: Any, starts: Any, block: Any, peaks: Any, sums: Any) -> None:
    """Each class's sum of exponentials as `sums * exp(peaks)`, which cannot underflow however far the pixel is."""
    classes, count = sums.shape
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        for k in range(classes):
            peak, total = like(sums, -np.inf), like(sums, 0)
            for start in range(starts[k], starts[k + 1], len(block)):
                size = min(len(block), starts[k + 1] - start)
                transform(terms[start : start + size], strip, block, 0)
                before = peak
                for point in range(size):
                    peak = maximum(load(block, point * LANES), peak)
                total *= exp(before - peak)
                for point in range(size):
                    total += exp(load(block, point * LANES) - peak)
            store(peaks, k * count + first, peak)
            store(sums, k * count + first, total)
