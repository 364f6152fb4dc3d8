"""Minimum noise fraction (MNF) components: combinations of bands with unit noise, in order of falling signal."""

from dataclasses import dataclass, replace

import numpy as np

from rsclassify.errors import InputError
from rsclassify.models.affine import Affine
from rsclassify.models.covariance import LEAST_NOISE, SINGULAR, Moments, moments, standardise, unshared_variance
from rsclassify.models.thinning import thin
from rsclassify.pool import shared_out
from rsclassify.samples import Samples

_MOST_A_CLASS = 1000  # pixels
_PAIRS_A_BAND = 4  # fewer tell too little of the noise
_DOUBT = 10  # a diagonal noise covariance is worth this many pairs for each band
_LABELLED = 1e-3  # the training pixels' share of a scene's covariance, so that no direction of theirs is lost
_LONE = 0.05  # the share of a class of one pixel, for which validation cannot speak


@dataclass(frozen=True, eq=False)
class Components:
    projection: Affine
    from_scene: bool  # if not, from the training pixels alone

    @property
    def size(self) -> int:
        return self.projection.shape[0]

    def leading(self, size: int) -> Components:
        return replace(self, projection=Affine(self.projection.weights[:size], self.projection.shifts[:size]))

    def renew(self, samples: Samples) -> Affine:
        """The projection for a part of the samples that gave these components.

        Components of the training pixels lean towards each of them, which would flatter one that is held out.
        """
        if self.from_scene:
            return self.projection
        found = find_components(samples, from_scene=False).leading(self.size)
        missing = 0, self.size - found.size
        return Affine(np.pad(found.projection.weights, (missing, (0, 0))), np.pad(found.projection.shifts, missing))

    def noise(self) -> np.ndarray:
        """The noise covariance of the bands, given a component for each band."""
        scales = 1 / np.linalg.norm(self.projection.weights, axis=0)
        inverse = scales[:, None] * np.linalg.inv(self.projection.weights * scales)
        return inverse @ inverse.T


def find_components(samples: Samples, from_scene: bool = True) -> Components:
    """One for each band that is neither constant nor a combination of others.

    The noise is what neighbours in the scene do not share or, failing that, what bands do not share within classes.
    """
    samples, pairs = thin(samples, _MOST_A_CLASS), samples.pairs
    centre, total = moments(samples.values)
    if from_scene and pairs is not None and len(pairs) >= _PAIRS_A_BAND * len(centre):
        scene, noise = _compare_neighbours(pairs)
        total = scene + _LABELLED * total
    else:
        from_scene = False
        noise = unshared_variance(Moments.of(samples).pooled() + LEAST_NOISE * total, len(samples))
    lone = samples.values[samples.counts[samples.labels] == 1] - centre
    whitening = _whiten(total + _LONE * lone.T @ lone)
    if not whitening.size:
        raise InputError("Every training pixel has the same values. Check the image, --bands and --nodata.")
    fractions, rotation = np.linalg.eigh(whitening.T @ noise @ whitening)
    axes = whitening @ rotation / np.sqrt(np.maximum(fractions, LEAST_NOISE))
    # An eigenvector's sign is arbitrary. Turning the first class's side up makes it the same in any units.
    sides = (samples.of_class(0).mean(axis=0) - centre) @ axes
    return Components(Affine.about(centre, (axes * np.where(sides < 0, -1, 1)).T), from_scene)


def _compare_neighbours(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of the scene, and that of its noise, which is what neighbours do not have in common."""
    differences, sums = shared_out(
        lambda combine: moments(combine(pairs[:, 0], pairs[:, 1], dtype=np.float64))[1],
        (np.subtract, np.add),
        pairs.size,
    )
    noise, scene = differences / 2, (sums + differences) / 4
    doubt = min(_DOUBT * len(noise) / len(pairs), 1)
    return scene, (1 - doubt) * noise + doubt * unshared_variance(noise, len(pairs))


def _whiten(covariance: np.ndarray) -> np.ndarray:
    """(bands, rank) axes along which the variance is one."""
    correlation, scales = standardise(covariance)
    variances, axes = np.linalg.eigh(correlation)
    kept = variances > SINGULAR
    return scales[:, None] * axes[:, kept] / np.sqrt(variances[kept])
