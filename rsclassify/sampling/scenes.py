"""Sampling one scene, or pooling several."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.errors import InputError
from rsclassify.geo.labels import ShapeLabels, open_labels
from rsclassify.geo.opening import as_scene
from rsclassify.geo.scene import Scene
from rsclassify.heap import make_room
from rsclassify.options import Labelling, Running, check_keywords
from rsclassify.pool import Progress, Resources
from rsclassify.samples import Samples
from rsclassify.sampling.features import check_features, region_features, shape_features
from rsclassify.sampling.gathering import SCENE_ROWS, empty_haul, harvest


def sample(scene: Any, training: Any, progress: Progress | None = None, **options: Any) -> Samples:
    """The pixels under polygons, points or a label raster; from a list of `Scene`s, pooled.

    A scene's `aoi` does not limit training. The options are those of `Labelling` and `Running`.
    """
    check_keywords(options, Labelling, Running)
    listed = isinstance(scene, list | tuple) and scene and all(isinstance(each, Scene) for each in scene)
    return sample_scenes(scene if listed else [as_scene(scene, {})], training, progress, options)


def sample_scenes(
    scenes: Sequence[Scene], training: Any, progress: Progress | None, options: Mapping[str, Any], paired: bool = True
) -> Samples:
    """Unless `paired`, without the pairs of neighbours that tell of the noise."""
    labelling, resources = Labelling.pick(options), Resources.of(Running.pick(options))
    first, *others = scenes
    scenes = [first.uncropped, *(_like(first, other).uncropped for other in others)]
    haul, on_image = None, []
    for number, each in enumerate(scenes):
        with closing(open_labels(training, each.grid, labelling, must_overlap=not others)) as labels:
            haul = haul or empty_haul(labels, len(each.layers), paired)
            harvest(each, number, labels, haul, resources, progress)
            on_image.append(labels.outlines.touching(each.grid.window))
    assert haul
    rows, columns, positions, groups, stored = haul.pixels.arrays(5)
    if isinstance(labels, ShapeLabels):
        features = shape_features(labels, haul, np.concatenate(on_image))
    else:
        groups, features = region_features(*_on_one_grid(rows, columns, scenes), positions, haul, len(labels.legend))
    check_features(features, labels)
    pair_rows, _, pairs = haul.pairs.arrays(3)
    make_room(8 * stored.size)
    values = _physical(stored, rows, scenes).astype(np.float64, order="C", copy=False)
    if others:
        _check_magnitudes(scenes, rows // SCENE_ROWS, positions, values)
    details = (
        _physical(pairs, pair_rows, scenes) if len(pairs) else None,
        features,
        tuple(haul.footprints),
        labels.source,
    )
    return Samples(values, positions, groups, labels.legend, first.bands, rows, columns, *details)


def _physical(stored: np.ndarray, rows: np.ndarray, scenes: Sequence[Scene]) -> np.ndarray:
    if all((scene.scale == 1).all() and not scene.offset.any() for scene in scenes):
        return stored
    values = stored.astype(np.float64, order="C", copy=False)
    parts = np.split(values, np.searchsorted(rows, np.arange(1, len(scenes)) * SCENE_ROWS))
    for part, scene in zip(parts, scenes, strict=True):
        part *= scene.scale
        part += scene.offset
    return values


def _on_one_grid(rows: np.ndarray, columns: np.ndarray, scenes: Sequence[Scene]) -> tuple[np.ndarray, np.ndarray]:
    """Places on the coarsest grid, so that a region is one region, and is held out, in all the scenes that see it."""
    if len(scenes) == 1 or not len(rows):
        return rows, columns
    common = max(
        (scene.grid for scene in scenes), key=lambda grid: np.max(grid.pixel_hectares(Window(0, 0, 1, 1)) or 0)
    )
    origins, rows = np.divmod(rows, SCENE_ROWS)
    places = np.empty((2, len(rows)))
    for number, scene in enumerate(scenes):
        own = origins == number
        places[:, own] = common.to_pixels(*scene.grid.to_ground(columns[own] + 0.5, rows[own] + 0.5), scene.grid.crs)
    columns, rows = np.floor(np.nan_to_num(places, posinf=0, neginf=0)).astype(np.int64)
    return rows - rows.min(), columns - columns.min()


def _check_magnitudes(scenes: Sequence[Scene], origins: np.ndarray, labels: np.ndarray, values: np.ndarray) -> None:
    """Most files state no units, but no season makes a class six times as bright, nor any land cover a hundred."""
    for one, other in pairwise(np.unique(origins)):
        shared = np.intersect1d(labels[origins == one], labels[origins == other])
        compared, limit = ([labels == label for label in shared], 6) if len(shared) else ([labels >= 0], 100)
        ours, theirs = (
            np.array([abs(values[(origins == n) & c]).mean(axis=0) for c in compared]) for n in (one, other)
        )
        ratios = (theirs / np.maximum(ours, 1e-300))[(ours > 0) & (theirs > 0)]
        if len(ratios) and not 1 / limit < (ratio := np.median(ratios)) < limit:
            raise InputError(
                f"{scenes[other].name} seems to be in other units than {scenes[one].name}: its training pixels are "
                f"{ratio:.2g} times as large. Pool scenes of one processing level, or tag each file with its scale."
            )


def _like(first: Scene, other: Scene) -> Scene:
    matched = other.with_bands(first.bands)
    for ours, theirs in zip(first.bands, matched.bands, strict=True):
        if not ours.shares_units(theirs):
            raise InputError(
                f"{first.name} is in {ours.units} and {other.name} in {theirs.units}. "
                "Pool scenes of one processing level."
            )
    return matched
