"""Normal densities, one for each class, and the kernel that scores them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.errors import InputError
from rsclassify.kernels.lanes import LANES, fma, is_single, like, load, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Classifier, Estimate, Reach, require
from rsclassify.models.pixels import Pixels, aligned, fill_strip
from rsclassify.models.racing import LEAST_BANDS, LOST, given_up, race

_ROWS = 2  # whitened bands that the kernel sums at once
_ROUNDING = 2.0**-24
# Weights (terms, rows), shifts (classes, blocks, rows), and of each block its first and end band and its first term.
Terms = tuple[np.ndarray, np.ndarray, np.ndarray]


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
        return self._whitening.apply(pixels, -0.5, self._whitening.peaks, np.float64)

    def estimate(self, pixels: Pixels, reach: Reach | None = None) -> Estimate:
        whitening = self._whitening
        peaks, bounds = whitening.peaks - whitening.peaks.max(), (*whitening.rounding, whitening.peaks.max())
        if not (reach and whitening.worth_racing):
            return Estimate(whitening.apply(pixels, -0.5, peaks, np.float32), *bounds)
        estimate = Estimate(pixels.results(len(peaks), np.float32), *bounds)
        estimate.scores[:] = peaks[:, None]
        source, terms = pixels.source(whitening.centre, whitening.spread), whitening.racing_terms
        race(source, terms, whitening.log_pivots, estimate, reach)
        return estimate

    def rescore(self, pixels: Pixels, rough: np.ndarray) -> np.ndarray:
        whitening = self._whitening
        if not whitening.worth_racing:
            return self.score(pixels)
        scores = np.full((len(rough), pixels.count), LOST, np.float64)
        for k, running in enumerate(map(np.flatnonzero, ~given_up(rough))):
            found = whitening.apply(pixels.take(running), -0.5, whitening.peaks[k : k + 1], np.float64, k)
            scores[k, running] = found[0, : len(running)]
        return scores

    def distances(self, pixels: Pixels) -> np.ndarray:
        return self._whitening.apply(pixels, 1.0, np.zeros(len(self.means)), np.float64)

    @cached_property
    def _whitening(self) -> "_Whitening":
        try:
            return _Whitening(self.means, self.covariances)
        except np.linalg.LinAlgError as error:
            raise InputError("A covariance of the model is not positive definite. Train the model again.") from error


class _Whitening:
    """For each class the triangular map `z = W x + shift` after which the Mahalanobis distance is `|z|`.

    It acts on standardised bands, so that float32 has the same headroom whatever a band's units are.
    """

    def __init__(self, means: np.ndarray, covariances: np.ndarray) -> None:
        classes, bands = means.shape
        deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        self.centre, self.spread = np.median(means, axis=0), deviations.mean(axis=0)
        factors = np.linalg.cholesky(covariances / self.spread / self.spread[:, None])
        self._weights = np.tril(np.linalg.inv(factors))
        self._offsets = (means - self.centre) / self.spread
        self.log_pivots = -np.log(np.diagonal(factors, axis1=1, axis2=2) * self.spread)
        self.peaks = self.log_pivots.sum(axis=1) - bands / 2 * np.log(2 * np.pi)
        self.rounding = _rounding(self._weights, self._offsets, deviations / self.spread, self.peaks.max() - self.peaks)
        self.worth_racing = bands >= LEAST_BANDS and classes > 2 and self._weights[:, -1, 0].any()

    @cached_property
    def racing_terms(self) -> Terms:
        return _in_blocks(self._weights, self._offsets, LANES, np.float32)

    @cached_property
    def _doubles(self) -> Terms:
        return _in_blocks(self._weights, self._offsets, _ROWS, np.float64)

    @cached_property
    def _singles(self) -> Terms:
        return _in_pairs(*_in_blocks(self._weights, self._offsets, _ROWS, np.float32))

    def apply(self, pixels: Pixels, factor: float, constants: np.ndarray, dtype: Any, first: int = 0) -> np.ndarray:
        """(classes, pixels) of `factor * squared distance + constant`; in float64, classes may count from `first`."""
        out = pixels.results(len(constants), dtype)
        source = pixels.source(self.centre, self.spread)
        weights, shifts, spans = self._singles if dtype == np.float32 else self._doubles
        weights, shifts = (terms.reshape(len(shifts), -1)[first:].ravel() for terms in (weights, shifts))
        _sum_squares(source, pixels.strip(dtype), weights, shifts, spans, factor, constants, out)
        return out


def _in_blocks(weights: np.ndarray, offsets: np.ndarray, rows: int, dtype: Any) -> Terms:
    """Rows go in blocks, each over only the bands where it is not zero. Blank rows pad the first, shortest block."""
    classes, bands = offsets.shape
    blocks = [weights[:, max(end - rows, 0) : end] for end in range(bands, 0, -rows)][::-1]
    used = [np.flatnonzero(block.any(axis=(0, 1))) for block in blocks]
    low, high = np.array([(found[0], found[-1] + 1) for found in used]).T
    places = np.cumsum([0, *(high - low)])
    packed = aligned((classes * places[-1], rows), dtype).reshape(classes, -1, rows)
    shifts = np.zeros((classes, len(blocks), rows), dtype)
    packed[:, : places[1]] = 0
    for i, block in enumerate(blocks):
        packed[:, places[i] : places[i + 1], -block.shape[1] :] = block[..., low[i] : high[i]].transpose(0, 2, 1)
        shifts[:, i, -block.shape[1] :] = -np.einsum("krb,kb->kr", block, offsets)
    return packed.reshape(-1, rows), shifts, np.column_stack([low, high, places[:-1]])


def _rounding(
    weights: np.ndarray, offsets: np.ndarray, deviations: np.ndarray, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """A bound on the float32 error of a score: an absolute part, a part relative to the score, and its caution.

    At squared distance D no band exceeds `|offset| + deviation * sqrt(D)`. A whitened band errs by about one rounding
    of the sum of its terms' sizes, and half of D by `sqrt(D)` times the length of those errors.
    """
    bands = offsets.shape[1]
    near, far = (
        np.linalg.norm(np.einsum("kij,kj->ki", abs(weights), abs(size)), axis=1) for size in (offsets, deviations)
    )
    # sqrt(D) is at most (D / sqrt(bands) + sqrt(bands)) / 2, and D is at most twice the size of the score.
    relative = 2 * (far + near / (2 * np.sqrt(bands))) + 4
    absolute = near * np.sqrt(bands) / 2 + depths
    # With few bands the roundings can all fall one way. With many they cancel, and their sum grows as the root.
    margin = 3 + 16 / np.sqrt(bands)
    return margin * _ROUNDING * absolute, margin * _ROUNDING * relative, float(margin * np.sqrt(bands) / 3)


def _in_pairs(weights: np.ndarray, shifts: np.ndarray, spans: np.ndarray) -> Terms:
    """With the rows of two classes side by side. An odd class out is paired with itself."""
    classes = np.arange(len(shifts) + len(shifts) % 2).clip(max=len(shifts) - 1)
    one, other = classes[::2], classes[1::2]
    weights = weights.reshape(len(shifts), -1, _ROWS)
    return np.dstack([weights[one], weights[other]]), np.dstack([shifts[one], shifts[other]]), spans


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
                band = spans[block, 0]
                while True:  # LLVM would unroll a `for`, at a loss for so few turns
                    x = load(strip, band * LANES)
                    a, b = fma(x, weights[term], a), fma(x, weights[term + one], b)
                    if paired:
                        c, d = fma(x, weights[term + two], c), fma(x, weights[term + three], d)
                    term, band = term + width, band + 1
                    if band >= spans[block, 1]:
                        break
                # The shift comes last, since every small term that is added to a large sum is rounded.
                a, b = a + shifts[shift], b + shifts[shift + one]
                c, d = c + shifts[shift + width - two], d + shifts[shift + width - one]
                total, other, shift = fma(a, a, fma(b, b, total)), fma(c, c, fma(d, d, other)), shift + width
            store(out, k * count + first, fma(total, factor, constants[k]))
            if paired and k + 1 < classes:
                store(out, (k + 1) * count + first, fma(other, factor, constants[k + 1]))
