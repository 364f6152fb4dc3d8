"""The one writer: a set of GeoTIFFs that appear under their names only when whole and verified."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from rsclassify import __version__
from rsclassify.errors import OutputError
from rsclassify.geo.datasets import GDAL_ERRORS, behind_vrts, is_output
from rsclassify.geo.geotiffs import Content, create_frame, is_whole, updating
from rsclassify.geo.grid import Grid
from rsclassify.geo.segments import Segment, appending, compress
from rsclassify.geo.styles import check_style, is_our_style, write_class_styles, write_ramp_style
from rsclassify.options import Saving
from rsclassify.staging import PathLike, check_outputs, companion_path, staged

COMPANIONS = ("posterior", "confidence", "risk", "angle")
Packed = Mapping[str, Iterable[Segment]]  # by raster
Tags = tuple[str | None, dict[str, str]]  # a domain, and what is in it


@dataclass(frozen=True)
class Destination:
    """`map.tif`, and beside it `map_posterior.tif` and the like. The main raster's name among them is ''."""

    path: Path
    saving: Saving
    inputs: tuple[Any, ...] = ()  # never to be overwritten or removed
    attachments: Mapping[str, bytes] = field(default_factory=dict)  # other files to write, by ending
    tags: Mapping[str, str] = field(default_factory=dict)  # for every raster

    @classmethod
    def of(cls, path: PathLike, saving: Saving, inputs: Iterable[Any] = ()) -> Destination:
        if Path(path).suffix.lower() not in (".tif", ".tiff"):
            raise OutputError(f"The output is a GeoTIFF, so end its name with .tif: '{path}' does not.")
        return cls(Path(path), saving, tuple(inputs))

    def raster(self, name: str) -> Path:
        return companion_path(self.path, name)

    def attachment(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.stem}_{ending}")

    def check(self, names: Iterable[str]) -> None:
        """Refuse now what writing would destroy. A style of ours that has lost its raster is no loss."""
        rasters = [self.raster(name) for name in names]
        styles = [style for raster in rasters if not is_our_style(style := raster.with_suffix(".qml"))]
        for style in styles:
            check_style(style, self._guarded)
        outputs = [*rasters, *map(self.attachment, self.attachments), *styles]
        check_outputs(outputs, self._guarded, self.saving.overwrite)

    def stale(self, names: Iterable[str]) -> list[Path]:
        """What an earlier run left that would pass for a description of the new map."""
        left = [self.raster(name) for name in COMPANIONS if name not in names and is_output(self.raster(name))]
        for raster in left:
            check_outputs([raster], self._guarded, self.saving.overwrite)
        rasters = [*left, *map(self.raster, names)]
        sidecars = [
            Path(f"{raster}{ending}") for raster in rasters for ending in (".aux.xml", ".ovr", ".msk", ".vat.dbf")
        ]
        return [*left, *sidecars, *(style for raster in left if is_our_style(style := raster.with_suffix(".qml")))]

    @cached_property
    def _guarded(self) -> list[Any]:
        return [*self.inputs, *behind_vrts(self.inputs)]


class Writer:
    """Windows are packed on any thread, and written from one."""

    def __init__(self, appenders: Mapping[str, Callable[[Segment], None]], tile: tuple[int, int]) -> None:
        self._appenders, self._tile = appenders, tile
        self.tags: dict[str, list[Tags]] = {name: [] for name in appenders}

    def pack(self, window: Window, arrays: Mapping[str, np.ndarray]) -> Packed:
        """For each raster, (bands, rows, columns) of its own type."""
        return {name: compress(array, window, self._tile) for name, array in arrays.items()}

    def write(self, packed: Packed) -> None:
        for name, segments in packed.items():
            for segment in segments:
                self._appenders[name](segment)

    def tag(self, tags: Mapping[str, str], names: Sequence[str] | None = None, domain: str | None = None) -> None:
        for name in self.tags if names is None else names:
            self.tags[name].append((domain, {f"RSCLASSIFY_{key.upper()}": text for key, text in tags.items()}))


@contextmanager
def writing(
    destination: Destination, grid: Grid, contents: Mapping[str, Content], tile: tuple[int, int], workers: int
) -> Iterator[Writer]:
    destination.check(contents)
    with staged(destination.path, destination.stale(contents)) as folder:
        paths = {name: folder / destination.raster(name).name for name in contents}
        try:
            with rasterio.Env():
                for name, path in paths.items():
                    create_frame(path, grid, contents[name], tile)
                with ExitStack() as files:
                    writer = Writer({name: files.enter_context(appending(paths[name])) for name in paths}, tile)
                    writer.tag({"version": __version__, **destination.tags})
                    yield writer
                for name, path in paths.items():
                    _finish(path, grid, contents[name], writer.tags[name], destination.saving.cog, workers)
        except GDAL_ERRORS as error:
            raise OSError(errno.EIO, f"GDAL failed ({error.__cause__ or error})") from error
        for ending, data in destination.attachments.items():
            (folder / destination.attachment(ending).name).write_bytes(data)


def _finish(path: Path, grid: Grid, content: Content, tags: Iterable[Tags], cog: bool, workers: int) -> None:
    with updating(path) as dataset:
        for domain, texts in tags:
            dataset.update_tags(ns=domain, **texts)
    _verify(path)
    if cog:
        from rsclassify.geo.cog import make_cog

        make_cog(path.rename(path.parent.parent / "plain.tif"), path, grid, content, workers)
        _verify(path)
    if content.classes:
        write_class_styles(path, content.classes)
    else:
        write_ramp_style(path, content.high)


def _verify(path: Path) -> None:
    if not is_whole(path):
        raise OSError(errno.ENOSPC, "it was left incomplete")
