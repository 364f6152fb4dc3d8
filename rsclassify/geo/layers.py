"""One raster file and its bands, as GDAL describes them."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from rsclassify.addresses import is_remote
from rsclassify.bands import MOST_BANDS, Band
from rsclassify.errors import InputError, listing, shown
from rsclassify.geo.datasets import VERSION_TAG, files_of, open_dataset, reading, stem
from rsclassify.geo.grid import Grid
from rsclassify.options import InMemory
from rsclassify.spreadsheets import as_number

BAD = "flagged bad"
ENVI_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin")


@dataclass(frozen=True)
class Raster:
    path: str
    grid: Grid
    block: tuple[int, int]  # the rows and columns that must be decoded together
    files: tuple[str, ...]  # all that GDAL reads for it
    masked: bool = False  # it has a mask of its own, inside or beside it
    alpha: int | None = None  # the number of its alpha band
    ours: bool = False  # rsclassify wrote it
    costly: bool = False  # to read twice, being compressed or remote
    by_pixel: bool = False  # a pixel's bands are stored together
    held: Callable[[list[int], Window], np.ndarray] | None = None  # of an array in memory: reads bands by number

    def __hash__(self) -> int:
        return hash(self.path)


@dataclass(frozen=True)
class Layer:
    """A band where it is stored. Its values mean `stored * scale + offset`."""

    band: Band
    raster: Raster
    dtype: str
    scale: float = 1.0
    offset: float = 0.0
    nodata: tuple[float, ...] = ()
    spectral: bool = True  # not terrain or another ancillary layer
    unused: str | None = None  # why it is no feature unless asked for
    number: int | None = None  # what `--bands` calls it
    zero_is_fill: bool = False  # where the other bands of its `fill_group` that say so are zero too

    @property
    def fill_group(self) -> str:
        """The bands of one product or file lack data together, and so do loose files that are one band each."""
        return "" if self.band.origin == stem(self.raster.path) and self.band.of == 1 else self.band.origin


def describe(path: str) -> list[Layer]:
    """Every band of a raster, its alpha band included."""
    path = _envi_data(path) if path.lower().endswith(".hdr") and os.path.exists(path) else path
    with open_dataset(path) as dataset, reading(path):
        if not dataset.count:
            if len(dataset.subdatasets) == 1:
                return describe(dataset.subdatasets[0])
            raise InputError(
                f"{shown(path)} holds several rasters. Name those to use: {listing(dataset.subdatasets, 12)}."
            )
        if dataset.count > MOST_BANDS:
            raise InputError(
                f"{shown(path)} has {dataset.count:,} bands, and the limit is {MOST_BANDS:,}. Extract those you need."
            )
        if dataset.dtypes[0].startswith("complex"):
            raise InputError(f"{shown(path)} holds complex numbers. Convert them to amplitude or intensity first.")
        header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
        _check_length(dataset, header)
        return _layers(dataset, _raster(path, dataset), header)


def named_layers(source: Any) -> tuple[str, Sequence[Layer]]:
    """The raster that an option gives: what messages call it, and its bands."""
    if isinstance(source, InMemory):
        return source.name, source.layers
    return shown(os.fspath(source)), describe(os.fspath(source))


def _raster(path: str, dataset: Any) -> Raster:
    flags, colours = dataset.mask_flag_enums[0], dataset.colorinterp
    masked = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
    alpha = colours.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in colours[1:] else None
    ours = VERSION_TAG in dataset.tags()
    costly = bool(dataset.compression) or dataset.driver not in ("GTiff", "ENVI", "EHdr") or is_remote(path)
    by_pixel = dataset.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "PIXEL"
    return Raster(path, Grid.of(dataset), _block(dataset), files_of(dataset), masked, alpha, ours, costly, by_pixel)


def _block(dataset: Any) -> tuple[int, int]:
    """A VRT's own blocks say nothing of the files that are decoded for it."""
    if dataset.driver == "VRT" and len(dataset.files) > 1:
        try:
            with open_dataset(dataset.files[1]) as source:
                rows, columns = source.block_shapes[0]
                return rows, dataset.width if columns == source.width == dataset.width else columns
        except InputError, IndexError:
            pass
    return dataset.block_shapes[0]


def _layers(dataset: Any, raster: Raster, header: dict[str, str]) -> list[Layer]:
    divisor = as_number(header.get("reflectance_scale_factor", "")) or 1.0
    listed = {key: re.findall(r"[^{},]+", header.get(key, "")) for key in ("bbl", "fwhm", "band_names")}
    columns = (dataset.descriptions, dataset.dtypes, dataset.scales, dataset.offsets, dataset.nodatavals, dataset.units)
    origin, layers = stem(raster.path), []
    for number, (name, dtype, scale, offset, nodata, units) in enumerate(zip(*columns, strict=True), 1):
        tags = {key: values[number - 1].strip() for key, values in listed.items() if len(values) == dataset.count}
        tags |= {
            key.lower(): value for key, value in (dataset.tags(number, ns="IMAGERY") | dataset.tags(number)).items()
        }
        # GDAL adds the wavelength to an ENVI band's name.
        name = tags.get("band_names") if header else name or (tags.get("netcdf_varname") if dataset.count == 1 else "")
        band = Band(
            name=_name(name, number, dataset.count, raster.path),
            wavelength=nanometres(tags, "wavelength", "central_wavelength_um"),
            width=nanometres(tags, "fwhm", "fwhm_um"),
            units="reflectance" if "reflectance_scale_factor" in header else units or None,
            origin=origin,
            number=number,
            of=dataset.count,
        )
        unused = BAD if as_number(tags.get("bbl", "")) == 0 else None
        tagged = () if nodata is None else (nodata,)
        layers.append(Layer(band, raster, dtype, scale / divisor, offset / divisor, tagged, unused=unused))
    return layers


def _name(description: str | None, number: int, count: int, path: str) -> str:
    name = re.sub(r"(?i)\s*\([\d.]+ (nano|micro)meters\)$", "", (description or "").strip())
    if count == 1 and (not name or Band(name).unnamed):
        return stem(path)
    return name or f"band {number}"


def nanometres(tags: dict[str, str], key: str, micrometre_key: str) -> float | None:
    value = as_number(tags.get(key, ""))
    if not value:
        value = as_number(tags.get(micrometre_key, ""))
        return value * 1000 if value else None
    # Headers often leave the unit out, and no sensor sees light under 100 nm or over 100 µm.
    micrometres = (as_number(tags.get("wavelength", "")) or math.inf) < 100
    return round(value * 1000, 6) if micrometres else value


def _envi_data(header: str) -> str:
    base = header[:-4]
    candidates = [base + form for suffix in ENVI_SUFFIXES for form in (suffix, suffix.upper())]
    data = next((path for path in candidates if Path(path).is_file()), None)
    if data is None:
        raise InputError(f"{header} has no data file beside it. Give the data file itself.")
    return data


def _check_length(dataset: Any, header: dict[str, str]) -> None:
    """GDAL reads the missing end of a raw file as zeros."""
    if (
        dataset.driver not in ("ENVI", "EHdr")
        or not os.path.isfile(dataset.name)
        or header.get("file_compression") == "1"
    ):
        return
    pixels = dataset.width * dataset.height * dataset.count
    needed = int(header.get("header_offset", 0)) + pixels * np.dtype(dataset.dtypes[0]).itemsize
    if (size := os.path.getsize(dataset.name)) < needed:
        raise InputError(
            f"{dataset.name} is cut short: it has {size:,} of {needed:,} bytes. Copy or download it again."
        )
