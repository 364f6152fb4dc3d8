"""Naive Bayes: within a class the bands are independent, each with a normal density or a histogram."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from rsclassify.errors import InputError, OptionError
from rsclassify.kernels.lanes import LANES, like, load, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.models.bins import bin_edges
from rsclassify.models.classifier import Classifier, Recipe, require
from rsclassify.models.covariance import LEAST_NOISE
from rsclassify.models.independent import IndependentGaussians, band_moments
from rsclassify.models.pixels import Pixels, fill_strip
from rsclassify.options import Fitting
from rsclassify.samples import Samples

_PRIOR_PIXELS = 1  # what the pooled variance is worth in each class's, by default
_MOST_BINS = 64


@dataclass(frozen=True, eq=False)
class Histograms(Classifier):
    """Classes share a band's bins, so the bins' widths cancel out. The outer bins have no end."""

    kind = "histograms"

    edges: tuple[np.ndarray, ...]  # for each band, ascending; a value on an edge is in the lower bin
    counts: np.ndarray  # (classes, bins): the bins of the first band, then those of the second, and so on

    def __post_init__(self) -> None:
        require(self.edges and all(edges.ndim == 1 for edges in self.edges), "edges for each band")
        whole = self.counts.ndim == 2 and self.counts.shape[1] == self._starts[-1]
        require(whole and self.counts.min() >= 0, "a count for each class and bin")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), len(self.edges)

    def score(self, pixels: Pixels) -> np.ndarray:
        out, bins = pixels.results(len(self.counts)), pixels.strip(np.uint32)
        _look_up(pixels.source(), pixels.strip(), *self._table, self._starts, bins, out)
        return out

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(len(edges) + 1 for edges in self.edges)])

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Each bin's upper edge and log-probabilities, with one more pixel in every bin (Laplace's rule)."""
        cells = np.split(self.counts + 1.0, self._starts[1:-1], axis=1)
        probabilities = np.concatenate([counts / counts.sum(axis=1, keepdims=True) for counts in cells], axis=1)
        return np.concatenate([np.append(edges, np.inf) for edges in self.edges]), np.log(probabilities)


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    if fitting.density == "gaussian":
        return Recipe(partial(_gaussians, regularize=fitting.regularize), densities=True)
    if fitting.regularize not in ("auto", "none"):
        raise OptionError("--density histogram has no variances to shrink. Drop --regularize.")
    # Rice's rule for a typical class, but enough for a few bands to part many classes.
    rice, parting = np.median(samples.counts) ** (1 / 3), len(samples.legend) / len(samples.bands) ** 0.5
    bins = min(round(2 * max(rice, parting)), _MOST_BINS)
    return Recipe(partial(_histograms, bins=bins), (f"Each band has up to {bins} bins.",))


def _gaussians(samples: Samples, regularize: Any) -> IndependentGaussians:
    means, variances, pooled = band_moments(samples)
    if regularize == "none":
        for position, band in np.argwhere(variances == 0)[:1]:
            raise InputError(
                f"'{samples.legend[position].name}' is constant in {samples.bands[band]}, so it has no textbook "
                "variance. Leave out --regularize none, add training pixels, or use --exclude-class or --bands."
            )
        return IndependentGaussians(means, variances)
    amounts = _PRIOR_PIXELS / (samples.counts[:, None] - 1 + _PRIOR_PIXELS) if regularize == "auto" else regularize
    target = np.maximum(pooled, LEAST_NOISE * (means - means[0]).var(axis=0))
    return IndependentGaussians(means, np.where(target > 0, variances + amounts * (target - variances), 1))


def _histograms(samples: Samples, bins: int) -> Histograms:
    edges = tuple(bin_edges(samples, band, bins) for band in range(len(samples.bands)))
    classes, counts = len(samples.legend), []
    for cuts, values in zip(edges, samples.values.T, strict=True):
        cells = samples.labels * (len(cuts) + 1) + np.searchsorted(cuts, values)
        counts.append(np.bincount(cells, minlength=classes * (len(cuts) + 1)).reshape(classes, -1))
    return Histograms(edges, np.concatenate(counts, axis=1))


@kernel
def _look_up(source: Any, strip: Any, edges: Any, table: Any, starts: Any, bins: Any, out: Any) -> None:
    bands = len(strip)
    for first in range(0, out.shape[1], LANES):
        fill_strip(source, first, strip)
        for band in range(bands):
            value, found = load(strip, band * LANES), like(strip, starts[band])
            for edge in range(starts[band], starts[band + 1] - 1):
                found = where(value > edges[edge], found + 1, found)
            store(bins, band * LANES, found)
        for k in range(len(out)):
            for lane in range(0, LANES, 4):
                a = b = c = d = 0.0
                for band in range(bands):
                    a, b = a + table[k, bins[band, lane]], b + table[k, bins[band, lane + 1]]
                    c, d = c + table[k, bins[band, lane + 2]], d + table[k, bins[band, lane + 3]]
                out[k, first + lane], out[k, first + lane + 1] = a, b
                out[k, first + lane + 2], out[k, first + lane + 3] = c, d
