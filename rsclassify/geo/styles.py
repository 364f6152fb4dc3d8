"""The sidecars that make class names, colours and ramps load with a raster."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, fromstring, indent, tostring

from rsclassify.colours import to_rgb
from rsclassify.errors import OutputError
from rsclassify.legend import LandClass

_SIGNATURE = b"<!-- Written by rsclassify -->"
UNCLASSIFIED_COLOUR = "#000000"
_RAMP = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")  # viridis
_MOST_CATEGORIES = 4096  # category names are listed by position, so a high code would need a huge list
# Name, then GDAL's field type (0 integer, 2 text) and usage (5 value, 2 name, 6 to 9 red, green, blue and alpha).
_ATTRIBUTES = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8), ("Alpha", 0, 9))


def is_our_style(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_SIGNATURE)


def check_style(path: Path, inputs: Iterable[object]) -> None:
    """Layers that differ only in suffix share a style file, and leave to replace one is no leave to restyle another."""
    if not path.is_file():
        return
    styles = [os.path.splitext(source)[0] + ".qml" for source in inputs if isinstance(source, str | os.PathLike)]
    if b"<renderer-v2" in path.read_bytes() or any(os.path.isfile(style) and path.samefile(style) for style in styles):
        raise OutputError(
            f"{path} is the QGIS style of another layer, and the output's style would replace it. "
            "Choose another output name."
        )


def write_class_styles(raster: Path, classes: Sequence[LandClass]) -> None:
    """An attribute table for GDAL, ArcGIS and QGIS from 3.30, and a style for any QGIS."""
    sidecar = Path(f"{raster}.aux.xml")  # where GDAL has put any CRS that GeoTIFF cannot hold
    root = fromstring(sidecar.read_bytes()) if sidecar.exists() else Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    names = {entry.code: entry.name for entry in classes}
    if min(names) >= 0 and max(names) < _MOST_CATEGORIES:
        categories = SubElement(band, "CategoryNames")
        for code in range(max(names) + 1):
            SubElement(categories, "Category").text = names.get(code, "")
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, definition in enumerate(_ATTRIBUTES):
        field = SubElement(table, "FieldDefn", index=str(index))
        for tag, value in zip(("Name", "Type", "Usage"), definition, strict=True):
            SubElement(field, tag).text = str(value)
    for index, entry in enumerate(classes):
        row = SubElement(table, "Row", index=str(index))
        for value in (entry.code, entry.name, *to_rgb(entry.colour), 255):
            SubElement(row, "F").text = str(value)
    indent(root)
    sidecar.write_bytes(tostring(root, "utf-8"))

    style, renderer = _style(type="paletted")
    palette = SubElement(renderer, "colorPalette")
    for entry in classes:
        SubElement(palette, "paletteEntry", value=str(entry.code), label=entry.name, color=entry.colour, alpha="255")
    _write_style(raster, style)


def write_ramp_style(raster: Path, high: float) -> None:
    """The first band on a ramp from zero, where QGIS would mix the first three as red, green and blue."""
    style, renderer = _style(type="singlebandpseudocolor", classificationMin="0", classificationMax=f"{high:g}")
    limits = {"minimumValue": "0", "maximumValue": f"{high:g}"}
    shader = SubElement(SubElement(renderer, "rastershader"), "colorrampshader", limits, colorRampType="INTERPOLATED")
    stops = {step / (len(_RAMP) - 1): colour for step, colour in enumerate(_RAMP)}
    # QGIS remakes the items from this gradient when the user picks another band or range.
    gradient = SubElement(SubElement(shader, "colorramp", type="gradient", name="[source]"), "Option", type="Map")
    between = ":".join(f"{share};{colour}" for share, colour in list(stops.items())[1:-1])
    for name, value in {"color1": _RAMP[0], "color2": _RAMP[-1], "stops": between}.items():
        SubElement(gradient, "Option", type="QString", name=name, value=value)
    for share, colour in stops.items():
        SubElement(shader, "item", value=f"{high * share:g}", label=f"{high * share:g}", color=colour, alpha="255")
    _write_style(raster, style)


def _style(**attributes: str) -> tuple[Element, Element]:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    return root, SubElement(
        SubElement(root, "pipe"), "rasterrenderer", attributes, band="1", opacity="1", alphaBand="-1"
    )


def _write_style(raster: Path, root: Element) -> None:
    indent(root)
    raster.with_suffix(".qml").write_bytes(_SIGNATURE + b"\n" + tostring(root, "utf-8") + b"\n")
