"""Folds that hold out whole polygons, regions or slabs, because neighbouring pixels are near copies."""

from collections.abc import Callable

import numpy as np

from rsclassify.models.thinning import members_of
from rsclassify.samples import Samples

_FEWEST_AREAS = 3  # for even folds


def random_folds(samples: Samples, count: int, seed: int) -> np.ndarray:
    """Each pixel's fold. A class's areas are dealt in a random order, and only a lone polygon is cut into slabs."""
    random = np.random.default_rng(seed)

    def shuffled(members: np.ndarray) -> np.ndarray:
        groups = samples.groups[members]
        units = _numbered(groups) if np.ptp(groups) or samples.rows is None else _slabs(samples, members, count)
        return random.permutation(units.max() + 1)[units]

    return _deal(samples, count, shuffled)[0]


def even_folds(samples: Samples, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's fold and area. Areas are dealt from the largest, and a class of too few is cut into slabs."""

    def by_size(members: np.ndarray) -> np.ndarray:
        _, starts, areas, sizes = np.unique(samples.groups[members], True, True, True)
        if len(sizes) < _FEWEST_AREAS:
            return _slabs(samples, members, count)
        return np.argsort(np.lexsort((starts, -sizes)))[areas]

    return _deal(samples, count, by_size)


def _deal(samples: Samples, count: int, turns_of: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each class starts at another fold. One that cannot be divided gets the fold -1, and so always trains."""
    folds, areas = np.full(len(samples), -1), np.zeros(len(samples), np.intp)
    for label, members in enumerate(members_of(samples)):
        if (turns := turns_of(members)).any():
            folds[members], areas[members] = (turns + label) % count, turns + areas.max() + 1
    return folds, areas


def _slabs(samples: Samples, members: np.ndarray, count: int) -> np.ndarray:
    """Number some pixels by up to `count` slabs across their length or, if they have no places, by runs."""
    along = members
    if samples.rows is not None and samples.columns is not None:
        along = max(samples.rows[members], samples.columns[members], key=np.ptp)
    return _numbered(np.searchsorted(np.sort(along), along) * count // len(along))


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]
