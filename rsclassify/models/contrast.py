"""The few combinations of bands in which smoothing looks for edges."""

from dataclasses import replace

import numpy as np

from rsclassify.bands import measured_bands
from rsclassify.models.affine import Affine
from rsclassify.models.components import find_components
from rsclassify.models.thinning import spaced, thin
from rsclassify.samples import Samples

_COMPONENTS = 3
_MOST_PAIRS, _MOST_A_CLASS = 4000, 50


def find_contrast(samples: Samples) -> Affine | None:
    """The scene's leading MNF components, scaled so that neighbours are typically one apart. None without a scene."""
    measured = measured_bands(samples.bands)
    if samples.pairs is None or not measured:
        return None
    pairs = samples.pairs[spaced(len(samples.pairs), _MOST_PAIRS)][:, :, measured].astype(np.float64)
    few = replace(thin(replace(samples, pairs=None), _MOST_A_CLASS).take_bands(measured), pairs=pairs)
    if not np.ptp(few.values, axis=0).any():
        return None
    projection = find_components(few).leading(_COMPONENTS).projection
    lengths = np.linalg.norm((pairs[:, 0] - pairs[:, 1]) @ projection.weights.T, axis=1)
    if not lengths.any():
        return None
    typical = np.median(lengths[lengths > 0])
    weights = np.zeros((projection.shape[0], len(samples.bands)))
    weights[:, measured] = projection.weights / typical
    return Affine(weights, projection.shifts / typical)
