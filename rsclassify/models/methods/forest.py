"""A random forest. scikit-learn grows it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Classifier, Recipe, require
from rsclassify.models.learning import Scaling, import_sklearn, log_likelihoods, require_counts
from rsclassify.models.pixels import Pixels, aligned, fill_strip
from rsclassify.models.thinning import thinned, thinning_notes
from rsclassify.options import Fitting
from rsclassify.pool import fitting_workers
from rsclassify.samples import Samples

_TREES, _AT_ONCE = 100, 20
_MOST_PIXELS, _MOST_VALUES = 30_000, 2_000_000
_FLOOR = 0.1  # in votes
_BLOCK_VALUES = 1 << 17  # of the pixels that go down each tree together


@dataclass(frozen=True, eq=False)
class Forest(Classifier):
    """A place in a tree is a split's position or, if negative, the leaf `~place`. Trees share their leaves."""

    kind = "forest"

    scaling: Scaling
    roots: np.ndarray  # (trees,) places
    bands: np.ndarray  # (splits,)
    thresholds: np.ndarray  # on standardised values, which are first rounded to float32
    branches: np.ndarray  # (2 * splits,): for each, the places that follow if not above the threshold, and if above
    leaves: np.ndarray  # (leaves, classes) shares of the training pixels
    counts: np.ndarray  # (classes,) of training pixels

    def __post_init__(self) -> None:
        splits, places = len(self.bands), np.concatenate([self.roots, self.branches])
        require_counts(self.counts)
        require(self.leaves.shape[1:] == self.counts.shape and self.leaves.min() >= 0, "shares for each leaf")
        require(self.bands.shape == self.thresholds.shape == (splits,), "a threshold for each split")
        require(self.roots.size and self.branches.shape == (2 * splits,), "trees, with two branches for each split")
        require(np.isin(self.bands, range(len(self.scaling))).all(), "splits on the model's bands")
        onward = (self.branches <= -1) | (self.branches >= np.arange(splits).repeat(2) + 1)
        require(onward.all() and -len(self.leaves) <= places.min() <= places.max() < splits, "branches that end")
        require((places % 1 == 0).all(), "whole numbers as places")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), len(self.scaling)

    def score(self, pixels: Pixels) -> np.ndarray:
        classes, bands = self.shape
        votes, strips = pixels.results(classes), max(_BLOCK_VALUES // (bands + 2 * classes) // LANES, 4)
        block = aligned((strips, bands * LANES), np.float32)
        size = strips * LANES
        homes = np.arange(size) // LANES * block.shape[1] + np.arange(size) % LANES  # of each pixel's first band
        walk = homes.astype(np.uint32), np.empty(size, np.int32), np.empty(size, np.uint32)
        room = block.ravel(), *walk, np.empty((size, classes))
        _vote(self.scaling.source(pixels), block, self._arrays, room, votes)
        votes /= len(self.roots)
        return log_likelihoods(votes, self.counts, _FLOOR / len(self.roots))

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        """With each threshold as the greatest float32 that is not above it, and each leaf's class if it has but one."""
        rounded = self.thresholds.astype(np.float32)
        rounded = np.where(rounded > self.thresholds, np.nextafter(rounded, -np.inf), rounded)
        only = np.where(self.leaves.max(axis=1) == 1, self.leaves.argmax(axis=1), -1)
        splits = (self.bands * LANES).astype(np.uint32), rounded, self.branches.astype(np.int32)
        return self.roots.astype(np.int32), *splits, self.leaves.astype(float), only


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    most = min(_MOST_PIXELS, _MOST_VALUES // len(samples.bands))
    return Recipe(partial(_build, most=most, seed=fitting.seed), thinning_notes(samples, most), refits=1)


def _build(samples: Samples, most: int, seed: int) -> Forest:
    samples = thinned(samples, most)
    scaling = Scaling.of(samples.values)
    return _stored(_grow(scaling.apply(samples.values), samples.labels, seed), scaling, samples.counts)


def _grow(values: np.ndarray, labels: np.ndarray, seed: int) -> Iterator[Any]:
    """The trees that one fit would give, a few at a time: scikit-learn holds every class's share at every node."""
    grower = import_sklearn("ensemble", "random-forest").RandomForestClassifier
    workers, random = fitting_workers() if len(values) > 1000 else 1, np.random.RandomState(seed)
    for _ in range(_TREES // _AT_ONCE):
        yield from (tree.tree_ for tree in grower(_AT_ONCE, n_jobs=workers, random_state=random).fit(values, labels))


def _stored(trees: Iterable[Any], scaling: Scaling, counts: np.ndarray) -> Forest:
    roots, bands, thresholds, branches, leaves = [], [], [], [], [np.eye(len(counts))]
    splits, kept = 0, len(counts)
    for tree in trees:
        shares, inner = tree.value[:, 0], tree.children_left >= 0
        mixed = ~inner & (shares.max(axis=1) < 1)
        leaf = np.where(mixed, kept + np.cumsum(mixed) - 1, shares.argmax(axis=1))
        places = np.where(inner, splits + np.cumsum(inner) - 1, ~leaf)
        roots.append(places[0])
        bands.append(tree.feature[inner])
        thresholds.append(tree.threshold[inner])
        branches.append(places[np.column_stack([tree.children_left, tree.children_right])[inner].ravel()])
        leaves.append(shares[mixed])
        splits, kept = splits + inner.sum(), kept + mixed.sum()
    joined = [np.concatenate(parts) for parts in (bands, thresholds, branches, leaves)]
    return Forest(scaling, np.array(roots), joined[0], joined[1], joined[2], joined[3], counts)


@kernel
def _vote(source: Any, block: Any, forest: Any, room: Any, out: Any) -> None:
    roots, offsets, thresholds, branches, leaves, only = forest
    values, homes, places, waiting, votes = room
    (classes, count), size = out.shape, len(homes)
    for first in range(0, count, size):
        held = min(size, count - first)
        for strip in range(held // LANES):
            fill_strip(source, first + strip * LANES, block[strip])
        votes[:] = 0
        for root in roots:
            _descend(values, homes, held, root, offsets, thresholds, branches, places, waiting)
            for pixel in range(held):
                leaf = np.uint32(~places[pixel])
                if only[leaf] >= 0:
                    votes[pixel, np.uint64(only[leaf])] += 1
                else:
                    for k in range(classes):
                        votes[pixel, k] += leaves[leaf, k]
        for k in range(classes):
            for pixel in range(held):
                out[k, first + pixel] = votes[pixel, k]


def _descend(
    values: Any, homes: Any, count: int, root: int, offsets: Any, thresholds: Any, branches: Any, places: Any,
    waiting: Any,
) -> None:  # fmt: skip
    """All pixels take one step at a time, without a branch to mispredict, until each is at a leaf."""
    for pixel in range(count):
        places[pixel], waiting[pixel] = root, pixel
    count *= root >= 0
    while count:
        left = 0
        for turn in range(count):
            pixel = waiting[turn]
            split = np.uint32(places[pixel])
            above = values[homes[pixel] + offsets[split]] > thresholds[split]
            place = branches[split + split + np.uint64(above)]
            places[pixel], waiting[np.uint64(left)] = place, pixel
            left += place >= 0
        count = left
