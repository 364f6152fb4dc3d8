"""Linear unmixing: the non-negative fractions, summing to one, whose mixture of spectra is nearest to a pixel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.errors import InputError, listing, plural
from rsclassify.kernels.lanes import LANES, anywhere, fma, like, load, maximum, minimum, sqrt, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.legend import Legend
from rsclassify.models.affine import Affine, transform
from rsclassify.models.classifier import require
from rsclassify.models.pixels import Pixels, aligned, fill_strip, squared_length
from rsclassify.models.ranking import highest

_FLAT = 1e-5  # the endmembers' least extent, as a share of their greatest, below which one is a mixture of others
_ROUNDING = 1e-14
_OUTSIDE = 1.0  # the negative fractions of a pixel that is far outside the simplex add up to more


@dataclass(frozen=True, eq=False)
class Endmembers:
    legend: Legend
    spectra: np.ndarray  # (classes, bands)

    def __post_init__(self) -> None:
        require(len(self.spectra) == len(self.legend), "a spectrum for each class")
        check_count(*self.spectra.shape)
        blends, extents, _ = np.linalg.svd(self.spectra[1:] - self.spectra[0], full_matrices=False)
        if extents[-1] <= _FLAT * extents[0]:
            weights = abs(np.append(blends[:, -1].sum(), blends[:, -1]))
            alike = [f"'{name}'" for name, weight in zip(self.legend.names, weights, strict=True) if weight > 0.01]
            raise InputError(
                f"Of the endmembers {listing(alike)}, one is a copy or mixture of the others, so fractions cannot tell "
                "them apart. Leave one out with --exclude-class."
            )

    def unmix(self, pixels: Pixels) -> np.ndarray:
        """(classes + 1, pixels): the fractions, then the root mean square of what they leave unexplained."""
        centre, size, products, gram = self._terms
        require(len(pixels.stored) == len(centre), "a value for each band")
        classes = len(gram)
        out = pixels.results(classes + 1)
        sizes = classes, 2 * classes, classes, classes, (classes + 2) * classes
        room = np.empty(classes, np.int64), *(aligned((rows, LANES), np.float64) for rows in sizes)
        _unmix(pixels.source(centre, size), pixels.strip(), products.terms, gram, room, out)
        out[-1] = size * np.sqrt(out[-1].clip(0) / len(centre))
        return out

    @cached_property
    def _terms(self) -> tuple[np.ndarray, float, Affine, np.ndarray]:
        """Since fractions sum to one, neither moving the origin nor adding 1 to the Gram matrix changes them.

        The first keeps the matrix well conditioned, and the second makes it positive definite. The map gives a pixel's
        products with the endmembers, and then its best fractions of any sign.
        """
        centre = self.spectra.mean(axis=0)
        size = float(np.linalg.norm(self.spectra - centre, axis=1).mean())
        spectra = (self.spectra - centre) / size
        gram = spectra @ spectra.T + 1
        unbounded = np.linalg.solve(gram, spectra)
        shifts = np.repeat([0, 1 / len(gram)], len(gram))
        return centre, size, Affine(np.vstack([spectra, unbounded]), shifts), gram


def check_count(endmembers: int, bands: int) -> None:
    if endmembers > bands + 1:
        raise InputError(
            f"{plural(bands, 'band')} can tell at most {bands + 1} endmembers apart, and there are {endmembers}. "
            "Add bands, or leave classes out with --exclude-class."
        )


@kernel
def _unmix(source: Any, strip: Any, terms: Any, gram: Any, room: Any, out: Any) -> None:
    """An active-set method, for a strip of pixels in step. The last row gets the squared length of the residual.

    A pixel that is finished is unchanged by further rounds.
    """
    classes, count = len(gram), out.shape[1]
    used, members, products, fractions, trial, factor = room
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        transform(terms, strip, products, 0)
        _start(gram, products, members, fractions)
        # The sum to one lets all products shift alike. Otherwise rounding would swamp a wild pixel's fractions.
        multiplier, shift = like(out, 0), highest(products[:classes], 0)
        for k in range(classes):
            store(products, k * LANES, load(products, k * LANES) - shift)
        for _ in range(10 * classes):  # only rounding could make it go round in circles
            size = 0
            for k in range(classes):
                used[size] = k
                size += anywhere(load(members, k * LANES) > 0)
            multiplier = _solve(gram, products, members, used[:size], factor, trial)
            arrived = _advance(members, used[:size], fractions, trial)
            admitted = _admit(gram, products, members, used[:size], fractions, multiplier, arrived)
            if not (admitted or anywhere(arrived < 1)):
                break
        residual = squared_length(strip) - 1 - multiplier - 2 * shift
        for k in range(classes):
            store(out, k * count + first, load(fractions, k * LANES))
            residual -= load(fractions, k * LANES) * load(products, k * LANES)
        store(out, classes * count + first, residual)


def _start(gram: Any, products: Any, members: Any, fractions: Any) -> None:
    """From the endmembers whose unbounded fractions are positive, or far outside their simplex from the nearest.

    While all fractions are zero, each round drops every member that would be negative.
    """
    least, nearest, negative = like(members, np.inf), like(members, 0), like(members, 0)
    for k in range(len(gram)):
        distance = fma(load(products, k * LANES), -2, gram[k, k])
        nearest, least = where(distance < least, k, nearest), minimum(distance, least)
        negative += minimum(load(products, (len(gram) + k) * LANES), 0)
    for k in range(len(gram)):
        positive = where(load(products, (len(gram) + k) * LANES) > 0, like(members, 1), 0)
        store(members, k * LANES, where(negative > -_OUTSIDE, positive, where(nearest == k, like(members, 1), 0)))
        store(fractions, k * LANES, like(members, 0))


def _solve(gram: Any, products: Any, members: Any, used: Any, factor: Any, trial: Any) -> Any:
    """The members' best fractions of any sign, into `trial`. Returns the multiplier of their sum to one.

    `factor` gets the Cholesky factor of the Gram matrix of the endmembers `used` in the strip, with its diagonal
    inverted, and zeros in the columns of those that are no members for a pixel. Two rows more are the forward solutions
    for the products and for ones.
    """
    size = len(used)
    row = size * LANES
    own, ones = size * row, (size + 1) * row
    excess, weight = like(trial, -1), like(trial, 0)
    for j in range(size):
        k, column = used[j], j * LANES
        pivot = _reduced(like(trial, gram[k, k]), factor, j * row, j * row, column)
        inverse = where(load(members, k * LANES) > 0, 1 / sqrt(pivot), 0)
        store(factor, j * row + column, inverse)
        for i in range(j + 1, size):
            store(
                factor,
                i * row + column,
                _reduced(like(trial, gram[k, used[i]]), factor, i * row, j * row, column) * inverse,
            )
        product = _reduced(load(products, k * LANES), factor, own, j * row, column) * inverse
        one = _reduced(like(trial, 1), factor, ones, j * row, column) * inverse
        store(factor, own + column, product)
        store(factor, ones + column, one)
        excess, weight = fma(one, product, excess), fma(one, one, weight)
    multiplier = excess / weight
    for j in range(size - 1, -1, -1):
        entry = load(factor, own + j * LANES) - multiplier * load(factor, ones + j * LANES)
        for i in range(size - 1, j, -1):
            entry = fma(load(factor, i * row + j * LANES) * -1, load(trial, i * LANES), entry)
        store(trial, j * LANES, entry * load(factor, j * row + j * LANES))
    return multiplier


def _reduced(value: Any, factor: Any, one: int, other: int, length: int) -> Any:
    """Less the product of two rows of the factor, which begin at these flat positions."""
    for at in range(0, length, LANES):
        value = fma(load(factor, one + at) * -1, load(factor, other + at), value)
    return value


def _advance(members: Any, used: Any, fractions: Any, trial: Any) -> Any:
    """Move the fractions towards the trial, and if some reach zero first, stop there and drop them.

    Returns 1 for the pixels that went all the way, and otherwise 0.
    """
    step = like(trial, np.inf)
    for place in range(len(used)):
        step = minimum(_room(load(fractions, used[place] * LANES), load(trial, place * LANES)), step)
    for place in range(len(used)):
        at, goal = used[place] * LANES, load(trial, place * LANES)
        now = load(fractions, at)
        stays = where(_room(now, goal) > minimum(step, 1), load(members, at), 0)
        store(members, at, stays)
        store(fractions, at, where(step > 1, goal, maximum(fma(goal - now, step, now), 0)) * stays)
    return where(step > 1, like(trial, 1), 0)


def _room(fraction: Any, goal: Any) -> Any:
    """How much of the way to its goal a fraction can go before it is negative."""
    return where(goal < 0, fraction / (fraction - goal), np.inf)


def _admit(gram: Any, products: Any, members: Any, used: Any, fractions: Any, multiplier: Any, arrived: Any) -> bool:
    """For each pixel that has arrived, admit the endmember that would most lessen its residual. Whether any would."""
    steepest, newcomer = (maximum(multiplier, multiplier * -1) + 1) * (_ROUNDING * len(gram)), like(arrived, -1)
    for k in range(len(gram)):
        slope = load(products, k * LANES) - multiplier
        for other in used:
            slope = fma(load(fractions, other * LANES), -gram[k, other], slope)
        slope = where(load(members, k * LANES) < arrived, slope, 0)
        newcomer, steepest = where(slope > steepest, k, newcomer), maximum(slope, steepest)
    for k in range(len(gram)):
        store(members, k * LANES, where(newcomer == k, 1, load(members, k * LANES)))
    return anywhere(newcomer >= 0)
