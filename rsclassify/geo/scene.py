"""A scene: which bands to read, from where, onto which grid, and what to leave out. It holds no open file."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.bands import GRASS, STORED, Band
from rsclassify.errors import InputError, listing, warn
from rsclassify.geo.datasets import file_name
from rsclassify.geo.grass import match_maps
from rsclassify.geo.grid import Grid, moved
from rsclassify.geo.layers import Layer
from rsclassify.geo.outlines import Outlines
from rsclassify.geo.sensors import Quality
from rsclassify.geo.spooling import Spool
from rsclassify.hashing import digest
from rsclassify.matching import match_bands
from rsclassify.options import Reading
from rsclassify.tables import Result, Table

EMPTY = "wholly nodata"


@dataclass(frozen=True, eq=False, repr=False)
class Scene(Result):
    name: str
    whole: Grid  # before any cropping
    window: Window  # the part of `whole` that is mapped
    layers: tuple[Layer, ...]
    spare: tuple[Layer, ...] = ()  # there, but not read
    qualities: tuple[tuple[Layer, Quality], ...] = ()
    mask: Layer | Outlines | None = None
    area: Outlines | None = None  # polygons outside which nothing is mapped
    reading: Reading = Reading()
    files: tuple[str, ...] = ()  # every file that the scene depends on
    spool: Spool | None = None  # only within `spooled`

    @cached_property
    def grid(self) -> Grid:
        return self.whole.crop(self.window)

    @property
    def bands(self) -> tuple[Band, ...]:
        return tuple(layer.band for layer in self.layers)

    @cached_property
    def scale(self) -> np.ndarray:
        return np.array([layer.scale for layer in self.layers], float)

    @cached_property
    def offset(self) -> np.ndarray:
        return np.array([layer.offset for layer in self.layers], float)

    @property
    def uncropped(self) -> Scene:
        return replace(self, window=self.whole.window, area=None)

    def crop(self, window: Window) -> Scene:
        """A part whose pixels get the same results as in the whole."""
        return replace(self, window=moved(window, self.window.col_off, self.window.row_off))

    def with_bands(self, wanted: Sequence[Band]) -> Scene:
        """The scene with a model's bands, in the model's order."""
        listed = bool(self.reading.bands)
        offered = self.layers if listed else self.layers + self.spare
        match = match_maps if wanted[0].origin == GRASS else match_bands
        chosen = [offered[i] for i in match(wanted, [layer.band for layer in offered], self.name, listed)]
        if empty := [layer.band for layer in chosen if layer.unused == EMPTY]:
            raise InputError(
                f"The model needs bands that are wholly nodata in {self.name}: {listing(empty)}. "
                "Train it with --bands that leaves them out."
            )
        images = Counter(layer.band.origin for layer in self.layers)
        if idle := [name for name in images.keys() - {x.band.origin for x in chosen} if images[name] > 1]:
            warn(f"The model uses no band of {listing(sorted(idle))}. To map several scenes, use `rsclassify batch`.")
        layers = tuple(map(self._read_as, chosen, wanted, strict=True))
        used = set(map(id, chosen))
        return replace(self, layers=layers, spare=tuple(x for x in self.layers + self.spare if id(x) not in used))

    def _read_as(self, layer: Layer, wanted: Band) -> Layer:
        if wanted.nodata is not None and not layer.nodata and self.reading.nodata is None:
            layer = replace(layer, nodata=(wanted.nodata,))
        if wanted.units == STORED:
            band = replace(layer.band, units=STORED)
            return replace(layer, band=band, scale=self.reading.scale or 1.0, offset=self.reading.offset or 0.0)
        return as_categorical(layer) if wanted.categorical else layer

    @cached_property
    def image_fingerprint(self) -> str:
        """Of the image's files alone, whichever of its bands and pixels are read."""
        files = {file for raster in {x.raster for x in self.layers + self.spare} for file in raster.files}
        return digest((stamps(list(files)), self.whole.to_dict()))

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a file's size or time does, or the way in which the scene is read."""
        names = {path: file_name(path) for path in {layer.raster.path for layer in self.layers}}
        layers = [(x.band.label, names[x.raster.path], x.scale, x.offset, x.nodata) for x in self.layers]
        shapes = [outlines.digest for outlines in (self.mask, self.area) if isinstance(outlines, Outlines)]
        facts = (stamps(self.files), layers, self.grid.to_dict(), shapes, self.reading.changed())
        return f"{self.image_fingerprint}.{digest(facts)}"

    def masks(self) -> list[str]:
        """What is left out besides the bands' nodata values, in words."""
        rasters = {layer.raster for layer in self.layers}
        found = {
            "pixels that are 0, -9999 or -32768 in every band": any(layer.zero_is_fill for layer in self.layers),
            "the file's own mask": any(raster.masked for raster in rasters),
            "the alpha band": any(raster.alpha for raster in rasters),
            **{f"fill, cloud and shadow in {quality.name}": True for _, quality in self.qualities},
            f"what --mask {'does not cover' if self.reading.invert_mask else 'covers'}": self.mask is not None,
            "what lies outside --aoi": self.area is not None,
        }
        return [words for words, applies in found.items() if applies]

    def to_dict(self) -> dict[str, Any]:
        def described(layer: Layer) -> dict[str, Any]:
            stored = {name: getattr(layer, name) for name in ("dtype", "scale", "offset", "nodata")}
            return {**asdict(layer.band), "file": file_name(layer.raster.path), **stored}

        return {
            "name": self.name,
            "grid": self.grid.to_dict(),
            "bands": [described(layer) for layer in self.layers],
            "unused_bands": [{**described(layer), "reason": layer.unused or "not chosen"} for layer in self.spare],
            "masks": self.masks(),
        }

    def tables(self) -> list[Table]:
        facts = [
            ["Grid", str(self.grid)],
            ["Extent", ", ".join(f"{edge:.10g}" for edge in self.grid.bounds)],
            ["Masks", "; ".join(["nodata values, NaN and infinity", *self.masks()])],
        ]
        for reason in dict.fromkeys(layer.unused for layer in self.spare):
            labels = listing((layer.band.label for layer in self.spare if layer.unused == reason), 12)
            facts.append(["Not used", f"{labels} ({reason or 'not chosen'})"])
        columns = ["#", "Band", "Role", "nm", "Pixel", "Type", "Scale", "Offset", "Units", "Nodata"]
        formats = dict.fromkeys(["nm", "Pixel", "Scale", "Offset"], "g")
        return [Table(self.name, [], facts), Table("Bands", columns, [_row(layer) for layer in self.layers], formats)]


def as_categorical(layer: Layer) -> Layer:
    """Categories are the stored numbers, whatever scale the file or --scale gives its bands."""
    band = replace(layer.band, categorical=True)
    return replace(layer, band=band, scale=1.0, offset=0.0, spectral=False, zero_is_fill=False)


def stamps(files: Sequence[str]) -> list[tuple[str, int, int]]:
    """Name, size and time of those files that are local, or of the archives that hold them."""
    files = [re.sub(r"(?i)^/vsi(?:zip|tar)/\{?(.+?\.(?:zip|tar|tgz|tar\.gz))\}?/.*", r"\1", path) for path in files]
    found = [(file_name(path), os.stat(path)) for path in files if os.path.isfile(path)]
    return sorted((name, status.st_size, status.st_mtime_ns) for name, status in found)


def _row(layer: Layer) -> list[Any]:
    band = layer.band
    role = "categorical" if band.categorical else band.role or ""
    storage = [layer.raster.grid.resolution[0], layer.dtype, layer.scale, layer.offset, band.units or ""]
    nodata = ", ".join(f"{value:g}" for value in layer.nodata)
    return [layer.number or "", band.label, role, band.wavelength or "", *storage, nodata]


@contextmanager
def spooled(scene: Scene, share: float = 1.0) -> Iterator[Scene]:
    """With a spool: the one that it has, or else a new one in its `share` of the room."""
    with ExitStack() as stack:
        yield replace(scene, spool=scene.spool or stack.enter_context(closing(Spool(share))))
