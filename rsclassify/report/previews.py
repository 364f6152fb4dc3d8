"""Small pictures of a scene, its map and the map's confidence, read window by window."""

import glob
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.accuracy.assessment import Assessment
from rsclassify.accuracy.cross_validation import predict
from rsclassify.accuracy.inspection import Inspection
from rsclassify.accuracy.streaming import Streaming
from rsclassify.bands import Band, measured_bands
from rsclassify.errors import InputError, RsclassifyError, warnings_to
from rsclassify.geo.grid import Grid
from rsclassify.geo.maps import ClassMap
from rsclassify.geo.opening import as_scene, open_scene
from rsclassify.geo.reader import Block
from rsclassify.geo.scene import Scene
from rsclassify.legend import Legend
from rsclassify.models.model import Model, load_model
from rsclassify.options import Reading
from rsclassify.pool import Progress
from rsclassify.samples import Samples
from rsclassify.workflow import MODEL_ENDING

_LONGEST_SIDE = 1000  # pixels
_MEMORY = 128  # MB, which leaves room for the drawing
_MOST_VALUES = 1_000_000  # of the spectra that stand for the mapped classes
_TRUE_COLOUR = {"red": 660, "green": 555, "blue": 480}


@dataclass(frozen=True, eq=False)
class Preview:
    """Every `step`th pixel of a grid."""

    grid: Grid
    step: int
    legend: Legend
    labels: np.ndarray | None  # positions in the legend; then Unclassified, and nodata
    composite: np.ndarray | None = None  # (rows, columns, 3), NaN where missing
    composite_bands: str = ""
    confidence: np.ndarray | None = None  # the top posterior
    spectra: Samples | None = None  # of a map: some of the scene's pixels, with their mapped classes


def preview(result: Assessment | Inspection, image: Any = None, progress: Progress | None = None) -> Preview:
    streaming = Streaming.of({"memory": _MEMORY}, progress)
    if isinstance(result, Assessment):
        return _of_map(result, _find_scene(result) if image is None else as_scene(image, {}), streaming)
    if result.scene is None:
        raise InputError("Samples alone make no picture. Give inspect the image and the training areas.")
    return _of_model(result.scene, result.model, result.samples, streaming)


def model_beside(cover: ClassMap | None) -> Model | None:
    """The model that `map` kept, if it is the one that made this map."""
    if cover:
        with suppress(InputError):
            model = load_model(cover.path.with_name(f"{cover.path.stem}_{MODEL_ENDING}"))
            return model if cover.fingerprint.startswith(model.fingerprint) else None
    return None


def _of_model(scene: Scene, model: Model | None, samples: Samples, streaming: Streaming) -> Preview:
    step, shape = _scale(scene.grid)
    legend, (shown, words) = samples.legend.merged, _composite_bands(scene.bands)
    composite, labels, confidence = (
        np.full((*shape, 3), np.nan, np.float32),
        np.full(shape, len(legend) + 1),
        np.full(shape, np.nan),
    )
    for place, values in _pixels(scene, step, streaming):
        composite[place] = values[:, shown]
        if model:
            labels[place], posteriors = predict(model, samples, values)
            confidence[place] = posteriors.max(axis=1)
    sure = confidence if model and model.classifier.probabilistic else None
    return Preview(scene.grid, step, legend, labels if model else None, composite, words, sure)


def _of_map(result: Assessment, scene: Scene | None, streaming: Streaming) -> Preview:
    cover, (step, shape) = result.cover, _scale(result.cover.grid)
    labels, confidence = np.full(shape, cover.missing), None
    for place, values in _pixels(cover.scene, step, streaming):
        labels[place] = cover.positions(values[:, 0], np.ones(len(values), bool))
    if sure := _confidence_scene(cover.ours):
        confidence = np.full(shape, np.nan)
        for place, values in _pixels(sure, step, streaming):
            confidence[place] = values.max(axis=1)
    legend = Legend(result.matrix.legend.classes[: len(cover.legend)])
    found = Preview(cover.grid, step, legend, labels, confidence=confidence)
    return _with_scene(found, labels, scene, streaming) if scene else found


def _with_scene(found: Preview, labels: np.ndarray, scene: Scene, streaming: Streaming) -> Preview:
    laid = replace(scene, whole=found.grid, window=found.grid.window, mask=None, area=None)
    (shown, words), composite = _composite_bands(scene.bands), np.full((*labels.shape, 3), np.nan, np.float32)
    classes = len(found.legend)
    # A rare class keeps all its pixels, and a common one a share.
    chances = _MOST_VALUES / len(scene.bands) / classes / np.bincount(labels.ravel(), minlength=classes + 2).clip(1)
    chances[classes:] = 0
    kept, spectra = np.random.default_rng(0).random(labels.shape) < chances[labels], {}
    for place, values in _pixels(laid, found.step, streaming):
        composite[place] = values[:, shown]
        spectra[place[0][0], place[1][0]] = values[kept[place]], labels[place][kept[place]]
    if not spectra:
        raise InputError(f"{scene.name} has no data on the map's ground. Give --image the scene that was mapped.")
    values, mapped = map(np.concatenate, zip(*spectra.values(), strict=True))
    present, positions = np.unique(mapped, return_inverse=True)
    legend = Legend(tuple(found.legend[index] for index in present))
    samples = Samples(values, positions, np.arange(len(values)), legend, scene.bands) if len(values) else None
    return replace(found, composite=composite, composite_bands=words, spectra=samples)


def _pixels(scene: Scene, step: int, streaming: Streaming) -> Iterator[tuple[tuple[np.ndarray, ...], np.ndarray]]:
    """For each window, its valid pixels' rows and columns in the preview, and their (pixels, bands) values."""

    def pick(window: Window, block: Block) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        top, left = -window.row_off % step, -window.col_off % step
        rows, columns = np.nonzero(block.valid[top::step, left::step])
        values = block.stored[:, top::step, left::step][:, rows, columns].T * scene.scale + scene.offset
        return (rows + (window.row_off + top) // step, columns + (window.col_off + left) // step), values

    return (found for found in streaming.over("Drawing the report", [scene], pick) if len(found[1]))


def _scale(grid: Grid) -> tuple[int, tuple[int, int]]:
    step = math.ceil(max(grid.shape) / _LONGEST_SIDE)
    return step, (math.ceil(grid.height / step), math.ceil(grid.width / step))


def _composite_bands(bands: tuple[Band, ...]) -> tuple[list[int], str]:
    """True colour where the bands are known, and otherwise three that lie far apart."""

    def distance(index: int, role: str) -> float:
        return 0 if bands[index].role == role else abs((bands[index].wavelength or 0) - _TRUE_COLOUR[role])

    chosen = [min(range(len(bands)), key=lambda index: distance(index, role)) for role in _TRUE_COLOUR]
    if all(distance(index, role) < 40 for index, role in zip(chosen, _TRUE_COLOUR, strict=True)):
        return chosen, "true colour"
    usable = measured_bands(bands) or [0]
    chosen = [usable[len(usable) * sixths // 6] for sixths in (5, 3, 1)]
    return chosen, ", ".join(dict.fromkeys(bands[index].label for index in chosen))


def _confidence_scene(cover: ClassMap | None) -> Scene | None:
    """The top posterior where that was written, and otherwise all the posteriors."""
    for name, bands in (("confidence", "1"), ("posterior", None)):
        if cover and (path := cover.companion(name)) and path.exists():
            with warnings_to(lambda message: None), suppress(InputError):
                scene = open_scene(path, bands=bands)
                if scene.grid == cover.grid:
                    return scene
    return None


def _find_scene(result: Assessment) -> Scene | None:
    """A map records its scene's name and fingerprint but no folder, so look beside the map and the reference."""
    cover = result.cover.ours
    if cover is None or "image" not in cover.settings:
        return None
    model, reference = model_beside(cover), result.comparison.path
    folders = dict.fromkeys([cover.path.parent, *([Path(reference).parent] if reference else []), Path()])
    named = [path for folder in folders for path in sorted(folder.glob(f"{glob.escape(cover.settings['image'])}*"))]
    # The picture shows all of the map's ground, so it can do without files that may lie anywhere.
    reading = Reading.keywords(cover.settings | dict.fromkeys(("mask", "invert_mask", "aoi")))
    for path in named:
        if cover.settings["image"] in (path.stem, path.name):
            with warnings_to(lambda message: None), suppress(RsclassifyError):
                scene = open_scene(path, **reading)
                scene = scene.with_bands(model.bands) if model else scene
                if scene.image_fingerprint in cover.fingerprint:
                    return scene
    return None
