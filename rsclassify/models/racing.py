"""Scoring many bands quickly: a Mahalanobis sum only grows, so a class is dropped once it is hopeless for a pixel.

Neighbours seldom agree on which classes are hopeless, so here the lanes hold whitened bands rather than pixels.
Every class runs the heats, which are the first blocks of bands. Each pixel's favourite then finishes, and sets the
floor above which the others must stay.
"""

from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, fma, like, load, minimum, store, summed, unweave, where
from rsclassify.kernels.loading import kernel
from rsclassify.models.classifier import Reach
from rsclassify.models.pixels import Pixels, aligned, fill_strip
from rsclassify.models.whitening import Whitening

LEAST_BANDS = 80  # with fewer, what is dropped does not pay for the coarser blocks
_FIELD = 512  # pixels that use a block of weights while it is in the cache
LOST = np.float32(-1e30)


class Race:
    def __init__(self, whitening: Whitening) -> None:
        self._whitening, self._terms = whitening, whitening.in_blocks(LANES, np.float32)
        ends = self._terms[-1][:, 0]
        self._heats = max(len(ends) // 4, 1)
        self._handicaps = whitening.handicaps(ends[self._heats - 1])

    @staticmethod
    def suits(whitening: Whitening) -> bool:
        return len(whitening.order) >= LEAST_BANDS and len(whitening.peaks) > 2

    def run(self, pixels: Pixels, reach: Reach) -> np.ndarray:
        """Float32 scores less the highest peak, or LOST where they are out of `reach`."""
        whitening = self._whitening
        scores = pixels.results(len(whitening.peaks), np.float32)
        scores[:] = -whitening.depths[:, None]
        errors = (bound.max() for bound in whitening.rounding[:2])
        limits = np.array([reach.gap, reach.widening, reach.typical - whitening.peaks.max(), *errors])
        # The strip is turned into spectra by squares of eight, for which both are filled out.
        width = -(-len(whitening.order) // 8) * 8
        turning = aligned((width, LANES), np.float32), np.empty((_FIELD, width), np.float32), np.arange(8) * width
        room = np.empty(_FIELD, np.float32), *np.empty((2, _FIELD), np.uint32)
        _race(whitening.source(pixels), turning, self._terms, self._heats, self._handicaps, limits, room, scores)
        return scores


def given_up(scores: np.ndarray) -> np.ndarray:
    """Which were dropped, though tempered since. Not so those of a pixel that is so wild as to sink all of them."""
    return (scores < -1e20) & (scores.max(axis=0) > -1e10)


@kernel
def _race(source: Any, turning: Any, terms: Any, heats: int, handicaps: Any, limits: Any, room: Any, out: Any) -> None:
    spectra, (floors, favourites, runners) = turning[1], room
    classes, count = out.shape
    blocks = len(terms[-1])
    for first in range(0, count, _FIELD):
        size = min(_FIELD, count - first)
        _fill_spectra(source, first, size, turning)
        for pixel in range(size):
            runners[pixel], floors[pixel] = pixel, -np.inf
        for k in range(classes):
            for block in range(heats):
                _advance(spectra, terms, k, block, runners, size, out[k, first:])
        for pixel in range(size):
            favourites[pixel] = _favourite(out, first + pixel, handicaps)
        for favoured in (True, False):
            for k in range(classes):
                scores, running = out[k, first:], 0
                for pixel in range(size):
                    runners[running] = pixel
                    running += (favourites[pixel] == k) == favoured
                for block in range(heats, blocks):
                    running = _drop(scores, floors, runners, running)
                    _advance(spectra, terms, k, block, runners, running, scores)
                for pixel in runners[:running]:
                    floors[pixel] = max(floors[pixel], _floor(scores[pixel], limits))
        for k in range(classes):
            for start in range(0, size, LANES):
                score = load(out, k * count + first + start)
                store(out, k * count + first + start, where(score < load(floors, start), minimum(score, LOST), score))


def _fill_spectra(source: Any, first: int, size: int, turning: Any) -> None:
    strip, spectra, places = turning
    for start in range(0, size, LANES):
        fill_strip(source, first + start, strip)
        for lane in range(0, LANES, 8):
            for band in range(0, len(strip), 8):
                corner = (start + lane) * len(strip) + band
                unweave((strip, band * LANES + lane, LANES), None, spectra, places, corner)


def _favourite(scores: Any, pixel: int, handicaps: Any) -> int:
    best = 0
    for k in range(1, len(scores)):
        if scores[k, pixel] - handicaps[k] > scores[best, pixel] - handicaps[best]:
            best = k
    return best


def _floor(score: float, limits: Any) -> float:
    """The estimate below which a class is out of reach of one that has finished with `score`, however both err."""
    gap, widening, typical, absolute, relative = limits[0], limits[1], limits[2], limits[3], limits[4]
    least = score * (1 + relative) - absolute
    return (least - gap - widening * max(typical - least, 0) - absolute) / max(1 - relative, 0)


def _drop(scores: Any, floors: Any, runners: Any, running: int) -> int:
    """Close the ranks of the runners that are above their floor, and count them."""
    kept = 0
    for place in range(running):
        pixel = runners[kept] = runners[place]
        kept += not scores[pixel] < floors[pixel]
    return kept


def _advance(spectra: Any, terms: Any, k: int, block: int, runners: Any, running: int, scores: Any) -> None:
    """Take one block of whitened bands off the runners' scores, six at a time to fill the registers."""
    weights, shifts, spans = terms
    blocks, last = len(spans), running - 1
    term = k * (len(weights) // len(shifts)) + spans[block, 1]
    for i in range(0, running, 6):
        p, q, r = runners[i], runners[min(i + 1, last)], runners[min(i + 2, last)]
        s, t, u = runners[min(i + 3, last)], runners[min(i + 4, last)], runners[min(i + 5, last)]
        a = b = c = d = e = f = like(spectra, 0)
        for band in range(np.uint64(spans[block, 0])):
            w = load(weights, (term + np.int64(band)) * LANES)
            a, b, c = fma(w, spectra[p, band], a), fma(w, spectra[q, band], b), fma(w, spectra[r, band], c)
            d, e, f = fma(w, spectra[s, band], d), fma(w, spectra[t, band], e), fma(w, spectra[u, band], f)
        shift = load(shifts, (k * blocks + block) * LANES)
        # All are read before any is written, so a runner that fills several places is charged once.
        scores[p], scores[q], scores[r], scores[s], scores[t], scores[u] = (
            _less(scores[p], a + shift),
            _less(scores[q], b + shift),
            _less(scores[r], c + shift),
            _less(scores[s], d + shift),
            _less(scores[t], e + shift),
            _less(scores[u], f + shift),
        )


def _less(score: Any, whitened: Any) -> Any:
    return score - np.float32(0.5) * summed(whitened * whitened)
