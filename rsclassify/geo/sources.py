"""Telling apart the scenes among files, folders, globs and list files."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from rsclassify.addresses import is_address
from rsclassify.errors import InputError, listing, warn
from rsclassify.geo.datasets import file_name, is_output, stem
from rsclassify.geo.grid import overlap, share_little
from rsclassify.geo.layers import ENVI_SUFFIXES, Layer, describe
from rsclassify.geo.metadata import METADATA_NAME
from rsclassify.geo.packages import Package, product_root
from rsclassify.geo.products import RASTER_SUFFIXES, SIDECARS, find_captures
from rsclassify.geo.scene import Scene
from rsclassify.geo.sensors import is_auxiliary, split_name

_LISTS = (".txt", ".lst", ".list")
_NO_IMAGERY = (
    *(".txt", ".lst", ".list", ".md", ".log", ".csv", ".json", ".xml", ".html", ".pdf"),
    *(".gpkg", ".geojson", ".shp", ".shx", ".dbf", ".cpg", ".kml", ".kmz", ".qgz"),
)
_PREVIEWS = (".jpg", ".jpeg", ".png")
Ignore = Callable[[str], bool]


@dataclass(frozen=True)
class Source:
    """One scene, not yet opened unless it came so."""

    name: str
    paths: tuple[str, ...]  # absolute, so that they mean the same in another process
    place: str  # what stays the same when a product is named another way, or gains a file
    scene: Scene | None = None

    @property
    def image(self) -> Any:
        return self.scene or self.paths


def find_sources(inputs: Any, ignore: Ignore = lambda path: False) -> list[Source]:
    """Each scene once, in the order of mention. A nested list, or a list file's line with tabs, is one stack."""
    entries = [entry for item in as_list(inputs) for entry in _entries(item)]
    found = _sources([entry for entry in entries if isinstance(entry, str)], ignore)
    found += [entry for entry in entries if isinstance(entry, Source)]
    # Of two names for one file, the same one is kept whatever their order.
    kept = {source.place: source for source in sorted(found, key=lambda source: source.paths, reverse=True)}
    return [kept[place] for place in dict.fromkeys(source.place for source in found)]


def lie_apart(sources: Sequence[Source]) -> bool:
    """Whether these are like scenes of different places, which at most overlap at their edges, and not a stack."""
    if len(sources) < 2:
        return False
    images = [[layer for capture in find_captures(s.paths) for layer in capture.layers] for s in sources]
    grids = [layers[0].raster.grid for layers in images]
    if len({len(layers) > 1 for layers in images}) > 1 or not all(grid.georeferenced for grid in grids):
        return False
    windows = [grids[0].window_around(grid) for grid in grids]
    shared = reduce(lambda a, b: a and b and overlap(a, b), windows)
    if not shared:
        return True
    return len(images[0]) > 1 and share_little(grids, grids[0].crop(shared))


def as_list(inputs: Any) -> list[Any]:
    return [inputs] if isinstance(inputs, str | os.PathLike) or not isinstance(inputs, Iterable) else list(inputs)


def matches(pattern: str) -> list[str] | None:
    """What a glob matches, with ** for any depth. None if it is no glob."""
    if os.path.exists(pattern) or is_address(pattern) or not re.search(r"[*?[]", pattern):
        return None
    return sorted(glob.glob(pattern, recursive=True))


def _absolute(path: Any) -> str:
    return os.fspath(path) if is_address(os.fspath(path)) else os.path.abspath(path)


def _real(path: str) -> str:
    """A link is a scene under its own name, whatever it points to today."""
    folder, name = os.path.split(path)
    return path.partition("?")[0] if is_address(path) else os.path.join(os.path.realpath(folder), name)


def _entries(item: Any) -> Iterator[str | Source]:
    if isinstance(item, Scene):
        paths = tuple(sorted({_absolute(layer.raster.path) for layer in item.layers}))
        yield Source(item.name, paths, "\t".join([*map(_real, paths), str(item.window)]), item)
    elif isinstance(item, list | tuple):
        paths = tuple(_absolute(path) for part in item for path in matches(os.fspath(part)) or [part])
        yield Source(_name(paths[0], split_name(stem(paths[0]))[0]), paths, "\t".join(map(_real, paths)))
    elif found := matches(os.fspath(item)):
        found = [path for path in found if _is_metadata(path) or not path.lower().endswith(_NO_IMAGERY)]
        yield from (_absolute(path) for path in found if not is_output(path))
    elif found is not None:  # it fails when it is opened, as a missing file does
        yield Source(stem(os.fspath(item)), (_absolute(item),), _absolute(item))
    elif _is_list(os.fspath(item)):
        for parts in _lines(Path(item)):
            if len(parts) > 1 or not _is_list(parts[0]):
                yield from _entries(parts if len(parts) > 1 else parts[0])
    else:
        yield _absolute(item)


def _is_metadata(path: str) -> bool:
    return bool(METADATA_NAME.match(file_name(path))) or file_name(path) == "manifest.safe"


def _is_list(path: str) -> bool:
    return path.lower().endswith(_LISTS) and not re.search(r"_(MTL|ANG|MD5|GCP|VER)\.txt$", path)


def _lines(listed: Path) -> list[list[str]]:
    """A relative path starts at the list's own folder if it is found there, and otherwise at the current one."""

    def located(path: str) -> str:
        beside = os.path.join(glob.escape(str(listed.parent)), path)
        return str(listed.parent / path) if (listed.parent / path).exists() else beside if glob.glob(beside) else path

    try:
        lines = [line.strip() for line in listed.read_text("utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the list {listed}: {error}. Give UTF-8 text with one scene a line.") from error
    return [[located(part) for part in re.split(r"\s*\t\s*", line)] for line in lines if line and line[0] != "#"]


def _name(path: str, product: str = "") -> str:
    """Files such as B04.tif and MTD_MSIL2A.xml go by their folder."""
    return product or stem(str(product_root(Path(path)).absolute()))


def _sources(paths: Sequence[str], ignore: Ignore) -> list[Source]:
    listed = set(paths)
    paths = [path for path in dict.fromkeys(paths) if not _is_sidecar(path, listed) and not ignore(path)]
    owners = {path: _product_of(path) for path in paths}
    products: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, owner in owners.items():
        if owner:
            products[owner].append(path)
    folders = {folder for folder, _ in products}
    sources = []
    for path, owner in owners.items():
        if owner:
            sources += [_product(*owner, products.pop(owner))] if owner in products else []
        elif os.path.isdir(path) and not path.endswith(".zarr"):
            sources += _in_folder(path, ignore) or _without_scenes(path)
        elif os.path.dirname(path) not in folders or not _is_extra(path):
            sources.append(Source(stem(path), (path,), _real(path)))
    return sources


def _is_sidecar(path: str, listed: set[str]) -> bool:
    header = path.lower().endswith(".hdr") and any(path[:-4] + suffix in listed for suffix in ENVI_SUFFIXES)
    return header or path.lower().endswith(SIDECARS)


def _is_extra(path: str) -> bool:
    """Whether a file beside band files is a quality layer or a note, which the reader finds itself if it needs it."""
    return is_auxiliary(stem(path)) or path.lower().endswith(_NO_IMAGERY)


def _product_of(path: str) -> tuple[str, str] | None:
    """The folder and product of a band file or a metadata file. A plot that is called B1 has several bands."""
    product, _, is_band = split_name(stem(path))
    if _is_metadata(path):
        named = METADATA_NAME.match(file_name(path))
        product = (named and named[1]) or ""
    elif not is_band or Package.holds_files(path) or len(_layers(path)) > 1:
        return None
    return path.partition("?")[0].rpartition("/")[0] if is_address(path) else str(product_root(Path(path))), product


def _layers(path: str) -> list[Layer]:
    try:
        return describe(path)
    except InputError, UnicodeError:
        return []  # its scene will report it


def _product(folder: str, product: str, paths: list[str]) -> Source:
    metadata = [path for path in paths if _is_metadata(path)]
    name = product or stem(folder)
    return Source(name, tuple(sorted(metadata)[:1] or sorted(paths)), os.path.join(_real(folder), product))


def _in_folder(folder: str, ignore: Ignore) -> list[Source]:
    """A product or a folder of band files is one scene. Any other folder holds scenes, or is none."""
    try:
        members = [os.path.join(folder, member) for member in Package(Path(folder)).members]
    except InputError:
        return [Source(stem(folder), (folder,), _real(folder))]
    members = [path for path in members if not ignore(path) and not is_output(path)]
    rasters = [path for path in members if path.lower().endswith(RASTER_SUFFIXES)]
    owners = {path: _product_of(path) for path in rasters}
    products = {owner[1] for owner in owners.values() if owner}
    # Single bands beside images are labels, masks and the like.
    images = {path for path in rasters if not owners[path] and len(_layers(path)) != 1}
    if len(products) == 1 or (not products and not images and len(rasters) > 1):
        taken = [path for path in rasters if owners[path]] or rasters
        found = [Source(stem(folder), (folder,), os.path.join(_real(folder), *products or [""]))]
    else:
        taken = [path for path in rasters if owners[path] or path in images] or rasters
        found = _sources([*filter(_is_metadata, members), *taken], ignore)
    _tell_passed_over(folder, members, taken)
    entered = {Path(path).relative_to(folder).parts[0] for path in members if os.path.dirname(path) != folder}
    packages = [
        str(path) for path in sorted(Path(folder).iterdir()) if path.name[0] != "." and path.name not in entered
    ]
    packages = [path for path in packages if Package.holds_files(path) and not ignore(path)]
    found += _sources([path for path in packages if not os.path.isdir(path)], ignore)
    return found + [source for path in packages if os.path.isdir(path) for source in _in_folder(path, ignore)]


def _tell_passed_over(folder: str, members: Sequence[str], taken: Sequence[str]) -> None:
    """Any raster that is in no scene, unless it is a quality layer, a preview or a part of another."""
    headed = {path[:-4] + suffix for path in taken if path.lower().endswith(".hdr") for suffix in ENVI_SUFFIXES}
    rest = sorted(set(members) - set(taken) - headed)
    rest = [path for path in rest if not _is_extra(path) and not path.lower().endswith(SIDECARS + _PREVIEWS)]
    if passed := [file_name(path) for path in rest if _layers(path) or path.lower().endswith(RASTER_SUFFIXES)]:
        warn(f"In {folder}, {listing(passed)} was passed over. Name a file to take it as a scene.")


def _without_scenes(folder: str) -> list[Source]:
    """A folder of earlier outputs is passed over. Any other is left to fail, with the reader's reason."""
    if any(map(is_output, Path(folder).rglob("*.tif"))):
        return []
    return [Source(stem(folder), (folder,), _real(folder))]
