"""Class means and covariances: the textbook estimates, what makes them singular, and steadier ones."""

from dataclasses import dataclass

import numpy as np

from rsclassify.errors import InputError, listing, plural
from rsclassify.models.thinning import members_of
from rsclassify.pool import shared_out
from rsclassify.samples import Samples

SINGULAR = 1e-10  # a band is redundant when the others leave less than this share of its variance
LEAST_NOISE = 1e-6  # as a share of the total variance


@dataclass(frozen=True, eq=False)
class Moments:
    counts: np.ndarray  # (classes,)
    means: np.ndarray  # (classes, bands)
    covariances: np.ndarray  # (classes, bands, bands); zero for a class of one pixel

    @classmethod
    def of(cls, samples: Samples) -> Moments:
        found = shared_out(lambda members: moments(samples.values[members]), members_of(samples), samples.values.size)
        means, covariances = zip(*found, strict=True)
        return cls(samples.counts, np.array(means), np.array(covariances))

    def pooled(self, noise: np.ndarray | None = None) -> np.ndarray:
        """The covariance within classes. A `noise` covariance joins in, with the weight of one pixel for each band."""
        scatter, freedom = np.tensordot(self.counts - 1, self.covariances, 1), (self.counts - 1).sum()
        if noise is None:
            return scatter / max(freedom, 1)
        return (scatter + len(noise) * noise) / (freedom + len(noise))

    def floor(self) -> np.ndarray:
        """For each band, a variance too small to matter and large enough to divide by, whatever its units."""
        total = np.diag(self.pooled()) + np.var(self.means - self.means[0], axis=0)
        return np.where(total > 0, LEAST_NOISE * total, 1)

    def steady_pooled(self) -> np.ndarray:
        """The pooled covariance, made positive definite even if bands are constant, repeated or outnumber pixels."""
        floor = np.diag(self.floor())
        return self.pooled(unshared_variance(self.pooled() + floor, self.counts.sum())) + floor

    def amounts(self, strength: float) -> np.ndarray:
        """The share of each class's covariance that goes to a prior worth `strength` pixels."""
        return 1 / (1 + (self.counts - 1) / strength)

    def shrunk(self, amounts: np.ndarray | float, target: np.ndarray) -> np.ndarray:
        return self.covariances + np.reshape(amounts, (-1, 1, 1)) * (target - self.covariances)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of (pixels, bands) values."""
    # Measuring from the first pixel makes a constant band's variance exactly zero.
    centred = values - values[0]
    shift = centred.mean(axis=0)
    centred -= shift
    return values[0] + shift, centred.T @ centred / max(len(values) - 1, 1)


def standardise(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlations, and each band's reciprocal deviation. Both are zero for a constant band."""
    variances = np.diag(covariance)
    scales = np.where(variances > 0, variances, np.inf) ** -0.5
    return covariance * scales * scales[:, None], scales


def invertible(covariance: np.ndarray, least: float = SINGULAR) -> bool:
    """Whether every eigenvalue of the correlations exceeds `least`, which a factorisation tells sooner than they do."""
    try:
        np.linalg.cholesky(standardise(covariance)[0] - least * np.eye(len(covariance)))
    except np.linalg.LinAlgError:
        return False
    return True


def unshared_variance(covariance: np.ndarray, pixels: int) -> np.ndarray:
    """A diagonal guess at the noise: what the few leading principal components leave of each band."""
    variances, axes = np.linalg.eigh(standardise(covariance)[0])
    minor = len(covariance) - int(np.sqrt(min(len(covariance), pixels))) // 2
    return np.diag(np.diag(covariance) * (axes[:, :minor] ** 2 @ variances[:minor].clip(0)))


def fault(covariance: np.ndarray, samples: Samples) -> str | None:
    """Which of the samples' bands makes a covariance singular, in words that follow a class's name."""
    correlation, scales = standardise(covariance)
    if not scales.all():
        return f"is constant in {samples.bands[scales.argmin()]}"
    unexplained = np.diag(np.linalg.cholesky(correlation + SINGULAR / 100 * np.eye(len(scales)))) ** 2
    if unexplained.min() < SINGULAR:
        return f"has {samples.bands[(unexplained < SINGULAR).argmax()]} as a copy or combination of other bands"
    return None if invertible(covariance, SINGULAR / 100) else "has bands that are combinations of others"


def textbook_moments(samples: Samples) -> Moments:
    """Refuses samples that give some class a singular covariance."""
    faults, bands, estimated = [], len(samples.bands), Moments.of(samples)
    for entry, count, covariance in zip(samples.legend, samples.counts, estimated.covariances, strict=True):
        if count <= bands:
            faults.append(f"'{entry.name}' has {plural(int(count), 'pixel')} for {plural(bands, 'band')}")
        elif found := fault(covariance, samples):
            faults.append(f"'{entry.name}' {found}")
    if faults:
        raise InputError(
            f"The textbook covariance cannot be inverted: {listing(faults, 4)}. "
            "Leave out --regularize none, add training pixels, or use --exclude-class or --bands."
        )
    return estimated


def log_densities(values: np.ndarray, means: np.ndarray, covariances: np.ndarray, sizes: list[int]) -> np.ndarray:
    """(sizes, classes, pixels) normal log-densities in the first so many bands, but for the term in 2 pi.

    The leading block of a Cholesky factor is the factor of the leading block, so all sizes cost no more than the
    largest. `covariances` may hold a single matrix that the classes share.
    """
    size = max(sizes)
    factors = np.linalg.cholesky(covariances[:, :size, :size])
    halves = -0.5 * (np.arange(size) < np.array(sizes)[:, None])
    peaks = 2 * np.log(np.diagonal(factors, axis1=1, axis2=2)) @ halves.T

    def whiten(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = np.linalg.inv(factor)
        return weights, weights @ values[:, :size].T

    def of_class(k: int) -> np.ndarray:
        weights, whitened = shared or whiten(factors[k])
        offsets = whitened - (weights @ means[k, :size])[:, None]
        return halves @ np.square(offsets, out=offsets) + peaks[0 if shared else k, :, None]

    shared = whiten(factors[0]) if len(factors) == 1 else None
    return np.stack(shared_out(of_class, range(len(means)), len(means) * len(values) * size), axis=1)
