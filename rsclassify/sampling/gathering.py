"""Gathering the labelled pixels of a scene, reading only the windows that its training areas touch."""

import math
from dataclasses import dataclass, field

import numpy as np
from rasterio.windows import Window

from rsclassify.geo.decoding import STEP
from rsclassify.geo.grid import overlap
from rsclassify.geo.labels import Labels, Marks, ShapeLabels
from rsclassify.geo.reader import Block, Reader
from rsclassify.geo.scene import Scene
from rsclassify.geo.windows import plan_windows
from rsclassify.hashing import draw_at
from rsclassify.pool import Progress, Resources, in_parallel
from rsclassify.reservoir import Reservoir
from rsclassify.samples import Footprint

MOST_VALUES = 10_000_000  # pixels times bands that are held; larger training areas are thinned at random
_MOST_PAIRS, _MOST_PAIR_VALUES = 20_000, 4_000_000
SCENE_ROWS = 1 << 24  # pooled scenes are stacked this far apart, so that their pixels are never neighbours
DISPUTED = "also in another class"
_REMOVALS = {"cloud": "under cloud", "masked": "under --mask"}


@dataclass
class Haul:
    """What the windows have given so far. Counts are by polygon or, for a label raster, by class."""

    pixels: Reservoir
    pairs: Reservoir
    found: np.ndarray
    lost: dict[str, np.ndarray] = field(default_factory=dict)
    footprints: list[Footprint] = field(default_factory=list)


def empty_haul(labels: Labels, bands: int, paired: bool) -> Haul:
    classes = len(labels.legend)
    pixels = Reservoir(max(MOST_VALUES // (bands + 4), 3 * bands * classes), classes)
    pairs = Reservoir(min(_MOST_PAIRS, _MOST_PAIR_VALUES // bands) if paired else 0, 1)
    return Haul(pixels, pairs, np.zeros(len(labels.labels) if isinstance(labels, ShapeLabels) else classes, np.int64))


def harvest(
    scene: Scene, number: int, labels: Labels, haul: Haul, resources: Resources, progress: Progress | None
) -> None:
    shift, size = number * SCENE_ROWS, len(haul.found)

    def gather(window: Window) -> tuple[dict[str, np.ndarray], np.ndarray]:
        marks = labels.marks(window)
        counts = {DISPUTED: np.bincount(marks.disputed, minlength=size)}
        if not len(marks.rows):
            return counts, np.empty((0, 3), np.int64)
        window = _around(marks, window, scene.layers[0].raster.block)
        block = reader.read(window)
        places = (marks.rows - window.row_off) * window.width + marks.columns - window.col_off
        owners = marks.labels if marks.features is None else marks.features
        valid = block.valid.ravel()[places]
        reasons = {"": valid, "under nodata": ~valid}
        for reason in block.removed.keys() - {"zero fill"}:
            reasons[_REMOVALS[reason]] = block.removed[reason].ravel()[places]
            reasons["under nodata"] &= ~reasons[_REMOVALS[reason]]
        counts |= {reason: np.bincount(owners[chosen], minlength=size) for reason, chosen in reasons.items()}
        rows, columns, positions = marks.rows[valid] + shift, marks.columns[valid], marks.labels[valid]

        def entries(chosen: np.ndarray) -> list[np.ndarray]:
            kept = np.flatnonzero(valid)[chosen]
            return [rows[chosen], columns[chosen], positions[chosen], owners[kept], _stored(block, places[kept])]

        haul.pixels.offer(positions, draw_at(rows, columns), entries)
        if haul.pairs.size:
            _offer_pairs(haul.pairs, block, window, marks, shift)
        return counts, np.column_stack(_runs(marks.rows[valid], columns, np.ones(len(rows), np.int64)))

    with Reader(scene, resources.cache) as reader:
        windows = [w for w in plan_windows(reader, resources, 80) if len(labels.outlines.touching(w))]
        runs = [np.empty((0, 3), np.int64)]
        with in_parallel(gather, windows, resources.workers) as outcomes:
            for done, (counts, found) in enumerate(outcomes, 1):
                haul.found += counts.pop("", 0)
                haul.lost |= {reason: haul.lost.get(reason, 0) + lost for reason, lost in counts.items()}
                runs.append(found)
                if progress:
                    progress("Sampling", done, len(windows))
    every = np.concatenate(runs)
    if len(every):
        joined = np.column_stack(_runs(*every[np.lexsort((every[:, 1], every[:, 0]))].T))
        haul.footprints.append(Footprint(scene.grid.crs and scene.grid.crs.to_wkt(), scene.grid.transform[:6], joined))


def _around(marks: Marks, window: Window, block: tuple[int, int]) -> Window:
    """The part of the window that spans its marks in whole cells, and in whole blocks, which are read uncached."""
    axes = list(zip((marks.rows, marks.columns), (math.lcm(STEP, size) for size in block), strict=True))
    top, left = (int(axis.min()) // step * step for axis, step in axes)
    bottom, right = ((int(axis.max()) // step + 1) * step for axis, step in axes)
    return overlap(Window(left, top, right - left, bottom - top), window)


def _stored(block: Block, places: np.ndarray) -> np.ndarray:
    return np.moveaxis(block.stored.reshape(len(block.stored), -1)[:, places], 0, -1)


def _offer_pairs(pairs: Reservoir, block: Block, window: Window, marks: Marks, shift: int) -> None:
    """Neighbours within the cells that hold a mark. No cell straddles two windows, so the layout plays no part."""
    cells = np.zeros((-(-window.height // STEP), -(-window.width // STEP)), bool)
    cells[(marks.rows - window.row_off) // STEP, (marks.columns - window.col_off) // STEP] = True
    near = cells.repeat(STEP, 0).repeat(STEP, 1)[: window.height, : window.width] & block.valid
    near[STEP - 1 :: STEP], near[:, STEP - 1 :: STEP], near[-1], near[:, -1] = False, False, False, False
    places = np.flatnonzero(near)
    rows, columns = np.divmod(places, window.width)
    others = places + np.where((rows + columns) % 2, 1, window.width)
    whole = block.valid.ravel()[others]
    rows, columns = rows[whole] + window.row_off + shift, columns[whole] + window.col_off
    ends = np.column_stack([places, others])[whole]

    def entries(chosen: np.ndarray) -> list[np.ndarray]:
        return [rows[chosen], columns[chosen], _stored(block, ends[chosen])]

    pairs.offer(np.zeros(len(rows), np.intp), draw_at(rows, columns, 1), entries)


def _runs(rows: np.ndarray, columns: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """Join sorted runs of pixels that touch within a row."""
    starts = np.flatnonzero(np.r_[len(rows) > 0, (np.diff(rows) != 0) | (np.diff(columns) != lengths[:-1])])
    return [rows[starts], columns[starts], np.add.reduceat(lengths, starts)]
