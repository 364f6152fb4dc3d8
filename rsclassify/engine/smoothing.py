"""Spatial context: a Potts random field whose bonds weaken at edges, solved by a few rounds of mean field.

Two adjacent pixels are bonded by how alike their posteriors and their spectra are. Two pixels further apart are bonded
by the product of the bonds on a path between them, one leg along a row and one along a column. So context reaches far
within a field, but not across an edge or nodata, and a thin distinct feature has little context to overrule it.
"""

import threading
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, exp, fma, like, load, log, maximum, prefetch, sqrt, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.models.pixels import aligned, odd_strips

_RADIUS, _ROUNDS = 8, 3
HALO = _RADIUS * _ROUNDS  # no pixel further away has any effect
BYTES_A_CLASS = 22  # for each pixel of a window: the posteriors and three planes to work in, with their halo

_PULL = 24.0  # log-odds that unanimous neighbours add to their class, at strength 1
_QUORUM = 4.0  # so many wholly bonded neighbours have half of that pull
_EDGE = 20.0  # the squared contrast that weakens a bond by a factor of e
_SOFTENING = 1 / 6
_NEVER_ZERO = 1e-30


_kept = threading.local()


def smooth(posteriors: np.ndarray, contrast: np.ndarray, strength: float = 1.0, trim: int = 0) -> np.ndarray:
    """Float32 posteriors in context, from (classes, rows, columns) ones that are all zero where there are no data.

    `contrast` is (components, rows, columns), as `Model.contrast` gives; it may have no components.
    The result lacks `trim` pixels on every side.
    """
    classes, rows, columns = posteriors.shape
    # Planes are flat, so that a neighbour is a fixed step away, with unbonded pixels before, after and between rows.
    width = odd_strips(columns + 1)
    inside = slice(_RADIUS * width, (_RADIUS + rows) * width)
    room = _room(3 * classes + 2 + len(contrast), odd_strips(inside.stop + inside.start))
    room[:, : inside.start] = room[:, inside.stop :] = 0
    beliefs, evidence, partial, bonds, spectra = np.split(room, np.cumsum([classes, classes, classes, 2]))

    def image(planes: np.ndarray) -> np.ndarray:
        return planes[:, inside].reshape(len(planes), rows, width)

    for planes, values in ((beliefs, posteriors), (spectra, contrast)):
        image(planes)[..., :columns], image(planes)[..., columns:] = values, 0

    def span(rounds: int) -> tuple[int, int]:
        """The rows that can still reach the result, with so many rounds to go."""
        spared = max(min(trim, HALO) - rounds * _RADIUS, 0) * width
        return inside.start + spared, inside.stop - spared

    _logs_and_roots(beliefs, span(_ROUNDS), evidence, partial)
    directions = (bonds[0], 1), (bonds[1], width)
    for bond, step in directions:
        _bond(partial, spectra, span(_ROUNDS), step, bond)
    weights, context = aligned((2 * _RADIUS, LANES), np.float32), aligned((classes, LANES), np.float32)
    pull = _PULL * strength
    for left in reversed(range(_ROUNDS)):
        first, second = directions[:: -1 if left % 2 else 1]
        softening = 0.0 if left else _SOFTENING * pull
        _first_leg(beliefs, span(left + 1), *first, weights, partial)
        _second_leg(partial, span(left), *second, weights, context, evidence, pull, softening, beliefs)
    return image(beliefs)[:, trim : rows - trim, trim : columns - trim].copy()


def _room(planes: int, length: int) -> np.ndarray:
    """Each thread keeps its memory from one window to the next, because fresh pages are costly."""
    if len(getattr(_kept, "room", ())) < planes * length:
        _kept.room = aligned((planes, length), np.float32).ravel()
    return _kept.room[: planes * length].reshape(planes, length)


@kernel
def _logs_and_roots(beliefs: Any, span: tuple[int, int], logs: Any, roots: Any) -> None:
    classes, length = beliefs.shape
    for k in range(classes):
        for at in range(k * length + span[0], k * length + span[1], LANES):
            store(logs, at, log(load(beliefs, at)))
            belief = _flushed(load(beliefs, at))
            store(beliefs, at, belief)
            store(roots, at, sqrt(belief))


@kernel
def _bond(roots: Any, contrast: Any, span: tuple[int, int], step: int, bonds: Any) -> None:
    """Each pixel's bond with the one a `step` on: the squared overlap of their posteriors, less across an edge."""
    length = roots.shape[1]
    for first in range(span[0], span[1], LANES):
        overlap, edge = like(roots, 0), like(roots, 0)
        for at in range(first, roots.size, length):
            overlap = fma(load(roots, at), load(roots, at + step), overlap)
        for at in range(first, contrast.size, length):
            change = load(contrast, at) - load(contrast, at + step)
            edge = fma(change, change, edge)
        store(bonds, first, _flushed(overlap * overlap * exp(edge * edge * (-1 / _EDGE**2))))


@kernel
def _first_leg(beliefs: Any, span: tuple[int, int], bonds: Any, step: int, weights: Any, partial: Any) -> None:
    classes, length = beliefs.shape
    for turn in range((span[1] - span[0]) // LANES):
        first = _strip_at(turn, span, step)
        _chain(bonds, first, step, weights)
        for at in range(first, classes * length, length):
            _look_ahead(partial, at, step)
            store(partial, at, _sum_along(beliefs, at, step, weights))


@kernel
def _second_leg(
    partial: Any,
    span: tuple[int, int],
    bonds: Any,
    step: int,
    weights: Any,
    context: Any,
    evidence: Any,
    pull: float,
    softening: float,
    beliefs: Any,
) -> None:
    """Finish summing the neighbours' beliefs, and update each pixel's own.

    Mean field ends up sure of everything, because it takes neighbours for independent witnesses. `softening` tempers
    the result as far as it rests on them, which changes no label.
    """
    classes, length = beliefs.shape
    for turn in range((span[1] - span[0]) // LANES):
        first = _strip_at(turn, span, step)
        _chain(bonds, first, step, weights)
        neighbours = like(beliefs, 0)
        for k in range(classes):
            at = k * length + first
            _look_ahead(beliefs, at, step)
            _look_ahead(evidence, at, step)
            votes = _sum_along(partial, at, step, weights) - load(beliefs, at)
            neighbours += votes
            store(context, k * LANES, votes)
        share, best = 1 / (neighbours + _QUORUM), like(beliefs, -np.inf)
        for k in range(classes):
            score = fma(load(context, k * LANES), share * pull, load(evidence, k * length + first))
            best = maximum(score, best)
            store(context, k * LANES, score)
        gain, total = 1 / fma(neighbours * share, softening, 1), like(beliefs, _NEVER_ZERO)
        for k in range(classes):
            odds = _flushed(exp((load(context, k * LANES) - best) * gain))
            total += odds
            store(context, k * LANES, odds)
        share = 1 / total
        for k in range(classes):
            store(beliefs, k * length + first, load(context, k * LANES) * share)


def _strip_at(turn: int, span: tuple[int, int], step: int) -> int:
    """Strips are taken in the direction of the leg, so that each finds its neighbours in the cache."""
    stride = max(step, LANES)
    across, along = divmod(turn, (span[1] - span[0]) // stride)
    return span[0] + along * stride + across * LANES


def _look_ahead(planes: Any, at: int, step: int) -> None:
    prefetch(planes, at + 2 * max(step, LANES))


def _chain(bonds: Any, first: int, step: int, weights: Any) -> None:
    """The bonds with the pixels up to _RADIUS steps ahead and behind."""
    ahead = behind = like(bonds, 1)
    _look_ahead(bonds, first + _RADIUS * step, step)
    for reach in range(_RADIUS):
        ahead = _flushed(ahead * load(bonds, first + reach * step))
        behind = _flushed(behind * load(bonds, first - (reach + 1) * step))
        store(weights, 2 * reach * LANES, ahead)
        store(weights, (2 * reach + 1) * LANES, behind)


def _sum_along(planes: Any, at: int, step: int, weights: Any) -> Any:
    ahead, behind = load(planes, at), like(planes, 0)
    _look_ahead(planes, at + _RADIUS * step, step)
    for reach in range(_RADIUS):
        ahead = fma(load(planes, at + (reach + 1) * step), load(weights, 2 * reach * LANES), ahead)
        behind = fma(load(planes, at - (reach + 1) * step), load(weights, (2 * reach + 1) * LANES), behind)
    return ahead + behind


def _flushed(values: Any) -> Any:
    """Negligible values as zero, before their products become subnormal, which some processors are slow at."""
    return where(values > 1e-9, values, 0)
