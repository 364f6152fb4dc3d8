"""Labels alone from few bands: the first bands rule out most classes for a whole strip of neighbours.

Every class is scored in the first few bands, the heats. Those that then lead in some pixel are scored in the rest, and
set a floor. A score only falls, so of the others only those still above the floor need finishing. With so few bands,
loops would cost more than the sums, so the kernel is compiled for each band count.
"""

from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, anywhere, fma, like, load, maximum, minimum, squares, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.models.pixels import Pixels, aligned, fill_strip, roughly
from rsclassify.models.ranking import declare
from rsclassify.models.whitening import Whitening

LEAST_PIXELS = 1 << 14  # fewer are not worth a kernel of their own
_MOST_BANDS = 16
_MOST_ERROR = 1e-3  # relative, beyond which too many pixels would be close calls
_HEATS = 4  # bands


class Sieve:
    def __init__(self, whitening: Whitening) -> None:
        bands = len(whitening.order)
        heats = min(_HEATS, (bands + 1) // 2)
        # Tripled, the bound holds if `roughly` and every term of a row all round the same way.
        absolute, relative = (3 * bound.max() for bound in whitening.rounding[:2])
        rows = [np.c_[whitening.weights[:, row, : row + 1], whitening.shifts[:, row]] for row in range(bands)]
        self._whitening, self._rows = whitening, (range(heats), range(heats, bands))
        self._terms = tuple(
            np.ascontiguousarray(terms, np.float32)
            for terms in (np.hstack(rows), -whitening.depths, whitening.handicaps(heats))
        )
        # A score below `best * gain - loss` is below the best, however both err.
        self._floor = (1 + relative) / (1 - relative), 2 * absolute / (1 - relative)

    @staticmethod
    def suits(whitening: Whitening) -> bool:
        return len(whitening.order) <= _MOST_BANDS and whitening.rounding[1].max() < _MOST_ERROR

    def leaders(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        classes, (winners, doubtful) = len(self._whitening.peaks), np.empty((2, pixels.count), np.int32)
        room = pixels.strip(np.float32), aligned((classes, LANES), np.float32), np.empty(classes, np.uint32)
        source = roughly(self._whitening.source(pixels))
        return winners, doubtful[: _sift(source, self._rows, self._terms, self._floor, room, winners, doubtful)]


@kernel
def _sift(source: Any, rows: Any, terms: Any, floor: Any, room: Any, winners: Any, doubtful: Any) -> int:
    (weights, peaks, handicaps), (strip, scores, runners) = terms, room
    (classes, width), found = weights.shape, 0
    for first in range(0, len(winners), LANES):
        fill_strip(source, first, strip)
        lead = like(strip, -np.inf)
        for k in range(classes):
            score = fma(squares(strip, weights, k * width, rows[0]), -0.5, peaks[k])
            store(scores, k * LANES, score)
            lead = maximum(score - handicaps[k], lead)
        # Runners are listed without a branch, which would mostly be mispredicted.
        running = np.uint64(0)
        for k in range(classes):
            runners[running] = k
            running += np.uint64(anywhere(load(scores, k * LANES) - handicaps[k] >= lead))
        best = second = like(strip, -1e29)  # nothing near to overflowing is trusted
        winner = like(strip, 0)
        for favoured in (True, False):
            for runner in runners[:running]:
                score = fma(squares(strip, weights, runner * width, rows[1]), -0.5, load(scores, runner * LANES))
                store(scores, runner * LANES, like(strip, -np.inf))
                winner = where(score > best, runner, winner)
                second, best = maximum(minimum(best, score), second), maximum(score, best)
            least, running = fma(best, floor[0], -floor[1]), np.uint64(0)
            for k in range(classes if favoured else 0):
                runners[running] = k
                running += np.uint64(anywhere(load(scores, k * LANES) >= least))
        found = declare(winner, where(second < least, 0, like(strip, 1)), first, winners, doubtful, found)
    return found
