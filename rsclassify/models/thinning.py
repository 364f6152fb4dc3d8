"""Evenly spaced pixels of each class, where all of them would take too long."""

import numpy as np

from rsclassify.reservoir import equal_cap
from rsclassify.samples import Samples


def members_of(samples: Samples) -> list[np.ndarray]:
    """The positions of each class's pixels."""
    labels = samples.labels.astype(np.min_scalar_type(len(samples.legend)))  # which NumPy then sorts by radix
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(samples.counts)[:-1])


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced positions below `count`."""
    return np.arange(count) if count <= most else np.arange(most) * count // most


def spaced_members(samples: Samples, most: int) -> np.ndarray:
    """The positions of at most `most` evenly spaced pixels of each class, in class order."""
    return np.concatenate([members[spaced(len(members), most)] for members in members_of(samples)])


def thin(samples: Samples, most: int) -> Samples:
    """At most `most` pixels of each class."""
    return samples.take(spaced_members(samples, most))


def thinned(samples: Samples, most: int) -> Samples:
    """About `most` pixels at most in all, in class order."""
    return thin(samples, equal_cap(samples.counts, most))


def thinning_notes(samples: Samples, most: int) -> tuple[str, ...]:
    return (f"The largest classes were thinned, to {most:,} pixels in all.",) if len(samples) > most else ()
