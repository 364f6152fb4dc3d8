"""Weighted sums of bands."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, fma, is_single, like, load, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import require
from rsclassify.models.pixels import Pixels, fill_strip
from rsclassify.pool import shared_out

_ROWS = 2048  # pixels that one thread maps at a time


@dataclass(frozen=True, eq=False)
class Affine:
    """The map `weights @ x + shifts`."""

    weights: np.ndarray  # (outputs, bands)
    shifts: np.ndarray  # (outputs,)

    def __post_init__(self) -> None:
        whole = self.weights.ndim == 2 and self.weights.size and self.shifts.shape == self.weights.shape[:1]
        require(whole, "a shift for each row of weights")

    @classmethod
    def about(cls, centre: np.ndarray, weights: np.ndarray) -> Affine:
        """The map `weights @ (x - centre)`."""
        return cls(weights, -weights @ centre)

    @property
    def shape(self) -> tuple[int, int]:
        """Outputs and bands."""
        return self.weights.shape[0], self.weights.shape[1]

    def apply(self, pixels: Pixels) -> np.ndarray:
        """A new float64 (outputs, pixels) array. Unlike with BLAS, a pixel's result does not depend on its place."""
        require(len(pixels.stored) == self.shape[1], "a weight for each band")
        out = pixels.results(self.shape[0])
        _apply(pixels.source(), pixels.strip(), self.terms, out)
        return out

    def of(self, values: np.ndarray) -> np.ndarray:
        """(..., outputs) of (..., bands), for fitting."""
        out = np.empty((*values.shape[:-1], self.shape[0]))
        parts = [slice(start, start + _ROWS) for start in range(0, len(values), _ROWS)]
        shared_out(lambda part: np.add(values[part] @ self.weights.T, self.shifts, out=out[part]), parts, values.size)
        return out

    @cached_property
    def terms(self) -> np.ndarray:
        """What a kernel hands to `transform`: a row for each output, of its weights and then its shift."""
        return np.column_stack([self.weights, self.shifts]).astype(np.float64, order="C")


def transform(terms: np.ndarray, strip: np.ndarray, out: np.ndarray, first: int) -> None:
    """In a kernel: map the leading rows of a strip into the leading rows of `out`, from its column `first`."""
    last, bands, single = terms.shape[0] - 1, terms.shape[1] - 1, is_single(out)
    for p in range(0, len(terms), 4 if single else 2):  # as many rows as keep the multipliers busy
        q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
        a, b = like(out, terms[p, bands]), like(out, terms[q, bands])
        c, d = like(out, terms[r, bands]), like(out, terms[s, bands])
        for band in range(bands):
            x = load(strip, band * LANES)
            a, b = fma(x, terms[p, band], a), fma(x, terms[q, band], b)
            if single:
                c, d = fma(x, terms[r, band], c), fma(x, terms[s, band], d)
        store(out, p * out.shape[1] + first, a)
        store(out, q * out.shape[1] + first, b)
        if single:
            store(out, r * out.shape[1] + first, c)
            store(out, s * out.shape[1] + first, d)


@kernel
def _apply(source: Any, strip: Any, terms: Any, out: Any) -> None:
    for first in range(0, out.shape[1], LANES):
        fill_strip(source, first, strip)
        transform(terms, strip, out, first)
