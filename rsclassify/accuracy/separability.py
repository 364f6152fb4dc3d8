"""How far apart the classes lie, and how much each band tells of them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rsclassify.bands import measured_bands
from rsclassify.errors import listing
from rsclassify.models.covariance import Moments, invertible, moments, standardise
from rsclassify.models.thinning import thin
from rsclassify.samples import Samples

_MOST_BANDS, _COMPONENTS = 24, 12  # in more bands, chance alone puts every pair at the maximum
_MOST_BINS = 32
_MOST_A_CLASS = 5000  # pixels


@dataclass(frozen=True, eq=False)
class Separability:
    distances: np.ndarray  # (classes, classes) Jeffries-Matusita, from 0 to 2; NaN without a measured band
    note: str

    @classmethod
    def of(cls, samples: Samples) -> Separability:
        """From each class's mean and covariance, in the bands that are not categorical."""
        samples, notes = measured(samples), []
        if not samples.bands:
            return cls(np.full((len(samples.legend),) * 2, np.nan), "It needs a band that is not categorical.")
        classes = Moments.of(samples)
        if len(samples.bands) > _MOST_BANDS:
            correlation, scales = standardise(moments(samples.values)[1])
            axes = scales[:, None] * np.linalg.eigh(correlation)[1][:, -_COMPONENTS:]
            classes = Moments(classes.counts, classes.means @ axes, axes.T @ classes.covariances @ axes)
            notes.append(f"Measured in the first {_COMPONENTS} principal components of the {len(scales)} bands.")
        size = classes.means.shape[1]
        weak = np.array(
            [n <= size or not invertible(c) for n, c in zip(classes.counts, classes.covariances, strict=True)]
        )
        if weak.any():
            names = listing(np.array(samples.legend.names, object)[weak])
            notes.append(f"Singular covariances were blended with the pooled one: {names}.")
        covariances = classes.shrunk(classes.amounts(size) * weak, classes.steady_pooled())
        # A band that is constant or repeated throughout must weigh the same in every class.
        covariances += weak.any() * np.diag(classes.floor())
        return cls(jeffries_matusita(classes.means, covariances), " ".join(notes))

    def worst_first(self) -> list[tuple[int, int]]:
        return sorted(combinations(range(len(self.distances)), 2), key=lambda pair: self.distances[pair])


def measured(samples: Samples) -> Samples:
    """Without the categorical bands."""
    chosen = measured_bands(samples.bands)
    return samples if len(chosen) == len(samples.bands) else samples.take_bands(chosen)


def jeffries_matusita(means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """2 (1 - exp(-B)) for each pair of normal distributions, where B is their Bhattacharyya distance."""
    scales = standardise(covariances.mean(axis=0))[1]
    means, covariances = means * scales, covariances * scales * scales[:, None]
    own = np.linalg.slogdet(covariances)[1]
    distances = np.empty((len(means), len(means)))
    for k in range(len(means)):
        shared, gaps = (covariances + covariances[k]) / 2, means - means[k]
        apart = (gaps * np.linalg.solve(shared, gaps[..., None])[..., 0]).sum(axis=1)
        distances[k] = apart / 8 + (np.linalg.slogdet(shared)[1] - (own + own[k]) / 2) / 2
    return -2 * np.expm1(-distances.clip(0))


def mutual_information(samples: Samples) -> np.ndarray:
    """Bits that each band alone gives about the class, with all classes equally likely.

    Values go into bins of equal weight, so that no band gains from its units or its outliers.
    """
    samples = thin(samples, _MOST_A_CLASS)
    classes, weights = len(samples.legend), 1 / (samples.counts[samples.labels] * len(samples.legend))
    # Fewer bins for fewer pixels, or each bin would seem to hold one class.
    bins = int(np.clip(np.sqrt(1 / (weights**2).sum() / 5), 2, _MOST_BINS))
    bits = []
    for band, values in zip(samples.bands, samples.values.T, strict=True):
        distinct, cells = np.unique(values, return_inverse=True)
        if not band.categorical and len(distinct) > bins:
            mass = np.bincount(cells, weights)
            cells = ((np.cumsum(mass) - mass / 2) * bins).astype(int)[cells]
        joint = np.bincount(cells * classes + samples.labels, weights, (cells.max() + 1) * classes).reshape(-1, classes)
        independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        bits.append(max(joint[joint > 0] @ np.log2(joint[joint > 0] / independent[joint > 0]), 0))
    return np.array(bits)
