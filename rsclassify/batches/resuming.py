"""Whether a scene's map is finished, and whether what stands in its place may be replaced."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

from rsclassify.batches.naming import Owner
from rsclassify.errors import InputError, OutputError
from rsclassify.geo.datasets import is_output, open_dataset, read_tags
from rsclassify.geo.geotiffs import Content, is_whole
from rsclassify.geo.maps import ClassMap, open_map
from rsclassify.geo.writer import COMPANIONS, Destination, is_our_style
from rsclassify.staging import check_outputs

_TIFF_STARTS = (b"", b"II", b"MM")


def finished(destination: Destination, contents: Mapping[str, Content], fingerprint: str) -> ClassMap | None:
    """The map, if it and all that goes with it are there, whole, and made by the job with this fingerprint."""
    rasters = [destination.raster(name) for name in contents]
    styles = [Path(f"{destination.path}.aux.xml"), *(raster.with_suffix(".qml") for raster in rasters)]
    if not all(map(_is_whole_xml, styles)):
        return None
    current = all(read_tags(path).get("RSCLASSIFY_FINGERPRINT") == fingerprint and is_whole(path) for path in rasters)
    return open_map(destination.path) if current else None


def check_replaceable(destination: Destination, names: Iterable[str], owner: Owner) -> None:
    """Refuse to write over or remove any file but the scene's own outputs."""
    written = [destination.raster(name) for name in names]
    rasters = {path: read_tags(path) for name in ("", *COMPANIONS) if (path := destination.raster(name)).exists()}
    touched = [path for path in rasters if path in written or is_output(path)]
    foreign = [path for path in touched if not owner.signed(rasters[path]) and (rasters[path] or not _cut_short(path))]
    foreign += [style for path in written if not is_our_style(style := path.with_suffix(".qml"))]
    check_outputs(foreign, destination.inputs, overwrite=True)
    if obstacle := next(filter(Path.exists, foreign), None):
        raise OutputError(f"{obstacle} is in the way, and no batch made it of this scene. Move or delete it.")


def _cut_short(path: Path) -> bool:
    """Whether this is a TIFF that has lost its tags with its end, and still has our style beside it."""
    if not path.is_file() or not is_our_style(path.with_suffix(".qml")):
        return False
    try:
        with open_dataset(str(path)):
            return False
    except InputError:
        with path.open("rb") as file:
            return file.read(2) in _TIFF_STARTS


def _is_whole_xml(path: Path) -> bool:
    try:
        ElementTree.parse(path)
    except OSError, ElementTree.ParseError:
        return False
    return True
