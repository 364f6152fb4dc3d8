"""Priors that vary over the scene, from a raster with one band a class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rsclassify.errors import InputError, listing, warn
from rsclassify.geo.alignment import placed
from rsclassify.geo.decoding import valid_values
from rsclassify.geo.layers import Layer, named_layers
from rsclassify.geo.reader import Block
from rsclassify.geo.scene import Scene
from rsclassify.kernels.lanes import LANES, like, load, minimum, store, where
from rsclassify.kernels.loading import kernel
from rsclassify.legend import Legend
from rsclassify.models.pixels import Pixels, fill_strip, pad
from rsclassify.models.stakes import is_raster, prior_shares


def check_prior_raster(priors: Any) -> None:
    """Any file that is no table is taken for a raster, so see that it is one before the work starts."""
    if is_raster(priors):
        _open(priors)


def _open(source: Any) -> tuple[str, Sequence[Layer]]:
    try:
        return named_layers(source)
    except InputError as error:
        raise InputError(f"{error} Give --priors a raster, or a table saved as CSV.") from error


@dataclass(frozen=True, eq=False)
class PriorMap:
    scene: Scene  # the raster, on the grid of the scene that is classified
    shares: np.ndarray  # (classes, bands)
    mix: float
    nodata: tuple[tuple[float, ...], ...]  # of each band, kept from the reader, to which one missing band is all

    @classmethod
    def open(cls, source: Any, over: Scene, legend: Legend, mix: float) -> PriorMap:
        """Bands are matched to classes by their descriptions, and by code order only if they have none."""
        name, layers = _open(source)
        raster = replace(layers[0].raster, alpha=None)
        labels: list[Any] = [layer.band.name for layer in layers]
        if len(layers) == 1 or all(layer.band.unnamed for layer in layers):
            keyed = legend if len(layers) == len(legend) else legend.merged
            if len(layers) != len(keyed):
                raise InputError(
                    f"{name} has {len(layers)} bands for {len(keyed)} classes. Give one band a class, in code order."
                )
            labels = keyed.codes
        if over.grid.window_around(placed(raster, over.whole)) is None:
            raise InputError(f"The priors in {name} do not overlap {over.name}. Check that it is the right file.")
        untagged = tuple(replace(layer, raster=raster, nodata=()) for layer in layers)
        scene = Scene(name, over.whole, over.window, untagged, files=raster.files)
        shares = (
            _shares_by_name(labels, legend, name)
            if raster.ours
            else prior_shares(labels, legend, f"The bands of {name}")
        )
        return cls(scene, shares, mix, tuple(layer.nodata for layer in layers))

    def priors(self, block: Block) -> np.ndarray:
        """(classes, rows, columns). A band that is missing weighs nothing; where all are, the priors are equal."""
        present = np.stack(
            [valid_values(band[None], [tags]) for band, tags in zip(block.stored, self.nodata, strict=True)]
        )
        if self.scene.layers[0].raster.masked:
            present &= block.valid
        present[~self.shares.any(axis=0)] = False
        stored, present = (pad(image.reshape(len(image), -1)) for image in (block.stored, present.view(np.uint8)))
        pixels = Pixels.of(stored, self.scene.scale, self.scene.offset)
        priors, least = pixels.results(len(self.shares)), np.zeros(LANES)
        classes = self.shares.argmax(axis=1), self.shares.max(axis=1)
        _mix(pixels.source(), pixels.strip(), present, classes, self.mix, least, priors)
        if least.min() < 0:
            raise InputError(
                f"{self.scene.name} holds {least.min():g}, and a prior cannot be negative. Tag it as nodata."
            )
        return priors[:, : block.valid.size].reshape(-1, *block.valid.shape)


@kernel
def _mix(source: Any, weights: Any, present: Any, classes: Any, mix: float, least: Any, out: Any) -> None:
    (sources, shares), count = classes, out.shape[1]
    for first in range(0, count, LANES):
        fill_strip(source, first, weights)
        total = like(out, 0)
        for band in range(len(weights)):
            weight = where(like(out, load(present, band * count + first)) > 0, load(weights, band * LANES), 0)
            total += weight
            store(weights, band * LANES, weight)
            store(least, 0, minimum(weight, load(least, 0)))
        gain, even = where(total > 0, (1 - mix) / total, 0), where(total > 0, like(out, mix), 1) / len(out)
        for k in range(len(out)):
            store(out, k * count + first, load(weights, sources[k] * LANES) * gain * shares[k] + even)


def _shares_by_name(labels: list[str], legend: Legend, name: str) -> np.ndarray:
    """An earlier map's posteriors hold no typing mistakes, so a class may have come or gone since."""
    if all(label in legend.names for label in labels) and len(labels) == len(legend):
        return prior_shares(labels, legend, name)
    by_class = prior_shares(legend.merged.names, legend, name)
    found = [legend.merged.find(label) for label in labels]
    if not any(position is not None for position in found):
        raise InputError(f"No band of {name} is named for a class of the model. Give the posteriors of a map like it.")
    if new := [entry.name for position, entry in enumerate(legend.merged) if position not in found]:
        warn(f"{name} has no band for {listing(new)}, which gets only the share of --prior-mix.")
    return np.column_stack([np.zeros(len(legend)) if position is None else by_class[:, position] for position in found])
