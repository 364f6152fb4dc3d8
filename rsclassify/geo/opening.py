"""Opening a scene: stacking what the user names, and settling its bands, units, nodata, masks and grid."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from rsclassify.bands import MOST_BANDS, pick_bands
from rsclassify.errors import InputError, OptionError, listing, warn
from rsclassify.geo.alignment import placed
from rsclassify.geo.datasets import file_name, stem
from rsclassify.geo.extents import read_area, read_mask
from rsclassify.geo.grid import Grid, overlap, share_little
from rsclassify.geo.layers import BAD, Layer
from rsclassify.geo.products import QUALITY_LAYER, Capture, find_captures
from rsclassify.geo.scene import EMPTY, Scene, as_categorical
from rsclassify.geo.sensors import ancillary_role
from rsclassify.geo.survey import binary_bands, empty_bands
from rsclassify.options import Reading


def open_scene(*images: Any, **options: Any) -> Scene:
    """Describe one multiband file, several band files, a product, or a stack of these.

    The options are those of `Reading`.
    """
    reading = Reading.only(options)
    paths = [_located(path) for image in images for path in (image if isinstance(image, list | tuple) else [image])]
    if not paths:
        raise InputError("No image was given. Give a raster, band files or a product folder.")
    captures = _in_date_order(_without_outputs(find_captures(paths), reading))
    return assemble_scene(_name(paths, captures), captures, reading)


def assemble_scene(name: str, captures: Sequence[Capture], reading: Reading) -> Scene:
    every = _stacked(captures)
    if len(every) > MOST_BANDS:
        raise InputError(f"The inputs have {len(every):,} bands, and the limit is {MOST_BANDS:,}. Give fewer.")
    for position in _pick(every, reading.categorical, "--categorical"):
        every[position] = as_categorical(every[position])
    every = [_overridden(layer, reading) for layer in every]
    chosen = _chosen(every, reading.bands)
    every = _surveyed(every, chosen, reading)
    chosen = [i for i in chosen if every[i].unused != EMPTY]
    if not chosen:
        raise InputError(
            f"{name} has no usable band among those chosen. See `rsclassify info`, and choose with --bands."
        )
    layers = tuple(every[i] for i in chosen)
    grid = _grid(layers, reading)
    mask = None if reading.mask is None else read_mask(reading.mask, grid)
    window, area = (grid.window, None) if reading.aoi is None else read_area(reading.aoi, grid)
    qualities = () if reading.keep_clouds else _qualities(captures, reading)
    read = [*every, *(layer for layer, _ in qualities), *([mask] if isinstance(mask, Layer) else [])]
    files = [
        *(file for raster in {x.raster for x in read} for file in raster.files),
        *(f for c in captures for f in c.files),
    ]
    files += [
        os.fspath(path) for path in (reading.mask, reading.aoi) if isinstance(path, str | Path) and os.path.isfile(path)
    ]
    spare = tuple(every[i] for i in sorted(set(range(len(every))) - set(chosen)))
    return Scene(name, grid, window, layers, spare, qualities, mask, area, reading, tuple(sorted(set(files))))


def as_scene(image: Any, options: Mapping[str, Any]) -> Scene:
    """A scene as it is, or opened with those of the keywords that are for reading."""
    reading = Reading.keywords(options)
    if not isinstance(image, Scene):
        return open_scene(image, **reading)
    if reading:
        raise OptionError(f"The scene is open already, so give {listing(reading)} to open_scene.")
    return image


def _located(path: Any) -> str:
    """Absolute, so that a scene means the same after a change of folder, or in another process."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"An image is given by its path, not as a {type(path).__name__}. For arrays, see classify_array."
        )
    return os.path.abspath(path) if os.path.exists(path) else os.fspath(path)


def _name(paths: Sequence[str], captures: Sequence[Capture]) -> str:
    if len(paths) == 1 and not re.search(r"_MTL\.|MTD_MSI|manifest\.safe", paths[0]):
        return stem(paths[0])
    return captures[0].origin or stem(paths[0])


def _without_outputs(captures: list[Capture], reading: Reading) -> list[Capture]:
    """A glob picks up earlier maps, which would pass the training labels off as features."""
    imagery = [capture for capture in captures if not capture.layers[0].raster.ours]
    if not imagery or len(imagery) == len(captures) or reading.bands or reading.categorical:
        return captures
    ours = listing(file_name(c.layers[0].raster.path) for c in captures if c.layers[0].raster.ours)
    warn(f"Passed over earlier outputs: {ours}. To use them as features, name them in --bands or --categorical.")
    return imagery


def _in_date_order(captures: list[Capture]) -> list[Capture]:
    """Dated captures trade places so that a stack means the same however its parts are listed."""
    found = (re.search(r"(?<!\d)(19[7-9]\d|20\d\d)[-_]?([0-3]\d)[-_]?(\d\d?)(?!\d)", c.origin) for c in captures)
    dates = {index: date.groups() for index, date in enumerate(found) if date}
    ordered = iter(sorted(dates, key=dates.__getitem__))
    return [captures[next(ordered) if index in dates else index] for index in range(len(captures))]


def _stacked(captures: Sequence[Capture]) -> list[Layer]:
    """Every layer, with a number, an origin and a date that tell it from the others."""
    origins: Counter[str] = Counter()
    names: Counter[str] = Counter()
    terrain = Counter(ancillary_role(x.band.name) for capture in captures for x in capture.layers if not x.spectral)
    layers = []
    for capture in captures:
        origins[capture.origin] += 1
        origin = capture.origin + (f"#{origins[capture.origin]}" if origins[capture.origin] > 1 else "")
        for layer in capture.layers:
            role = layer.band.role if layer.spectral else ancillary_role(layer.band.name)
            role = None if terrain[role] > 1 else role
            meaning = role or layer.band.key
            layers.append(replace(layer, band=replace(layer.band, role=role, origin=origin, date=names[meaning])))
            names[meaning] += 1
    if len(captures) == 1 and any(layer.number for layer in layers):
        return layers
    return [replace(layer, number=place) for place, layer in enumerate(layers, 1)]


def _pick(layers: Sequence[Layer], choice: Sequence[str], option: str, unfit: Collection[int] = ()) -> list[int]:
    return pick_bands([layer.band for layer in layers], [layer.number for layer in layers], choice, option, unfit)


def _chosen(layers: Sequence[Layer], choice: Sequence[str]) -> list[int]:
    """A range takes in the bands that a product leaves out by default, but no bad band or quality layer."""
    if not choice:
        return [i for i, layer in enumerate(layers) if not layer.unused]
    return _pick(layers, choice, "--bands", {i for i, x in enumerate(layers) if x.unused in (BAD, QUALITY_LAYER)})


def _overridden(layer: Layer, reading: Reading) -> Layer:
    if reading.nodata == "none":
        layer = replace(layer, nodata=())
    elif reading.nodata is not None:
        layer = replace(layer, band=replace(layer.band, nodata=reading.nodata), nodata=(*layer.nodata, reading.nodata))
    if layer.spectral:
        layer = replace(
            layer, scale=reading.scale or layer.scale, offset=layer.offset if reading.offset is None else reading.offset
        )
    return layer


def _surveyed(layers: list[Layer], chosen: list[int], reading: Reading) -> list[Layer]:
    """Marks the bands that are wholly nodata, and those in which zero throughout means fill."""

    def ask(question: Callable[[Sequence[Layer]], set[int]], positions: list[int]) -> set[int]:
        groups = [list(group) for _, group in groupby(sorted(positions), lambda i: layers[i].raster.path)]
        return {group[i] for group in groups for i in question([layers[j] for j in group])}

    empty = ask(empty_bands, chosen)
    if empty and len(empty) < len(chosen):
        warn(f"Bands that are wholly nodata are not used: {listing(layers[i].band.label for i in sorted(empty))}.")
        layers = [replace(layer, unused=EMPTY) if i in empty else layer for i, layer in enumerate(layers)]
    if reading.nodata == "none":
        return layers
    candidates = [i for i, x in enumerate(layers) if x.spectral and (not x.unused or i in chosen)]
    untagged = [i for i in candidates if len(layers[i].nodata) == (reading.nodata is not None)]
    measured = set(untagged) - ask(
        binary_bands, [i for i in untagged if not layers[i].band.wavelength] if len(untagged) > 2 else []
    )
    groups = Counter(layers[i].fill_group for i in measured)
    return [replace(x, zero_is_fill=i in measured and groups[x.fill_group] >= 3) for i, x in enumerate(layers)]


def _grid(layers: Sequence[Layer], reading: Reading) -> Grid:
    """That of the finest spectral band, and of those the largest, whatever the order of the files."""
    spectral = [x for x in layers if x.band.wavelength] or [x for x in layers if x.spectral] or layers
    systems = {raster: raster.grid.crs and raster.grid.crs.to_wkt() for raster in {layer.raster for layer in spectral}}
    crs = Counter(systems[layer.raster] for layer in spectral).most_common(1)[0][0]
    alike = {raster.grid for raster, system in systems.items() if system == crs}
    grid = min(
        alike, key=lambda g: (float(f"{abs(g.transform.determinant):.6g}"), -g.width * g.height, g.transform[:6])
    )
    shared, images = grid.window, {layer.raster for layer in layers if layer.band.of > 1}
    for raster in dict.fromkeys(layer.raster for layer in layers):
        covered = grid.window if raster.grid == grid else grid.window_around(placed(raster, grid))
        shared = covered and overlap(shared, covered)
        if shared is None or (
            len(images) > 1 and raster in images and share_little([grid, raster.grid], grid.crop(shared))
        ):
            raise InputError(
                f"{raster.path} shares little or no ground with the other inputs, so they cannot be bands of one "
                "scene. "
                "Map separate scenes with `rsclassify batch`, and train on them with `train --pool`."
            )
    if reading.resolution is None:
        return grid
    if not 0.01 <= reading.resolution / grid.resolution[0] <= max(grid.shape):
        raise OptionError(
            f"--resolution {reading.resolution:g} does not suit {grid}. Give it in the image's own units."
        )
    return grid.resampled(reading.resolution)


def _qualities(captures: Sequence[Capture], reading: Reading) -> tuple[Any, ...]:
    for capture in captures:
        if capture.sensor and not capture.qualities:
            name = capture.origin or file_name(capture.layers[0].raster.path)
            warn(
                f"{name} has no {capture.sensor.quality.name} layer, so its clouds are not masked. "
                "Use --mask if it has any."
            )
    qualities = tuple(quality for capture in captures for quality in capture.qualities)
    if reading.cloud_buffer and not qualities:
        raise OptionError("--cloud-buffer widens a product's cloud mask, and this scene has none. Drop it.")
    return qualities
