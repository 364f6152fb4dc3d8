"""Opening rasters with GDAL: its errors in the user's terms, and its settings put back afterwards."""

import os
import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from rsclassify.addresses import is_address, is_remote
from rsclassify.errors import InputError, shown
from rsclassify.pool import SharedSetting, usable_cores

GDAL_ERRORS = (RasterioError, CPLE_BaseError)
VERSION_TAG = "RSCLASSIFY_VERSION"
_BASE_CACHE = 8 << 20
_warning_filters = threading.RLock()  # Python's are shared by all threads


@contextmanager
def _small_cache(block_bytes: int = 0) -> Iterator[None]:
    """Each block is read once, so a large cache only costs memory and page faults.

    GDAL spreads a block over the cache band by band, and starts again if another thread evicts part of it. So the cache
    must hold every thread's block, or else not even one, in which case GDAL does without.
    """
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", _BASE_CACHE + (block_bytes <= _BASE_CACHE) * 2 * usable_cores() * block_bytes)
    try:
        yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)


small_block_cache = SharedSetting(_small_cache)


@contextmanager
def pixel_space_allowed() -> Iterator[None]:
    with _warning_filters, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report GDAL's failures as faults of this file."""
    try:
        # Without the option, GDAL leaves an index file beside each .tar.gz that it reads.
        with rasterio.Env(CPL_VSIL_GZIP_WRITE_PROPERTIES="NO"):
            yield
    except GDAL_ERRORS as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        cure = (
            "Check the address and the connection" if is_remote(path) else "It may be cut short, damaged or no raster"
        )
        raise InputError(f"Cannot read {shown(path)}: {shown(str(cause)).strip().rstrip('.')}. {cure}.") from None


def open_dataset(path: str) -> Any:
    if not (is_address(path) or os.path.exists(path)):
        raise InputError(f"{path} does not exist. Check the path.")
    if path.lower().endswith((".shp", ".geojson", ".kml", ".kmz", ".fgb")):
        raise InputError(f"{path} holds shapes, and a raster is needed here. Were the image and the polygons swapped?")
    with reading(path), pixel_space_allowed():
        return rasterio.open(path)


def files_of(dataset: Any, depth: int = 8) -> tuple[str, ...]:
    """GDAL lists a VRT's sources, but not the sources of those."""
    return tuple(dict.fromkeys([*dataset.files, *behind_vrts(dataset.files[1:], depth)]))


def behind_vrts(paths: Iterable[object], depth: int = 8) -> list[str]:
    """The files that are read for those of the paths that are VRTs of rasters."""
    files: list[str] = []
    for path in paths if depth else ():
        if isinstance(path, str | os.PathLike) and str(path).lower().endswith(".vrt"):
            with suppress(InputError), open_dataset(str(path)) as dataset:
                files += files_of(dataset, depth - 1)
    return files


def read_tags(path: str | os.PathLike[str]) -> dict[str, str]:
    """Nothing for what is no raster."""
    try:
        with open_dataset(os.fspath(path)) as dataset:
            return dataset.tags()
    except InputError, UnicodeError:
        return {}


def is_output(path: str | os.PathLike[str]) -> bool:
    """Whether rsclassify wrote this raster."""
    return os.fspath(path).lower().endswith((".tif", ".tiff")) and VERSION_TAG in read_tags(path)


def file_name(path: str) -> str:
    return re.split(r"[/\\]", shown(path).rstrip("/\\"))[-1]


def stem(path: str) -> str:
    return re.sub(r"(\.tar)?\.[A-Za-z]\w{0,3}$", "", file_name(path))
