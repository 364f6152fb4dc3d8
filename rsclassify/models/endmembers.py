"""Linear unmixing: the non-negative fractions, summing to one, whose mixture of spectra is nearest to a pixel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsclassify.errors import InputError, listing, plural
from rsclassify.kernels.lanes import LANES, store
from rsclassify.kernels.loading import kernel
from rsclassify.legend import Legend
from rsclassify.models.affine import Affine, transform
from rsclassify.models.classifier import require
from rsclassify.models.pixels import Pixels, fill_strip, squared_length

_FLAT = 1e-5  # the endmembers' least extent, as a share of their greatest, below which one is a mixture of others
_ROUNDING = 1e-14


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
        out = pixels.results(len(gram) + 1)
        room = np.empty(len(gram), np.uint64), *np.empty((3, len(gram))), np.empty((len(gram) + 2, len(gram)))
        _unmix(pixels.source(centre, size), pixels.strip(), products.terms, gram, room, out)
        out[-1] = size * np.sqrt(out[-1].clip(0) / len(centre))
        return out

    @cached_property
    def _terms(self) -> tuple[np.ndarray, float, Affine, np.ndarray]:
        """Since fractions sum to one, neither moving the origin nor adding 1 to the Gram matrix changes them.

        The first keeps the matrix well conditioned, and the second makes it positive definite.
        """
        centre = self.spectra.mean(axis=0)
        size = float(np.linalg.norm(self.spectra - centre, axis=1).mean())
        spectra = (self.spectra - centre) / size
        return centre, size, Affine(spectra, np.zeros(len(spectra))), spectra @ spectra.T + 1


def check_count(endmembers: int, bands: int) -> None:
    if endmembers > bands + 1:
        raise InputError(
            f"{plural(bands, 'band')} can tell at most {bands + 1} endmembers apart, and there are {endmembers}. "
            "Add bands, or leave classes out with --exclude-class."
        )


@kernel
def _unmix(source: Any, strip: Any, terms: Any, gram: Any, room: Any, out: Any) -> None:
    """The last row gets the squared length of the residual."""
    classes, count = len(gram), out.shape[1]
    members, products, fractions, trial, factor = room
    for first in range(0, count, LANES):
        fill_strip(source, first, strip)
        transform(terms, strip, out, first)
        store(out, classes * count + first, squared_length(strip) - 1)
        for pixel in range(first, first + LANES):
            for k in range(classes):
                products[k], out[k, pixel] = out[k, pixel], 0
            size, multiplier = _search(gram, products, members, fractions, factor, trial)
            out[classes, pixel] -= multiplier
            for place in range(size):
                out[members[place], pixel] = fractions[place]
                out[classes, pixel] -= fractions[place] * products[members[place]]


def _search(gram: Any, products: Any, members: Any, fractions: Any, factor: Any, trial: Any) -> tuple[int, float]:
    """An active-set method. From the nearest endmember, admit the one that helps most, until none would.

    Fills the leading `members` and their `fractions`. Returns their number, and the multiplier of the sum to one.
    """
    nearest = 0
    for k in range(len(gram)):
        if gram[k, k] - 2 * products[k] < gram[nearest, nearest] - 2 * products[nearest]:
            nearest = k
    members[0], fractions[0], size, factored = nearest, 1.0, 1, 0
    multiplier = products[nearest] - gram[nearest, nearest]
    for _ in range(10 * len(gram)):  # only rounding could make it go round in circles
        newcomer = _most_helpful(gram, products, members, fractions, size, multiplier) if size < len(gram) else -1
        if newcomer < 0:
            break
        members[size], fractions[size], size = newcomer, 0.0, size + 1
        while factored < size:
            multiplier = _solve(gram, products, members, factored, size, factor, trial)
            size, factored = _advance(members, fractions, trial, size)
    return size, multiplier


def _most_helpful(gram: Any, products: Any, members: Any, fractions: Any, size: int, multiplier: float) -> int:
    best, steepest = -1, _ROUNDING * len(gram) * (1 + abs(multiplier))
    for k in range(len(gram)):
        slope, outside = products[k] - multiplier, True
        for place in range(size):
            slope -= gram[k, members[place]] * fractions[place]
            outside &= members[place] != np.uint64(k)
        better = outside & (slope > steepest)
        best, steepest = k if better else best, slope if better else steepest
    return best


def _solve(gram: Any, products: Any, members: Any, factored: int, size: int, factor: Any, trial: Any) -> float:
    """The members' best fractions of any sign, into `trial`. Returns the multiplier.

    `factor` holds the Cholesky factor of their Gram matrix with its diagonal inverted, of which the first `factored`
    rows still stand. Its last two rows are the forward solutions for their products and for ones.
    """
    own, ones = len(gram), len(gram) + 1
    for i in range(factored, size):
        diagonal, product, one = gram[members[i], members[i]], products[members[i]], 1.0
        for j in range(i):
            entry = gram[members[i], members[j]]
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            factor[i, j] = entry = entry * factor[j, j]
            diagonal, product, one = (
                diagonal - entry**2,
                product - entry * factor[own, j],
                one - entry * factor[ones, j],
            )
        factor[i, i] = inverse = 1 / np.sqrt(diagonal)
        factor[own, i], factor[ones, i] = product * inverse, one * inverse
    excess, weight = -1.0, 0.0
    for i in range(size):
        excess, weight = excess + factor[ones, i] * factor[own, i], weight + factor[ones, i] ** 2
    multiplier = excess / weight
    for i in range(size - 1, -1, -1):
        entry = factor[own, i] - multiplier * factor[ones, i]
        for j in range(i + 1, size):
            entry -= factor[j, i] * trial[j]
        trial[i] = entry * factor[i, i]
    return multiplier


def _advance(members: Any, fractions: Any, trial: Any, size: int) -> tuple[int, int]:
    """Move the fractions towards the trial, and if one reaches zero first, stop there and drop it.

    Returns the number of members, and how many leading rows of their factor still stand.
    """
    step, leaver = 1.0, -1
    for place in range(size):
        if trial[place] < 0 and fractions[place] <= step * (fractions[place] - trial[place]):
            step, leaver = fractions[place] / (fractions[place] - trial[place]), place
    for place in range(size):
        fractions[place] = max(fractions[place] + step * (trial[place] - fractions[place]), 0.0)
    if leaver < 0:
        return size, size
    for place in range(leaver, size - 1):
        members[place], fractions[place] = members[place + 1], fractions[place + 1]
    return size - 1, max(min(leaver, size - 2), 0)
