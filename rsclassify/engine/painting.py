"""One block of a scene to one block of each output: arrays in, arrays out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rsclassify.engine.encoding import confidence, count_labels, encode, look_up
from rsclassify.engine.majority import vote
from rsclassify.engine.smoothing import BYTES_A_CLASS, HALO, smooth
from rsclassify.engine.spots import Spots
from rsclassify.geo.geotiffs import Content
from rsclassify.hashing import draw_at
from rsclassify.models.decision import Belief, Decision, Verdict
from rsclassify.models.pixels import Pixels
from rsclassify.models.ranking import rank


@dataclass(frozen=True, eq=False)
class Canvas:
    """A window of a scene, with `Painter.halo` pixels around it."""

    stored: np.ndarray  # (bands, rows, columns)
    valid: np.ndarray  # (rows, columns)
    corner: tuple[int, int]  # the row and column of the window, without its halo, in the whole scene
    priors: np.ndarray | None = None  # (classes, rows, columns)

    def inside(self, halo: int) -> Canvas:
        """The window alone, once its priors have been used."""
        return Canvas(_inside(self.stored, halo), _inside(self.valid, halo), self.corner)


@dataclass(frozen=True, eq=False)
class Painter:
    decision: Decision
    contents: Mapping[str, Content]
    scale: np.ndarray  # of the stored values
    offset: np.ndarray

    @property
    def halo(self) -> int:
        """How many pixels away a neighbour can sway a label."""
        rules = self.decision.rules
        return HALO if rules.smooth else int(rules.majority)

    @property
    def pixel_bytes(self) -> int:
        """The memory that a pixel of a window takes while it is painted and waits to be written."""
        context = BYTES_A_CLASS * (len(self.decision.legend) + 2) if self.decision.rules.smooth else 0
        return 12 + context + 3 * sum(content.pixel_bytes for content in self.contents.values())

    def paint(self, canvas: Canvas, hectares: np.ndarray | None = None) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each output's (bands, rows, columns), and for each class and Unclassified its pixels and its `hectares`."""
        rules, context = self.decision.rules, None
        if rules.smooth:
            context, canvas = self._smoothed(canvas), canvas.inside(HALO)
        spots, margin = Spots(canvas.valid), int(rules.majority)
        draws = self._draws(spots, (canvas.corner[0] - margin, canvas.corner[1] - margin))
        pixels = self._pixels(canvas, spots)
        runs = {name: np.empty((len(c.bands), pixels.count), c.dtype) for name, c in self.contents.items()}
        labels = np.empty(pixels.count, np.int32)
        beliefs = (
            self._weigh(canvas, spots, pixels, len(runs) > 1) if context is None else _recall(context, spots, pixels)
        )
        for chunk, belief in beliefs:
            drawn = None if draws is None else draws[chunk.span]
            verdict = self.decision.choose(belief, chunk, drawn, "confidence" in runs, "risk" in runs)
            labels[chunk.span] = verdict.labels
            self._fill(runs, chunk.span, belief, verdict)
        if rules.majority:
            voted = vote(spots.scatter(labels[None], len(self.decision.legend))[0], len(self.decision.legend))
            labels = spots.gather(voted[None])[0]
        look_up(labels, self.decision.values, runs[""][0])
        arrays = {name: _inside(spots.scatter(run, self.contents[name].nodata), margin) for name, run in runs.items()}
        valid = _inside(canvas.valid, margin)
        counted = _inside(voted, margin)[valid] if rules.majority else labels[: spots.count]
        return arrays, self._tally(counted, None if hectares is None else hectares[valid])

    def _pixels(self, canvas: Canvas, spots: Spots) -> Pixels:
        return Pixels.of(spots.gather(canvas.stored), self.scale, self.offset)

    def _weigh(self, canvas: Canvas, spots: Spots, pixels: Pixels, posteriors: bool) -> Iterator[tuple[Pixels, Belief]]:
        priors = None if canvas.priors is None else spots.gather(canvas.priors)
        return self.decision.beliefs(pixels, posteriors, priors)

    def _smoothed(self, canvas: Canvas) -> np.ndarray:
        """(classes, rows, columns) posteriors of the window, without its halo."""
        spots = Spots(canvas.valid)
        pixels = self._pixels(canvas, spots)
        classes, contrast = len(self.decision.legend), self.decision.model.contrast
        run = np.empty((classes + (contrast.shape[0] if contrast else 0), pixels.count), np.float32)
        for chunk, belief in self._weigh(canvas, spots, pixels, posteriors=True):
            run[:classes, chunk.span] = belief.posteriors
            if contrast:
                run[classes:, chunk.span] = contrast.apply(chunk)
        run = spots.scatter(run, 0)
        return smooth(run[:classes], run[classes:], self.decision.rules.smooth_strength, trim=HALO)

    def _draws(self, spots: Spots, corner: tuple[int, int]) -> np.ndarray | None:
        if not self.decision.rules.randomize:
            return None
        rows, columns = spots.rows_and_columns()
        return draw_at(rows + corner[0], columns + corner[1], self.decision.rules.seed)

    def _fill(self, runs: Mapping[str, np.ndarray], span: slice, belief: Belief, verdict: Verdict) -> None:
        if belief.posteriors is None:
            return
        for name in runs.keys() & {"posterior", "angle"}:
            encode(belief.posteriors, self.contents[name], runs[name], span.start)
        if "confidence" in runs:
            runs["confidence"][:3, span] = confidence(belief.posteriors)
            runs["confidence"][3:, span] = verdict.typicality
        if "risk" in runs:
            runs["risk"][0, span] = verdict.risk

    def _tally(self, labels: np.ndarray, hectares: np.ndarray | None) -> np.ndarray:
        counts = np.zeros((4, len(self.decision.values)), np.int64)
        count_labels(labels, counts)
        areas = np.zeros(counts.shape[1]) if hectares is None else np.bincount(labels, hectares, counts.shape[1])
        return np.stack([counts.sum(axis=0), areas])


def _recall(posteriors: np.ndarray, spots: Spots, pixels: Pixels) -> Iterator[tuple[Pixels, Belief]]:
    """Beliefs from (classes, rows, columns) posteriors that are already known."""
    run = spots.gather(posteriors)
    for chunk in pixels.chunks(len(run)):
        part = np.ascontiguousarray(run[:, chunk.span])
        yield chunk, Belief(rank(part), part)


def _inside(image: np.ndarray, halo: int) -> np.ndarray:
    return image[..., halo:-halo, halo:-halo] if halo else image
