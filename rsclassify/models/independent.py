"""Normal densities whose bands are independent."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, fma, like, load, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Classifier, require
from rsclassify.models.pixels import Pixels, fill_strip
from rsclassify.models.thinning import members_of
from rsclassify.samples import Samples


@dataclass(frozen=True, eq=False)
class IndependentGaussians(Classifier):
    kind = "independent-gaussians"

    means: np.ndarray  # (classes, bands)
    variances: np.ndarray

    def __post_init__(self) -> None:
        whole = self.means.ndim == 2 and self.variances.shape == self.means.shape
        require(whole and self.variances.min() > 0, "a positive variance for each mean")

    @property
    def shape(self) -> tuple[int, int]:
        return self.means.shape[0], self.means.shape[1]

    def score(self, pixels: Pixels) -> np.ndarray:
        return self._apply(pixels, -0.5, -0.5 * np.log(2 * np.pi * self.variances).sum(axis=1))

    def distances(self, pixels: Pixels) -> np.ndarray:
        return self._apply(pixels, 1.0, np.zeros(len(self.means)))

    def _apply(self, pixels: Pixels, factor: float, constants: np.ndarray) -> np.ndarray:
        out, gains = pixels.results(len(self.means)), self.variances**-0.5
        _sum_squares(pixels.source(), pixels.strip(), self.means.astype(float), gains, factor, constants, out)
        return out


def band_moments(samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(classes, bands) means and variances, and each band's variance within classes."""
    means, scatter = np.empty((2, len(samples.legend), len(samples.bands)))
    for position, members in enumerate(members_of(samples)):
        # Measuring from the first pixel makes a constant band's variance exactly zero.
        origin, values = samples.values[members[0]], samples.values[members]
        values -= origin
        values -= (shift := values.mean(axis=0))
        means[position], scatter[position] = origin + shift, np.einsum("pb,pb->b", values, values)
    freedom = samples.counts - 1
    return means, scatter / np.maximum(freedom, 1)[:, None], scatter.sum(axis=0) / max(freedom.sum(), 1)


@kernel
def _sum_squares(source: Any, strip: Any, means: Any, gains: Any, factor: float, constants: Any, out: Any) -> None:
    classes, count = out.shape
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        for k in range(classes):
            total = like(out, 0)
            for band in range(means.shape[1]):
                z = (load(strip, band * LANES) - means[k, band]) * gains[k, band]
                total = fma(z, z, total)
            store(out, k * count + first, fma(total, factor, constants[k]))
