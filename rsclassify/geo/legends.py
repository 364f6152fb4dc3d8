"""Legends from the user's table, and from what a label raster carries."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import orjson

from rsclassify.colours import to_hex
from rsclassify.errors import InputError, listing
from rsclassify.geo.datasets import open_dataset
from rsclassify.legend import LandClass, Legend, as_code, fold, tidy
from rsclassify.spreadsheets import Row, Sheet, read_sheet

_HEADINGS = {
    "code": ("code", "value", "id", "classid", "classcode"),
    "name": ("name", "class", "classname", "label"),
    "colour": ("colour", "color", "hex", "rgb"),
    "parent": ("parent", "parentclass", "macroclass"),
}


def read_legend(source: Any, encoding: str | None = None, spare: Mapping[str, str | None] | None = None) -> Legend:
    """A table of code, name, colour and parent. A parent is another row's code or name, or a new name.

    A row without a colour takes the `spare` one of its folded name, or else of its code.
    """
    if isinstance(source, Legend):
        return source
    sheet = read_sheet(source, encoding, "or give --encoding")
    columns = {key: sheet.column(*titles) for key, titles in _HEADINGS.items()}
    rows = sheet.rows[1:]
    if as_code(sheet.rows[0].cells[0]) is not None:
        columns, rows = dict(zip(_HEADINGS, range(len(sheet.rows[0].cells)), strict=False)), sheet.rows
    if columns.get("code") is None and columns.get("name") is None:
        raise InputError(
            f"{sheet.name} has the columns {listing(sheet.rows[0].cells)}. Head them code, name, colour and parent."
        )

    def cell(row: Row, key: str) -> str:
        column = columns.get(key)
        return "" if column is None else tidy(row.cells[column])

    by_name = Legend.from_labels(cell(row, "name") for row in rows) if columns["code"] is None else None
    entries: dict[int, Row] = {}
    for row in rows:
        code = by_name[by_name.index(cell(row, "name"), sheet.name)].code if by_name else as_code(cell(row, "code"))
        if code is None:
            raise InputError(f"{sheet.where(row)}: the code '{cell(row, 'code')}' is not a whole number. Correct it.")
        first = cell(entries.setdefault(code, row), "name")
        if fold(first) != fold(cell(row, "name")):
            raise InputError(
                f"{sheet.where(row)}: code {code} is named both '{first}' and '{cell(row, 'name')}'. Correct one."
            )
    spare = spare or {}
    colours = [
        _colour(cell(row, "colour"), sheet, row) or spare.get(fold(cell(row, "name"))) or spare.get(str(code))
        for code, row in entries.items()
    ]
    legend = Legend.of(entries, [cell(row, "name") for row in entries.values()], colours)
    if twice := [entry.name for index, entry in enumerate(legend) if legend.find(entry.name) != index]:
        raise InputError(f"{sheet.name}: '{twice[0]}' has two codes. Rename one, and merge them with a parent column.")
    return _with_parents(legend, [cell(entries[entry.code], "parent") for entry in legend], sheet.name)


def _with_parents(legend: Legend, parents: list[str], where: str) -> Legend:
    """A parent that has no row takes the colour of its first subclass, and that code unless it is a number itself."""
    made: dict[str, LandClass] = {}
    classes = []
    for entry, name in zip(legend, parents, strict=True):
        row = legend.find(name) if name else None
        if row is not None and parents[row] and legend.find(parents[row]) != row:
            raise InputError(f"{where}: the parent '{name}' has a parent itself. Give each class its final map class.")
        code = as_code(name)
        new = LandClass(entry.code if code is None else code, name, entry.colour)
        parent = made.setdefault(fold(name), new) if row is None else legend[row]
        classes.append(replace(entry, parent=parent) if name and parent != entry else entry)
    return Legend(tuple(classes))


def _colour(text: str, sheet: Sheet, row: Row) -> str | None:
    parts = re.fullmatch(r"(?:rgba?)?\(?(\d+)\D+(\d+)\D+(\d+)(?:[ ,;]+[\d.]+)?\)?", text)
    if re.fullmatch(r"#?[0-9a-fA-F]{6}", text) or not text:
        return "#" + text[-6:].lower() if text else None
    if parts and not text.startswith("#") and max(map(int, parts.groups())) < 256:
        return to_hex([int(part) for part in parts.groups()])
    from matplotlib import colors

    if text.isdigit() or not colors.is_color_like(text.replace(" ", "").lower()):
        raise InputError(
            f"{sheet.where(row)}: '{text}' is not a colour. Write it as #1b6b30, as 27 107 48, or by name."
        )
    return colors.to_hex(text.replace(" ", "").lower())


def raster_legend(path: str, codes: list[int]) -> Legend:
    """The names and colours that a label raster gives these codes, in its tags, sidecar or colour table."""
    with open_dataset(path) as dataset:
        ours = stored_legend(dataset)
        try:
            colours = {code: to_hex(rgba) for code, rgba in dataset.colormap(1).items()}
        except ValueError:
            colours = {}
    names = _sidecar_names(Path(f"{path}.aux.xml"))
    for entry in ours or ():
        names[entry.code], colours[entry.code] = entry.name, entry.colour
    if len({fold(names[code]) for code in codes if code in names}) < sum(code in names for code in codes):
        names = {}
    return Legend.of(codes, [names.get(code) for code in codes], [colours.get(code) for code in codes])


def stored_legend(dataset: Any) -> Legend | None:
    """The legend in the tags of a raster that rsclassify wrote."""
    text = dataset.tags().get("RSCLASSIFY_LEGEND")
    return Legend.from_list(orjson.loads(text)) if text else None


def _sidecar_names(sidecar: Path) -> dict[int, str]:
    """From GDAL's category names, or the value and name columns of its attribute table."""
    try:
        root = ElementTree.parse(sidecar)
    except OSError, ElementTree.ParseError:
        return {}
    names = dict(enumerate(category.text or "" for category in root.iterfind(".//CategoryNames/Category")))
    usages = [field.findtext("Usage") for field in root.iter("FieldDefn")]
    if "5" in usages and "2" in usages:
        for row in root.iter("Row"):
            if (code := as_code(row[usages.index("5")].text or "")) is not None:
                names[code] = row[usages.index("2")].text or ""
    return {code: tidy(name) for code, name in names.items() if tidy(name)}
