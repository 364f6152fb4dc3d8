"""A bounded random sample of a stream, which does not depend on the order in which it arrives."""

import threading
from collections.abc import Callable

import numpy as np


def equal_cap(counts: np.ndarray, most: int) -> int:
    """The most pixels a class that leave `most` in all, so that the largest classes are thinned first."""
    counts = np.sort(counts)
    return max(int(((most - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1)).max()), 1)


class Reservoir:
    """Keeps the entries with the lowest draws, up to `size`. Large classes are thinned first, to an equal cap.

    Entries are parallel arrays whose first two are row and column. Any thread may offer some.
    """

    def __init__(self, size: int, classes: int) -> None:
        self.size, self._lock = size, threading.Lock()
        self._ceilings = np.ones(classes)  # a draw above its class's ceiling can no longer be among the lowest
        self._seen = np.zeros(classes, np.int64)
        self._parts: list[list[np.ndarray]] = []

    def offer(self, classes: np.ndarray, draws: np.ndarray, entries: Callable[[np.ndarray], list[np.ndarray]]) -> None:
        """`entries` is asked only for the positions that stand a chance."""
        chosen = np.flatnonzero(draws <= self._ceilings[classes])
        if len(self._ceilings) == 1 and len(chosen) > self.size:
            chosen = chosen[np.argpartition(draws[chosen], self.size)[: self.size]]
        part = [classes[chosen], draws[chosen], *entries(chosen)]
        with self._lock:
            self._seen += np.bincount(classes, minlength=len(self._seen))
            self._parts.append(part)
            if sum(len(part[0]) for part in self._parts) > 1.25 * self.size:
                self._thin()

    def arrays(self, count: int) -> list[np.ndarray]:
        """The `count` arrays of what was kept, in row order."""
        if not self._parts:
            return [np.empty(0, np.intp)] * count
        self._thin()
        order = np.argsort(np.concatenate([(part[2] << 32) + part[3] for part in self._parts]))
        return [np.concatenate([part.pop(2) for part in self._parts])[order] for _ in range(count)]

    def _thin(self) -> None:
        classes, draws = (np.concatenate([part[i] for part in self._parts]) for i in (0, 1))
        cap = equal_cap(self._seen, self.size)  # it only falls as more is seen
        for position in np.flatnonzero(np.bincount(classes) > cap):
            self._ceilings[position] = np.partition(draws[classes == position], cap - 1)[cap - 1]
        for part in self._parts:
            kept = part[1] <= self._ceilings[part[0]]
            part[:] = part if kept.all() else [array[kept] for array in part]
