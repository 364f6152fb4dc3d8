"""Gaussian classes in the form that the kernels score: a triangular map for each, and a bound on its rounding."""

from typing import Any

import numpy as np

from rsclassify.models.pixels import Pixels, aligned

_ROUNDING = 2.0**-24
# Weights (terms, rows), shifts (classes, blocks, rows), and of each block its end band and its first term.
Blocks = tuple[np.ndarray, np.ndarray, np.ndarray]


class Whitening:
    """For each class the triangular map `z = W x + shift` after which the Mahalanobis distance is `|z|`.

    It acts on standardised bands, so that float32 has the same headroom whatever a band's units are. They come in the
    `order` that soonest tells the classes apart, for the kernels that give up on a class partway.
    """

    def __init__(self, means: np.ndarray, covariances: np.ndarray) -> None:
        deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        centre, spread = np.median(means, axis=0), deviations.mean(axis=0)
        offsets, covariances = (means - centre) / spread, covariances / spread / spread[:, None]
        self.order = order = _telling_order(offsets, covariances.mean(axis=0))
        self.centre, self.spread, self._offsets = centre[order], spread[order], offsets[:, order]
        factors = np.linalg.cholesky(covariances.take(order, axis=1).take(order, axis=2))
        self.weights = np.tril(np.linalg.inv(factors))
        self.shifts = -np.einsum("kij,kj->ki", self.weights, self._offsets)
        self._log_pivots = -np.log(np.diagonal(factors, axis1=1, axis2=2) * self.spread)
        self.peaks = self._log_pivots.sum(axis=1) - len(order) / 2 * np.log(2 * np.pi)
        self.depths = self.peaks.max() - self.peaks
        self.rounding = self._rounding((deviations / spread)[:, order])

    def source(self, pixels: Pixels) -> tuple[Any, ...]:
        return pixels.source(self.centre, self.spread, self.order)

    def handicaps(self, bands: int) -> np.ndarray:
        """What to take off a score that is summed over so many bands, to compare the classes in those bands alone."""
        return self._log_pivots[:, bands:].sum(axis=1)

    def in_blocks(self, rows: int, dtype: Any) -> Blocks:
        """Rows go in blocks, each over the bands up to its last row. Blank rows pad the first, shortest block."""
        classes, bands = self.shifts.shape
        ends = np.arange(bands, 0, -rows)[::-1]
        places = np.cumsum([0, *ends])
        weights = aligned((classes * places[-1], rows), dtype).reshape(classes, -1, rows)
        shifts = np.zeros((classes, len(ends), rows), dtype)
        weights[:, : places[1]] = 0
        for i, end in enumerate(ends):
            held = slice(max(end - rows, 0), end)
            weights[:, places[i] : places[i + 1], -min(end, rows) :] = self.weights[:, held, :end].transpose(0, 2, 1)
            shifts[:, i, -min(end, rows) :] = self.shifts[:, held]
        return weights.reshape(-1, rows), shifts, np.column_stack([ends, places[:-1]])

    def _rounding(self, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """A bound on the float32 error of a score: an absolute part, a part relative to the score, and its caution.

        At squared distance D no band exceeds `|offset| + deviation * sqrt(D)`. A whitened band errs by about one
        rounding of the sum of its terms' sizes, and half of D by `sqrt(D)` times the length of those errors.
        """
        root, sizes = np.sqrt(len(self.order)), abs(self.weights)
        near, far = (
            np.linalg.norm(np.einsum("kij,kj->ki", sizes, x), axis=1) for x in (abs(self._offsets), deviations)
        )
        # sqrt(D) is at most (D / sqrt(bands) + sqrt(bands)) / 2, and D is at most twice the size of the score.
        relative = 2 * (far + near / (2 * root)) + 4
        absolute = near * root / 2 + self.depths
        # With few bands the roundings can all fall one way. With many they cancel, and their sum grows as the root.
        margin = 3 + 16 / root
        return margin * _ROUNDING * absolute, margin * _ROUNDING * relative, float(margin * root / 3)


def _telling_order(means: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Next comes the band in which the means lie furthest apart, given the earlier ones: a pivoted Cholesky factor."""
    apart, variances = means - means.mean(axis=0), np.diag(within).copy()
    factor, waiting = np.zeros(within.shape), np.ones(len(within), bool)
    order = np.empty(len(within), np.intp)
    for step, column in enumerate(factor):
        np.maximum(variances, 1e-12, out=variances)
        order[step] = band = np.where(waiting, np.einsum("kb,kb->b", apart, apart) / variances, -1).argmax()
        column[:] = (within[band] - factor[:step, band] @ factor[:step]) / np.sqrt(variances[band])
        apart -= apart[:, band, None] / np.sqrt(variances[band]) * column
        variances -= column**2
        waiting[band] = False
    return order
