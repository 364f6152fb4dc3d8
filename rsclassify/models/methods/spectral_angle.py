"""The spectral angle mapper: the class whose spectrum has the most similar shape, however bright the pixel is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.errors import InputError, OptionError
from rsclassify.kernels.lanes import LANES, is_single, like, load, maximum, minimum, sqrt, store
from rsclassify.kernels.loading import kernel
from rsclassify.legend import Legend
from rsclassify.models.affine import Affine, transform
from rsclassify.models.classifier import Classifier, Estimate, Reach, Recipe, require
from rsclassify.models.independent import band_moments
from rsclassify.models.learning import require_counts
from rsclassify.models.pixels import Pixels, aligned, fill_strip, squared_length
from rsclassify.options import Fitting
from rsclassify.samples import Samples


@dataclass(frozen=True, eq=False)
class Angles(Classifier):
    kind = "angles"
    probabilistic = False

    spectra: np.ndarray  # (spectra, bands), in class order
    counts: np.ndarray  # (classes,) of spectra; a class's angle is the least of theirs

    def __post_init__(self) -> None:
        require(self.spectra.ndim == 2 and self.spectra.any(axis=1).all(), "a spectrum for each class")
        require_counts(self.counts, len(self.spectra))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), self.spectra.shape[1]

    def score(self, pixels: Pixels) -> np.ndarray:
        """Cosines. A pixel that is zero in every band is at a right angle to everything."""
        return self._apply(pixels, self._directions)

    def estimate(self, pixels: Pixels, reach: Reach | None = None) -> Estimate:
        """Spectra are much alike, so float32 is spent only on how their directions differ from the mean one."""
        differences = (self._directions - self._directions.mean(axis=0)).astype(np.float32)
        error = (self.shape[1] + 4) * 2.0**-24 * np.linalg.norm(differences, axis=1).max() + 1e-14
        return Estimate(self._apply(pixels, differences), np.full(self.shape[0], error), np.zeros(self.shape[0]), 1.0)

    def _apply(self, pixels: Pixels, terms: np.ndarray) -> np.ndarray:
        out, products = pixels.results(len(self.counts), terms.dtype), aligned((len(terms), LANES), terms.dtype)
        _cosines(pixels.source(), pixels.strip(terms.dtype), terms, np.cumsum([0, *self.counts]), products, out)
        return out

    @cached_property
    def _directions(self) -> np.ndarray:
        units = self.spectra / np.linalg.norm(self.spectra, axis=1, keepdims=True)
        return Affine(units, np.zeros(len(units))).terms


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    if fitting.library is not None:
        raise OptionError("--library takes the place of training pixels. Give one or the other.")
    if coded := [band for band in samples.bands if band.categorical]:
        raise OptionError(f"{coded[0]} holds categories, which have no spectral angle. Leave it out with --bands.")
    return Recipe(_build)


def angles_to(spectra: np.ndarray, labels: np.ndarray, legend: Legend) -> Angles:
    """`labels` are the spectra's positions in the legend."""
    if spectra.shape[1] < 2:
        raise InputError("A spectral angle needs two or more bands. Add bands, or use another method.")
    if blank := [legend[label].name for label in labels[~spectra.any(axis=1)]]:
        raise InputError(f"'{blank[0]}' is zero in every band, so it has no angle. Leave it out with --exclude-class.")
    return Angles(spectra[labels.argsort(kind="stable")], np.bincount(labels))


def _build(samples: Samples) -> Angles:
    return angles_to(band_moments(samples)[0], np.arange(len(samples.legend)), samples.legend)


@kernel
def _cosines(source: Any, strip: Any, directions: Any, starts: Any, products: Any, out: Any) -> None:
    classes, count = out.shape
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        gain = 1 / sqrt(squared_length(strip) + (1e-30 if is_single(out) else 1e-300))
        transform(directions, strip, products, 0)
        for k in range(classes):
            best = like(out, -1)
            for spectrum in range(starts[k], starts[k + 1]):
                best = maximum(load(products, spectrum * LANES) * gain, best)
            store(out, k * count + first, minimum(best, 1))
