"""An exact search for nearest neighbours, in a k-d tree whose leaves are each one strip of points.

Where the points fill so many dimensions that the tree rules out few of them, a plain scan takes its place.
"""

from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, anywhere, fma, like, load, maximum, padded, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.affine import Affine, transform
from rsclassify.models.learning import Scaling
from rsclassify.models.pixels import Pixels, aligned, fill_strip, squared_length
from rsclassify.models.thinning import spaced

_BOXED = 12  # leading axes that the nodes have bounds on
_STRIDE = 8  # axes that are summed between looks at whether a leaf is already too far
_WORTH_A_TREE = 0.25  # the share of a scan's work below which the tree is faster
_PROBED = 10  # neighbours that the trial of the tree looks for
_BLOCK = 32  # points whose distances a scan holds at once
_LEAST_WEIGHT = 1e-20  # so that the vote stands also when all the neighbours are as far as the rim


class KdTree:
    """Of standardised points, on their principal axes: distances are the same, but most lie in the first few.

    Pixels with the same values are one point, which casts all their votes.
    """

    def __init__(self, values: np.ndarray, labels: np.ndarray, scaling: Scaling) -> None:
        standard = scaling.apply(values)
        variances, axes = np.linalg.eigh(standard.T @ standard)
        # What a pixel has along an axis on which no points differ is the same for all of them.
        used = max(int(np.count_nonzero(variances > 1e-14 * variances[-1])), 1)
        self._rotation = Affine.about(scaling.centre, axes.T[::-1][:used] / scaling.spread)
        spectra = np.ascontiguousarray(values).view(f"V{values[0].nbytes}").ravel()
        _, distinct, which = np.unique(spectra, return_index=True, return_inverse=True)
        points = self._rotation.apply(Pixels.of(values[distinct].T))
        order, self._boxes = _arrange(points[:_BOXED, : len(distinct)].T)
        points[:, : len(order)], points[:, len(order) :] = points[:, order], np.inf
        self._leaves = aligned((points.shape[1] // LANES, used * LANES), np.float64).reshape(-1, used, LANES)
        self._leaves[:] = points.reshape(used, -1, LANES).transpose(1, 0, 2)

        self._points, self._classes = len(order), labels.max() + 1
        ballots, counts = np.unique(order.argsort()[which] * self._classes + labels, return_counts=True)
        self._ballots = (
            np.searchsorted(ballots // self._classes, np.arange(len(order) + 1)),
            ballots % self._classes,
            counts,
        )

        probes, votes = Pixels.of(values[spaced(len(values), LANES)].T), np.zeros((self._classes, LANES))
        work = self._search(probes, min(_PROBED + 1, self._points), votes) / LANES
        points = points[:, : self._points].T
        scan = len(self._leaves) > 8 and work > _WORTH_A_TREE * len(self._leaves) * used
        self._scanned = Affine(-2 * points, (points**2).sum(axis=1)).terms if scan else None

    def shares(self, pixels: Pixels, neighbours: int) -> np.ndarray:
        """(classes, pixels): each class's share of the votes of the nearest points.

        A vote at distance d weighs `(1 - (d / r)**2)**2`, where the rim r is the distance of the next point.
        """
        votes, size = np.zeros((self._classes, pixels.count)), min(neighbours + 1, self._points)
        if self._scanned is None:
            self._search(pixels, size, votes)
        else:
            turned, block = Pixels.of(self._rotation.apply(pixels)), aligned((_BLOCK, LANES), np.float64)
            heaps = np.empty((LANES, size)), np.empty((LANES, size), np.int64), np.empty(LANES)
            _scan(turned.source(), turned.strip(), self._scanned, block, self._ballots, heaps, votes)
        votes /= np.maximum(votes.sum(axis=0), _LEAST_WEIGHT)
        return votes

    def _search(self, pixels: Pixels, size: int, votes: np.ndarray) -> int:
        turned, heap = self._rotation.apply(pixels), (np.empty(size), np.empty(size, np.int64))
        room = np.empty(len(turned)), np.empty(LANES), np.empty((64, 4))
        return _search(turned, self._boxes, self._leaves, self._ballots, heap, room, votes)


def _arrange(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' order, and (nodes, 2, axes) bounds. Node n halves its leaves between nodes 2n and 2n + 1."""
    leaves = padded(len(points)) // LANES
    order, boxes = np.arange(len(points)), np.zeros((4 * leaves, 2, points.shape[1]))
    pending = [(1, 0, leaves)]
    while pending:
        node, low, high = pending.pop()
        members = order[low * LANES : high * LANES]
        within = np.asfortranarray(points[members])
        boxes[node] = within.min(axis=0), within.max(axis=0)
        if high - low > 1:
            middle = (low + high) // 2
            members[:] = members[within[:, within.var(axis=0).argmax()].argpartition((middle - low) * LANES)]
            pending += [(2 * node, low, middle), (2 * node + 1, middle, high)]
    return order, boxes


@kernel
def _search(pixels: Any, boxes: Any, leaves: Any, ballots: Any, heap: Any, room: Any, votes: Any) -> int:
    """Returns the work done, in axes of leaves."""
    work = 0
    distances, found = heap  # with the farthest first
    pixel, row, stack = room  # the stack holds node, first leaf, end of leaves, and least distance
    for column in range(pixels.shape[1]):
        for axis in range(len(pixel)):
            pixel[axis] = pixels[axis, column]
        for place in range(len(found)):
            distances[place], found[place] = np.inf, 0
        _put(stack, 0, 1, 0, len(leaves), 0.0)
        depth = 1
        while depth:
            depth -= 1
            node, low, high, gap = int(stack[depth, 0]), int(stack[depth, 1]), int(stack[depth, 2]), stack[depth, 3]
            while high - low > 1 and gap < distances[0]:
                middle, left, right = (low + high) // 2, _gap(boxes, 2 * node, pixel), _gap(boxes, 2 * node + 1, pixel)
                if left <= right:
                    _put(stack, depth, 2 * node + 1, middle, high, right)
                    node, high, gap = 2 * node, middle, left
                else:
                    _put(stack, depth, 2 * node, low, middle, left)
                    node, low, gap = 2 * node + 1, middle, right
                depth += 1
            if gap < distances[0]:
                axes, near = _measure(leaves, low, pixel, distances[0], row)
                work += axes
                for lane in range(LANES if near else 0):
                    if row[lane] < distances[0]:
                        _replace_farthest(distances, found, row[lane], low * LANES + lane)
        _cast(distances, found, ballots, votes, column)
    return work


@kernel
def _scan(source: Any, strip: Any, terms: Any, block: Any, ballots: Any, heaps: Any, votes: Any) -> None:
    distances, found, rims = heaps
    for first in range(0, votes.shape[1], LANES):
        fill_strip(source, first, strip)
        length = squared_length(strip)
        distances[:], found[:], rims[:] = np.inf, 0, np.inf
        for point in range(len(terms)):
            row = point % len(block)
            if row == 0:
                transform(terms[point : point + len(block)], strip, block, 0)
            store(block, row * LANES, maximum(load(block, row * LANES) + length, 0))
            for lane in range(LANES if anywhere(load(block, row * LANES) < load(rims, 0)) else 0):
                if block[row, lane] < rims[lane]:
                    _replace_farthest(distances[lane], found[lane], block[row, lane], point)
                    rims[lane] = distances[lane, 0]
        for lane in range(LANES):
            _cast(distances[lane], found[lane], ballots, votes, first + lane)


def _cast(distances: Any, found: Any, ballots: Any, votes: Any, column: int) -> None:
    """Point p casts `counts[i]` votes for `labels[i]`, for each i from `starts[p]` up to `starts[p + 1]`."""
    starts, labels, counts = ballots
    for place in range(len(found)):
        weight = (1 - distances[place] / distances[0]) ** 2 if distances[place] < distances[0] else 0.0
        for ballot in range(starts[found[place]], starts[found[place] + 1]):
            votes[labels[ballot], column] += max(weight, _LEAST_WEIGHT) * counts[ballot]


def _put(stack: Any, depth: int, node: int, low: int, high: int, gap: float) -> None:
    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = node, low, high, gap


def _gap(boxes: Any, node: int, pixel: Any) -> float:
    """The squared distance to a node's bounds."""
    total = 0.0
    for axis in range(boxes.shape[2]):
        total += (min(max(pixel[axis], boxes[node, 0, axis]), boxes[node, 1, axis]) - pixel[axis]) ** 2
    return total


def _measure(leaves: Any, leaf: int, pixel: Any, limit: float, row: Any) -> tuple[int, bool]:
    """Put the squared distances of a leaf's points in `row`, unless none is below the limit.

    Returns the number of axes that it went through, and whether any point is that near.
    """
    start = leaf * leaves.shape[1] * LANES
    total = like(leaves, 0)
    for first in range(0, len(pixel), _STRIDE):
        for axis in range(first, min(first + _STRIDE, len(pixel))):
            step = load(leaves, start + axis * LANES) - pixel[axis]
            total = fma(step, step, total)
        if not anywhere(total < limit):
            return min(first + _STRIDE, len(pixel)), False
    store(row, 0, total)
    return len(pixel), True


def _replace_farthest(distances: Any, found: Any, distance: float, point: int) -> None:
    place, child = 0, 1
    while child < len(distances):
        child += distances[min(child + 1, len(distances) - 1)] > distances[child]
        if distances[child] <= distance:
            break
        distances[place], found[place] = distances[child], found[child]
        place, child = child, 2 * child + 1
    distances[place], found[place] = distance, point
