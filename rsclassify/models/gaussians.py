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
from rsclassify.models.racing import LEAST_BANDS, race

_ROWS = {np.float32: 4, np.float64: 2}  # whitened bands that the kernel sums at once, in half of the registers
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
        source, terms = pixels.source(whitening.centre, whitening.spread), whitening.terms(LANES, np.float32)
        race(source, pixels.strip(np.float32), terms, whitening.log_pivots, estimate, reach)
        return estimate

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
        self._terms: dict[tuple[int, Any], Terms] = {}
        self.log_pivots = -np.log(np.diagonal(factors, axis1=1, axis2=2) * self.spread)
        self.peaks = self.log_pivots.sum(axis=1) - bands / 2 * np.log(2 * np.pi)
        self.rounding = _rounding(self._weights, self._offsets, deviations / self.spread, self.peaks.max() - self.peaks)
        self.worth_racing = bands >= LEAST_BANDS and classes > 2 and self._weights[:, -1, 0].any()

    def terms(self, rows: int, dtype: Any) -> Terms:
        if (rows, dtype) not in self._terms:
            self._terms[rows, dtype] = _in_blocks(self._weights, self._offsets, rows, dtype)
        return self._terms[rows, dtype]

    def apply(self, pixels: Pixels, factor: float, constants: np.ndarray, dtype: Any) -> np.ndarray:
        """(classes, pixels) of `factor * squared distance + constant`."""
        out = pixels.results(len(constants), dtype)
        source = pixels.source(self.centre, self.spread)
        _sum_squares(source, pixels.strip(dtype), *self.terms(_ROWS[dtype], dtype), factor, constants, out)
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


@kernel
def _sum_squares(
    source: Any, strip: Any, weights: Any, shifts: Any, spans: Any, factor: float, constants: Any, out: Any
) -> None:
    classes, count = out.shape
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        term = np.uint64(0)
        for k in range(classes):
            total = like(out, 0)
            for block in range(len(spans)):
                a, b = like(out, shifts[k, block, 0]), like(out, shifts[k, block, 1])
                c, d = like(out, shifts[k, block, -2]), like(out, shifts[k, block, -1])
                for band in range(spans[block, 0], spans[block, 1]):
                    x = load(strip, band * LANES)
                    a, b = fma(x, weights[term, 0], a), fma(x, weights[term, 1], b)
                    if is_single(out):
                        c, d = fma(x, weights[term, 2], c), fma(x, weights[term, 3], d)
                    term += np.uint64(1)
                total = fma(a, a, fma(b, b, fma(c, c, fma(d, d, total)) if is_single(out) else total))
            store(out, k * count + first, fma(total, factor, constants[k]))
