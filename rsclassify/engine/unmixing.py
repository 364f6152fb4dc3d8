"""Unmixing a scene, and searching it for the pixels that endmembers are made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from rasterio.windows import Window

from rsclassify.bands import Band
from rsclassify.engine.spots import Spots
from rsclassify.engine.sweeping import sweep
from rsclassify.errors import warn
from rsclassify.geo.datasets import open_dataset
from rsclassify.geo.geotiffs import Content
from rsclassify.geo.reader import Reader
from rsclassify.geo.scene import Scene
from rsclassify.geo.windows import plan_windows
from rsclassify.geo.writer import Destination, Packed, writing
from rsclassify.hashing import draw_at
from rsclassify.models.endmembers import Endmembers
from rsclassify.models.model import Model
from rsclassify.models.pixels import Pixels
from rsclassify.models.purity import likely_members
from rsclassify.pool import Progress, Resources
from rsclassify.reservoir import Reservoir
from rsclassify.tables import Result, Table

_MOST_SEARCHED, _MOST_KEPT_VALUES = 1_000_000, 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Fractions(Result):
    """A raster with a band for each class of `endmembers.legend.merged`, and then the residual."""

    path: Path
    endmembers: Endmembers
    bands: tuple[Band, ...]  # of the endmembers
    pixels: int  # that are valid
    means: np.ndarray  # of each band of the raster; NaN if no pixel is valid

    def read(self) -> np.ndarray:
        """(classes + 1, rows, columns), all at once."""
        with open_dataset(str(self.path)) as dataset:
            return dataset.read()

    def to_dict(self) -> dict[str, Any]:
        *shares, residual = self.means.tolist()
        classes = zip(self.endmembers.legend.merged, shares, strict=True)
        return {
            "fractions": str(self.path),
            "pixels": self.pixels,
            "classes": [{"code": entry.code, "name": entry.name, "mean_fraction": share} for entry, share in classes],
            "mean_residual": residual,
            **_record(self.endmembers, self.bands),
        }

    def tables(self) -> list[Table]:
        rows = [list(entry.values()) for entry in self.to_dict()["classes"]]
        note = f"The mean residual is {self.means[-1]:.4g}, in the image's units."
        title = f"{self.path}: {self.pixels:,} pixels unmixed in {len(self.bands)} bands"
        return [Table(title, ["Code", "Class", "Mean fraction"], rows, {"Code": "d", "Mean fraction": ".3f"}, note)]


def write_fractions(
    scene: Scene, endmembers: Endmembers, destination: Destination, resources: Resources, progress: Progress | None
) -> Fractions:
    """The scene has the endmembers' bands."""
    content = Content((*endmembers.legend.merged.names, "residual"), "float32", np.nan)
    pixels, sums = 0, np.zeros(len(content.bands))

    def work(window: Window) -> tuple[Packed, int, np.ndarray]:
        block = reader.read(window)
        spots = Spots(block.valid)
        run = _unmixed(endmembers, Pixels.of(spots.gather(block.stored), scene.scale, scene.offset))
        packed = writer.pack(window, {"": spots.scatter(run, content.nodata)})
        return packed, spots.count, run[:, : spots.count].sum(axis=1, dtype=np.float64)

    with Reader(scene, resources.cache) as reader:
        plan = plan_windows(reader, resources, 12 + 4 * content.pixel_bytes)
        with (
            writing(destination, plan.grid, {"": content}, plan.tile, resources.workers) as writer,
            sweep(work, plan, plan.grid, resources.workers, progress, "Unmixing") as outcomes,
        ):
            writer.tag({"endmembers": orjson.dumps(_record(endmembers, scene.bands)).decode()})
            for packed, count, totals in outcomes:
                writer.write(packed)
                pixels, sums = pixels + count, sums + totals
    if not pixels:
        warn(f"{scene.name} has no valid pixel, so its fractions are all nodata. See its masks with `rsclassify info`.")
    return Fractions(destination.path, endmembers, scene.bands, pixels, sums / (pixels or np.nan))


def find_members(scene: Scene, model: Model, resources: Resources, progress: Progress | None) -> list[np.ndarray]:
    """For each class, (pixels, bands) values of a random sample of what the model takes for it."""
    classes, share = len(model.legend), _MOST_SEARCHED / (scene.grid.width * scene.grid.height)
    kept = Reservoir(max(_MOST_KEPT_VALUES // (len(model.bands) + 10), 20 * classes), classes)

    def search(window: Window) -> None:
        block = reader.read(window)
        rows, columns = np.nonzero(block.valid)
        draws = draw_at(rows + window.row_off, columns + window.col_off)
        rows, columns, draws = (array[draws < share] for array in (rows, columns, draws))
        if not len(draws):
            return
        stored = block.stored[:, rows, columns]
        chunks = Pixels.of(stored, scene.scale, scene.offset).chunks(classes)
        labels = np.concatenate([likely_members(model, chunk) for chunk in chunks])[: len(draws)]
        found = np.flatnonzero(labels >= 0)
        entries = rows + window.row_off, columns + window.col_off, labels, stored.T
        kept.offer(labels[found], draws[found], lambda chosen: [array[found[chosen]] for array in entries])

    with Reader(scene, resources.cache) as reader:
        plan = plan_windows(reader, resources, 64 + len(model.bands) * reader.dtype.itemsize)
        with sweep(search, plan, plan.grid, resources.workers, progress, "Finding endmembers") as outcomes:
            for _ in outcomes:
                pass
    _, _, labels, values = kept.arrays(4)
    values = values.reshape(-1, len(model.bands)) * scene.scale + scene.offset
    return [values[labels == position] for position in range(classes)]


def _unmixed(endmembers: Endmembers, pixels: Pixels) -> np.ndarray:
    """With the fractions of subclasses added up under their parent."""
    legend = endmembers.legend
    run = np.zeros((len(legend.merged) + 1, pixels.count), np.float32)
    for chunk in pixels.chunks(len(legend)):
        for band, values in zip([*legend.merged_positions, -1], endmembers.unmix(chunk), strict=True):
            run[band, chunk.span] += values
    return run


def _record(endmembers: Endmembers, bands: tuple[Band, ...]) -> Mapping[str, Any]:
    spectra = dict(zip(endmembers.legend.names, endmembers.spectra.tolist(), strict=True))
    return {"bands": [band.label for band in bands], "endmembers": spectra}
