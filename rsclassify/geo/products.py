"""From what the user names, be it files, folders, archives or metadata files, to named layers in physical units."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rsclassify.addresses import is_remote
from rsclassify.errors import InputError, listing, shown, warn
from rsclassify.geo.datasets import file_name, stem
from rsclassify.geo.layers import Layer, describe
from rsclassify.geo.metadata import METADATA_NAME, SURFACE, Conversion, find_conversions
from rsclassify.geo.packages import Package, product_root
from rsclassify.geo.sensors import (
    COMMON_ROLES,
    Quality,
    Sensor,
    ancillary_role,
    is_auxiliary,
    quality_named,
    sensor_named,
    sensor_of_bands,
    split_name,
)
from rsclassify.geo.survey import without_alpha

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".hdr", ".img", ".vrt", ".nc")
SIDECARS = (".aux.xml", ".ovr", ".msk", ".qml", ".vat.dbf", ".tfw", ".j2w", ".wld", ".prj", ".sta")
_NOTES = (".txt", ".json", ".xml", ".html", ".md")
QUALITY_LAYER = "quality layer"


@dataclass(frozen=True)
class Capture:
    """The layers that were taken together: one product, one multiband file, or one ancillary file."""

    layers: tuple[Layer, ...]
    sensor: Sensor | None = None
    qualities: tuple[tuple[Layer, Quality], ...] = ()
    files: tuple[str, ...] = ()  # metadata and archives, besides the rasters

    @property
    def origin(self) -> str:
        return self.layers[0].band.origin

    @property
    def rasters(self) -> set[str]:
        layers = [*self.layers, *(layer for layer, _ in self.qualities)]
        return set(map(os.path.realpath, {layer.raster.path for layer in layers}))


def find_captures(inputs: Sequence[str]) -> list[Capture]:
    """Each once, in the order in which the inputs first mention them. A glob may bring notes and sidecars along."""
    inputs = [
        p for p in inputs if METADATA_NAME.match(file_name(p)) or not p.lower().endswith(SIDECARS + _NOTES)
    ] or inputs
    named: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path in dict.fromkeys(inputs):
        product, layer, _ = split_name(stem(path))
        folder = shown(path).rpartition("/")[0] if is_remote(path) else str(product_root(Path(path)))
        is_band_file = layer and not Package.holds_files(path)
        named[(folder, product) if is_band_file else (path, "")].append(path)
    captures: list[Capture] = []
    for (place, product), paths in named.items():
        metadata = METADATA_NAME.match(file_name(place)) if os.path.isfile(place) else None
        if place != paths[0]:
            package = Package(Path(place)) if os.path.isdir(place) else None
            captures += _band_files(paths, product, package, whole=False)
        elif metadata:
            captures += _in_package(Package(Path(place).parent), metadata[1])
        elif file_name(place) == "manifest.safe":
            captures += _in_package(Package(Path(place).parent))
        elif Package.holds_files(place) and not place.endswith(".zarr"):
            captures += _in_package(Package(Path(place)))
        else:
            captures.append(one_file(describe(place)))
    return _distinct(captures)


def _distinct(captures: list[Capture]) -> list[Capture]:
    """Of two names for the same rasters, as a product's metadata and its files are, the one that says more."""
    kept: dict[int, set[str]] = {}
    ranks = [(-len(c.rasters), not any(layer.number for layer in c.layers)) for c in captures]
    for index in sorted(range(len(captures)), key=ranks.__getitem__):
        rasters = captures[index].rasters
        if not any(rasters <= others for others in kept.values()):
            kept[index] = rasters
    return [captures[index] for index in sorted(kept)]


def _in_package(package: Package, only: str | None = None) -> list[Capture]:
    paths = [package.path(name) for name in package.members if name.lower().endswith(RASTER_SUFFIXES)]
    products: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        product, _, is_band = split_name(stem(path))
        if is_band and only in (None, product):
            products[product].append(path)
    if len(products) > 1:
        raise InputError(
            f"{package.root} holds {len(products)} scenes: {listing(products)}. "
            "Name the files of one, or map them all with `rsclassify batch`."
        )
    if products:
        product, files = products.popitem()
        others = [path for path in paths if not split_name(stem(path))[1] and stem(path).startswith(product or "/")]
        if passed := [file_name(path) for path in others if not describe(path)[0].raster.ours]:
            warn(f"In {package.root}, {listing(passed)} is no band that is known by name. Name the files to use it.")
        # A folder within a Sentinel-2 product has its metadata and mask further up.
        root = product_root(package.root / "file") if package.root.is_dir() else package.root
        return _band_files(files, product, package if root == package.root else Package(root), whole=True)
    return [one_file(layers) for layers in _loose_files(package, [] if only else paths)]


def _loose_files(package: Package, paths: list[str]) -> list[list[Layer]]:
    """The one multiband image in a folder, or files numbered like bands. Never labels or an earlier map beside them."""
    files = list(
        {layers[0].raster.path: layers for layers in map(describe, paths) if not layers[0].raster.ours}.values()
    )
    images = [layers for layers in files if len(layers) > 1] or files
    patterns = {re.sub(r"\d+$", "#", stem(layers[0].raster.path)) for layers in images}
    if len(images) == 1 or (len(patterns) == 1 and len(images[0]) == 1):
        return sorted(images, key=lambda layers: (len(layers[0].raster.path), layers[0].raster.path))
    if images:
        names = listing(file_name(layers[0].raster.path) for layers in images)
        raise InputError(f"{package.root} holds several images: {names}. Name those to use.")
    folders = [path.name for path in sorted(package.root.iterdir()) if path.is_dir()] if package.root.is_dir() else []
    if any(METADATA_NAME.match(file_name(name)) for name in package.members):
        raise InputError(f"{package.root} has a product's metadata but none of its band files. Download it whole.")
    cure = f"Name one of its folders: {listing(folders, 4)}" if folders else "Give a raster, band files or a product"
    raise InputError(f"{package.root} holds no imagery. {cure}.")


def one_file(layers: list[Layer]) -> Capture:
    """A stack may hold a quality layer or an alpha band, which are masks and never features."""
    layers = without_alpha(layers)
    names = [layer.band.name for layer in layers]
    sensor = sensor_named(layers[0].band.origin) or sensor_of_bands(names)
    masks = tuple((layer, quality) for layer in layers if (quality := quality_named(layer.band.name)))
    if len(layers) == 1 and not masks:
        return Capture((_identified(layers[0], None, whole=False),))
    helpers = set(filter(is_auxiliary, names))
    marked = [replace(x, unused=QUALITY_LAYER) if x.band.name in helpers else x for x in layers]
    return Capture(tuple(_identified(x, sensor, whole=False) for x in marked), sensor if helpers else None, masks)


def _band_files(paths: list[str], product: str, package: Package | None, whole: bool) -> list[Capture]:
    """`whole` says that the user named the product, not its files, so that its defaults apply."""
    beside = (
        [package.path(name) for name in package.members if name.lower().endswith(RASTER_SUFFIXES)] if package else []
    )
    parts = {path: split_name(stem(path)) for path in [*paths, *beside]}
    names = {path: name for path, (owner, name, _) in parts.items() if name and owner == product}
    described = {path: describe(path) for path in paths if parts[path][2]}
    if not described or any(len(layers) > 1 for layers in described.values()):
        return [one_file(describe(path)) for path in paths]
    folder = package.root.absolute().name if package else ""
    declared = sensor_named(product, folder)
    sensor = declared or sensor_of_bands(names.values())
    source, conversions = find_conversions(package, product) if package else (None, {})

    finest: dict[str, Layer] = {}
    for path, (layer,) in sorted(described.items(), key=lambda item: item[1][0].raster.grid.resolution):
        layer = replace(layer, band=replace(layer.band, name=names[path], origin=product or folder))
        fixed = Conversion(sensor.scale, 0.0, SURFACE) if sensor and sensor.scale and "int" in layer.dtype else None
        layer = _identified(layer, sensor, whole)
        if conversion := conversions.get(layer.band.key) or (
            fixed if "thermal" not in (layer.band.role or "") else None
        ):
            layer = _converted(layer, conversion)
        if sensor and (declared or conversions) and "int" in layer.dtype:
            layer = replace(layer, nodata=tuple(dict.fromkeys((*layer.nodata, sensor.fill))))
        kept = finest.setdefault(layer.band.key, layer).raster
        if not whole and kept is not layer.raster and kept.grid.resolution == layer.raster.grid.resolution:
            raise InputError(f"{file_name(kept.path)} and {file_name(path)} are both band {names[path]}. Name one.")
    layers = sorted(
        finest.values(),
        key=_spectral_order if whole else lambda x: paths.index(x.raster.path) if x.raster.path in paths else 0,
    )

    masks = [(describe(path)[0], quality) for path, name in names.items() if (quality := quality_named(name))]
    masks.sort(key=lambda mask: mask[0].raster.grid.resolution)
    files = (package.file(source or ""),) if package and (source or not package.root.is_dir()) else ()
    return [Capture(tuple(layers), sensor if declared or whole else None, tuple(masks[:1]), files)]


def _converted(layer: Layer, conversion: Conversion) -> Layer:
    """Products store integers, so a float file under a product's name has been converted already."""
    if "int" not in layer.dtype:
        return layer
    return replace(
        layer, band=replace(layer.band, units=conversion.units), scale=conversion.scale, offset=conversion.offset
    )


def _identified(layer: Layer, sensor: Sensor | None, whole: bool) -> Layer:
    band = layer.band
    channel = sensor.channel(re.sub("(?i)_vcid_.", "", band.name)) if sensor else None
    if whole and (number := re.fullmatch(r"b(\d+)", band.key)):
        layer = replace(layer, number=int(number[1]))
    if not channel:
        ancillary = ancillary_role(band.name) and not band.wavelength
        return replace(layer, band=replace(band, role=COMMON_ROLES.get(band.key)), spectral=not ancillary)
    band = replace(
        band, role=channel.role, wavelength=band.wavelength or channel.wavelength, width=band.width or channel.width
    )
    return replace(
        layer, band=band, unused=layer.unused or (None if channel.land or not whole else f"{channel.role} band")
    )


def _spectral_order(layer: Layer) -> tuple[int, str]:
    number = re.match(r"b(\d+)", layer.band.key)
    return int(number[1]) if number else 0, layer.band.key
