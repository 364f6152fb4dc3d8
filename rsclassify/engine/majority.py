"""The 3 x 3 majority filter, as a kernel, because scikit-image's takes longer than all the rest of a map."""

from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, like, load, padded, store, where
from rsclassify.kernels.loading import kernel


def vote(labels: np.ndarray, classes: int) -> np.ndarray:
    """The commonest class around each pixel of a (rows, columns) image; of equals its own, or else the lowest.

    Labels from `classes` up, which stand for Unclassified and nodata, neither vote nor change.
    """
    rows, columns = labels.shape
    around = np.full((rows + 2, padded(columns) + 2), classes, np.float32)
    around[1:-1, 1 : columns + 1] = labels
    voted = np.empty((rows, padded(columns)), labels.dtype)
    _vote(around, classes, voted)
    return voted[:, :columns]


@kernel
def _vote(around: Any, classes: int, voted: Any) -> None:
    width = around.shape[1]
    for row in range(len(voted)):
        for first in range(0, voted.shape[1], LANES):
            corner = row * width + first
            own = winner = load(around, corner + width + 1)
            best = like(around, 0)
            for place in range(9):
                candidate = load(around, corner + place // 3 * width + place % 3)
                # Less than a vote settles a tie.
                votes = where(candidate == own, 0.5, candidate * (-0.25 / classes))
                for voter in range(9):
                    votes += where(
                        load(around, corner + voter // 3 * width + voter % 3) == candidate, like(around, 1), 0
                    )
                votes = where(candidate < classes, votes, 0)
                winner, best = where(votes > best, candidate, winner), where(votes > best, votes, best)
            store(voted, row * voted.shape[1] + first, where(own < classes, winner, own))
