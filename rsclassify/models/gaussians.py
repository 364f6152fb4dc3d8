"""Normal densities, one for each class, and the kernel that scores them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.errors import InputError
from rsclassify.kernels.lanes import LANES, fma, is_single, like, load, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Classifier, Estimate, Reach, require
from rsclassify.models.pixels import Pixels, fill_strip
from rsclassify.models.racing import LOST, Race, given_up
from rsclassify.models.sifting import LEAST_PIXELS, Sieve
from rsclassify.models.whitening import Blocks, Whitening

_ROWS = 2  # whitened bands that the kernel sums at once


@dataclass(frozen=True, eq=False)
class Gaussians(Classifier):
    kind = "gaussians"

    means: np.ndarray  # (classes, bands)
    covariances: np.ndarray  # (classes, bands, bands), positive definite

    def __post_init__(self) -> None:
        require(self.covariances.shape == (*self.means.shape, self.means.shape[-1]), "a covariance for each mean")
        require(np.diagonal(self.covariances, axis1=1, axis2=2).min() > 0, "positive definite covariances")
        require(self._whitening, "covariances that can be inverted")

    @property
    def shape(self) -> tuple[int, int]:
        return self.means.shape[0], self.means.shape[1]

    def score(self, pixels: Pixels) -> np.ndarray:
        return self._apply(pixels, -0.5, self._whitening.peaks, np.float64)

    def estimate(self, pixels: Pixels, reach: Reach | None = None) -> Estimate:
        whitening = self._whitening
        if reach and self._race:
            scores = self._race.run(pixels, reach)
        else:
            scores = self._apply(pixels, -0.5, -whitening.depths, np.float32)
        return Estimate(scores, *whitening.rounding, whitening.peaks.max())

    def rescore(self, pixels: Pixels, rough: np.ndarray) -> np.ndarray:
        if not self._race:
            return self.score(pixels)
        scores = np.full((len(rough), pixels.count), LOST, np.float64)
        for k, running in enumerate(map(np.flatnonzero, ~given_up(rough))):
            found = self._apply(pixels.take(running), -0.5, self._whitening.peaks[k : k + 1], np.float64, k)
            scores[k, running] = found[0, : len(running)]
        return scores

    def leaders(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray] | None:
        return self._sieve.leaders(pixels) if pixels.count >= LEAST_PIXELS and self._sieve else None

    def distances(self, pixels: Pixels) -> np.ndarray:
        return self._apply(pixels, 1.0, np.zeros(len(self.means)), np.float64)

    def _apply(self, pixels: Pixels, factor: float, constants: np.ndarray, dtype: Any, first: int = 0) -> np.ndarray:
        """(classes, pixels) of `factor * squared distance + constant`; in float64, classes may count from `first`."""
        out = pixels.results(len(constants), dtype)
        weights, shifts, spans = self._singles if dtype == np.float32 else self._doubles
        weights, shifts = (terms.reshape(len(shifts), -1)[first:].ravel() for terms in (weights, shifts))
        _sum_squares(
            self._whitening.source(pixels), pixels.strip(dtype), weights, shifts, spans, factor, constants, out
        )
        return out

    @cached_property
    def _whitening(self) -> Whitening:
        try:
            return Whitening(self.means, self.covariances)
        except np.linalg.LinAlgError as error:
            raise InputError("A covariance of the model is not positive definite. Train the model again.") from error

    @cached_property
    def _doubles(self) -> Blocks:
        return self._whitening.in_blocks(_ROWS, np.float64)

    @cached_property
    def _singles(self) -> Blocks:
        """With the rows of two classes side by side. An odd class out is paired with itself."""
        weights, shifts, spans = self._whitening.in_blocks(_ROWS, np.float32)
        classes = np.arange(len(shifts) + len(shifts) % 2).clip(max=len(shifts) - 1)
        one, other = classes[::2], classes[1::2]
        weights = weights.reshape(len(shifts), -1, _ROWS)
        return np.dstack([weights[one], weights[other]]), np.dstack([shifts[one], shifts[other]]), spans

    @cached_property
    def _race(self) -> Race | None:
        return Race(self._whitening) if Race.suits(self._whitening) else None

    @cached_property
    def _sieve(self) -> Sieve | None:
        return Sieve(self._whitening) if Sieve.suits(self._whitening) else None


@kernel
def _sum_squares(
    source: Any, strip: Any, weights: Any, shifts: Any, spans: Any, factor: float, constants: Any, out: Any
) -> None:
    """Two whitened bands at a time, which in float32 leaves registers for two classes. The terms are read in order."""
    (classes, count), paired = out.shape, is_single(out)
    one, two, three, width = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4 if paired else 2)
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        term = shift = np.uint64(0)
        for k in range(0, classes, 1 + paired):
            total = other = like(out, 0)
            for block in range(len(spans)):
                a = b = c = d = like(out, 0)
                band = 0
                while True:  # LLVM would unroll a `for`, at a loss for so few turns
                    x = load(strip, band * LANES)
                    a, b = fma(x, weights[term], a), fma(x, weights[term + one], b)
                    if paired:
                        c, d = fma(x, weights[term + two], c), fma(x, weights[term + three], d)
                    term, band = term + width, band + 1
                    if band >= spans[block, 0]:
                        break
                # The shift comes last, since every small term that is added to a large sum is rounded.
                a, b = a + shifts[shift], b + shifts[shift + one]
                c, d = c + shifts[shift + width - two], d + shifts[shift + width - one]
                total, other, shift = fma(a, a, fma(b, b, total)), fma(c, c, fma(d, d, other)), shift + width
            store(out, k * count + first, fma(total, factor, constants[k]))
            if paired and k + 1 < classes:
                store(out, (k + 1) * count + first, fma(other, factor, constants[k + 1]))
