"""The one vector loader: files of any format, CSV points and GeoDataFrames, repaired and laid on a grid."""

import os
import re
import warnings
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import shapely
from rasterio.crs import CRS

from rsclassify.addresses import is_remote
from rsclassify.errors import InputError, listing, plural, shown, warn
from rsclassify.geo.datasets import file_name
from rsclassify.geo.grid import Grid, crs_name
from rsclassify.geo.layers import ENVI_SUFFIXES
from rsclassify.geo.outlines import Outlines
from rsclassify.options import InMemory, Labelling
from rsclassify.spreadsheets import read_sheet

LAYER_FIELD = "layer name"
_TABLES = (".csv", ".tsv", ".txt")
_RASTERS = (
    *(".tif", ".tiff", ".vrt", ".jp2", ".hdr", ".png", ".nc", ".asc", ".rst", ".sdat", ".grd", ".kea"),
    *ENVI_SUFFIXES,
)
_LAYER_MARK = "|layername="  # as QGIS writes a layer's source
_DEGREES = CRS.from_epsg(4326)
_COORDINATES = [
    (("x", "easting", "east", "xcoord", "pointx"), ("y", "northing", "north", "ycoord", "pointy"), None),
    (("lon", "longitude", "long", "lng"), ("lat", "latitude"), _DEGREES),
]


@dataclass(frozen=True, eq=False)
class Shapes:
    name: str
    geometries: np.ndarray  # of shapely geometries; None where a feature has none
    ids: np.ndarray  # as QGIS shows them; of a CSV file, line numbers
    fields: dict[str, list[Any]]  # None where a value is null
    crs: CRS | None
    layer: str | None = None  # in its file

    def take(self, chosen: np.ndarray) -> Shapes:
        fields = {name: [values[i] for i in chosen.tolist()] for name, values in self.fields.items()}
        return replace(self, geometries=self.geometries[chosen], ids=self.ids[chosen], fields=fields)


def is_vector(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return not isinstance(source, InMemory)
    return os.path.isdir(source) or Path(shown(os.fspath(source))).suffix.lower() not in _RASTERS


def read_shapes(source: Any, labelling: Labelling | None = None) -> Shapes:
    labelling = labelling or Labelling()
    if not isinstance(source, str | os.PathLike):
        return _from_frame(source)
    path, _, layer = os.fspath(source).partition(_LAYER_MARK)
    labelling = replace(labelling, layer=layer or labelling.layer)
    if not (is_remote(path) or path.startswith("/vsi") or os.path.exists(path)):
        raise InputError(f"{path} does not exist. Check the path.")
    return _from_table(path, labelling.encoding) if path.lower().endswith(_TABLES) else _from_file(path, labelling)


def lay_on(shapes: Shapes, grid: Grid, must_overlap: bool = True) -> Outlines:
    """The geometries, made valid, in the grid's pixel coordinates. One that its CRS cannot hold becomes empty."""
    geometries = _repaired(shapes)
    x, y = shapely.get_coordinates(geometries).T
    if not len(x):
        raise InputError(f"{shapes.name} holds no geometry. Draw polygons or points, and save the layer's edits.")
    crs = shapes.crs
    # GeoJSON is in degrees by definition, whatever numbers were written into it.
    if crs and crs.is_geographic and (np.median(abs(x)) > 360 or np.median(abs(y)) > 90):
        crs = None
    columns, rows = grid.to_pixels(x, y, crs)
    laid = shapely.set_coordinates(geometries.copy(), np.column_stack([columns, rows]))
    owners = np.repeat(np.arange(len(laid)), shapely.get_num_coordinates(geometries))
    laid[owners[~np.isfinite(columns + rows)]] = shapely.Polygon()
    outlines = Outlines(laid)
    if len(outlines.touching(grid.window)):
        if crs is None and grid.crs:
            found = "has coordinates that are not the degrees it declares" if shapes.crs else "has no CRS"
            warn(f"{shapes.name} {found}. It was taken to be in the image's, {crs_name(grid.crs)}.")
    elif must_overlap:
        raise InputError(
            f"{shapes.name} does not overlap the image. It spans {_extent(x.min(), y.min(), x.max(), y.max())} "
            f"({crs_name(crs)}), and the image {_extent(*grid.bounds)} ({crs_name(grid.crs)}). "
            "Check that it is the right file, and that each has its true CRS. In a table, head degrees lon and lat."
        )
    return outlines


def _extent(west: float, south: float, east: float, north: float) -> str:
    return f"x {west:.9g} to {east:.9g}, y {south:.9g} to {north:.9g}"


def _repaired(shapes: Shapes) -> np.ndarray:
    geometries = shapely.force_2d(shapes.geometries)
    geometries[shapely.is_missing(geometries)] = shapely.Polygon()
    if len(broken := np.flatnonzero(~shapely.is_valid(geometries))):
        # By structure, both halves of a bow-tie stay, and so does the ground that two parts share.
        geometries[broken] = shapely.make_valid(geometries[broken], method="structure", keep_collapsed=False)
        warn(f"{shapes.name}: repaired {plural(len(broken), 'invalid feature')}: id {listing(shapes.ids[broken])}.")
    return geometries


def _from_frame(frame: Any) -> Shapes:
    if not hasattr(frame, "geometry"):
        raise InputError(f"Give a path or a GeoDataFrame, not a {type(frame).__name__}.")
    table = frame.drop(columns=frame.geometry.name) if hasattr(frame, "columns") else {}
    fields = {
        str(name): list(map(_plain, column.astype(object).where(column.notna(), None)))
        for name, column in table.items()
    }
    ids = np.asarray(frame.index) if frame.index.dtype.kind in "iu" else np.arange(len(frame))
    crs = CRS.from_wkt(frame.crs.to_wkt()) if frame.crs else None
    return Shapes("The GeoDataFrame", np.array(frame.geometry.values, object), ids, fields, crs)


def _plain(value: Any) -> Any:
    """A date or a list can only be a class as text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else str(value)


def _from_table(path: str, encoding: str | None) -> Shapes:
    sheet = read_sheet(path, encoding, "or give --encoding")
    header, *rows = sheet.rows
    pairs = [(sheet.column(*east), sheet.column(*north), crs) for east, north, crs in _COORDINATES]
    x, y, crs = next((pair for pair in reversed(pairs) if None not in pair[:2]), (None, None, None))
    text = sheet.column("wkt", "geometry", "geom")
    if x is not None and y is not None:
        places = [
            (sheet.number(row, x), sheet.number(row, y)) if row.cells[x] or row.cells[y] else None for row in rows
        ]
        geometries = np.array([place and shapely.Point(place) for place in places], object)
    elif text is not None:
        geometries = shapely.from_wkt([row.cells[text] for row in rows], on_invalid="ignore")
    else:
        raise InputError(
            f"{path} has the columns {listing(header.cells)}. Head the coordinates 'x' and 'y', or 'lon' and 'lat'."
        )
    used = {text, *(column for pair in pairs for column in pair[:2])}
    fields = {
        name: [_cell(row.cells[i]) for row in rows] for i, name in enumerate(header.cells) if name and i not in used
    }
    return Shapes(path, geometries, np.array([row.line for row in rows]), fields, crs)


def _cell(text: str) -> str | None:
    return None if text in ("", "NA", "N/A", "#N/A", "NULL", "null", "NaN", "nan") else text


def _from_file(path: str, labelling: Labelling) -> Shapes:
    import pyogrio.errors

    name = shown(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sources = _layers(path)
            chosen = _chosen_layers(list(sources), name, labelling)
            parts = [_read_layer(sources[layer], layer, name, labelling.encoding) for layer in chosen]
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The text in {name} is not {labelling.encoding or 'UTF-8'}. Name its encoding with --encoding."
        ) from error
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, zipfile.BadZipFile) as error:
        cause = shown(str(error)).partition(";")[0].rstrip(".")
        raise InputError(
            f"Cannot read {name} as polygons or points: {cause}. Check that it is whole, with all its files."
        ) from None
    if path.lower().endswith("json") and os.path.isfile(path):
        _check_feature_types(path)
    if not labelling.layers_as_classes:
        return parts[0]
    if any(part.crs != parts[0].crs for part in parts):
        raise InputError(f"The layers of {name} differ in CRS. Save them in one.")
    labels = [layer for layer, part in zip(chosen, parts, strict=True) for _ in part.ids]
    geometries, ids = (np.concatenate([getattr(part, key) for part in parts]) for key in ("geometries", "ids"))
    return Shapes(name, geometries, ids, {LAYER_FIELD: labels}, parts[0].crs)


def _check_feature_types(path: str) -> None:
    """GDAL passes over a GeoJSON feature whose type is mistyped, without a word."""
    try:
        features = orjson.loads(Path(path).read_text("utf-8-sig"))["features"]
    except ValueError, KeyError, TypeError:
        return
    for number, feature in enumerate(features, 1):
        if isinstance(feature, dict) and feature.get("type", "Feature") != "Feature":
            raise InputError(f"{path}: feature {number} has the type '{feature['type']}'. Spell it 'Feature'.")


def _layers(path: str) -> dict[str, str]:
    """Each layer that has geometry, which QGIS's `layer_styles` has not, with the path that opens it."""
    import pyogrio

    sources = [path]
    if path.lower().endswith(".zip") and os.path.isfile(path):
        # GDAL does not look into the folders of a zip file.
        with zipfile.ZipFile(path) as archive:
            members = [
                m for m in archive.namelist() if re.search(r"(^|/)[^./][^/]*\.(shp|gpkg|geojson|kml|fgb)$", m, re.I)
            ]
        sources = [f"/vsizip/{{{os.path.abspath(path)}}}/{member}" for member in members] or sources
    found = [(layer, source) for source in sources for layer, geometry in pyogrio.list_layers(source) if geometry]
    if len(layers := dict(found)) < len(found):
        raise InputError(f"{path} holds layers of the same name: {listing(members)}. Unzip the one to use.")
    filled = {
        layer: source
        for layer, source in layers.items()
        if len(layers) == 1 or pyogrio.read_info(source, layer)["features"]
    }
    return filled or layers


def _chosen_layers(layers: list[str], name: str, labelling: Labelling) -> list[str]:
    if not layers:
        raise InputError(f"{name} has no layer of polygons or points. Check that it is the right file.")
    if labelling.layer is not None:
        found = [layer for layer in layers if layer.casefold() == labelling.layer.casefold()]
        if not found:
            raise InputError(f"{name} has no layer '{labelling.layer}'. Give --layer one of: {listing(layers, 20)}.")
        return found[:1]
    if len(layers) > 1 and not labelling.layers_as_classes:
        raise InputError(
            f"{name} has {len(layers)} layers: {listing(layers, 20)}. "
            f"Choose one with --layer or as '{file_name(name)}{_LAYER_MARK}{layers[0]}', or take their names as the "
            "classes with --layers-as-classes."
        )
    return layers


def _read_layer(source: str, layer: str, name: str, encoding: str | None) -> Shapes:
    from pyogrio.raw import read

    about, ids, geometries, columns = read(source, layer, encoding=encoding, return_fids=True, datetime_as_string=True)
    fields = {
        field: [None if value != value else value for value in column.tolist()]
        for field, column in zip(about["fields"], columns, strict=True)
        if not str(about["dtypes"][list(about["fields"]).index(field)]).startswith("list")
    }
    crs = CRS.from_user_input(about["crs"]) if about["crs"] else None
    # GeoPackage spells a missing CRS as an undefined one.
    known = crs and (crs.is_geographic or crs.is_projected) and "Undefined" not in crs.to_wkt()[:40]
    return Shapes(name, shapely.from_wkb(geometries, on_invalid="fix"), ids, fields, crs if known else None, layer)
