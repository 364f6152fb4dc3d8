"""Joining maps into one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.batches.grids import check_size, common_grid
from rsclassify.batches.members import find_members, record_members
from rsclassify.batches.options import Joining
from rsclassify.batches.overlays import Overlay, blend, common_legend
from rsclassify.engine.encoding import CONFIDENCE_BANDS, confidence, encode, label_content, probability_content
from rsclassify.engine.sweeping import sweep
from rsclassify.errors import InputError, OptionError, listing, plural, warn
from rsclassify.geo.datasets import small_block_cache
from rsclassify.geo.decoding import ChunkCache
from rsclassify.geo.extents import read_area
from rsclassify.geo.geotiffs import Content
from rsclassify.geo.grid import Grid, moved
from rsclassify.geo.maps import Census, ClassMap
from rsclassify.geo.outlines import Outlines
from rsclassify.geo.windows import Plan
from rsclassify.geo.writer import Destination, Packed, Writer, writing
from rsclassify.hashing import digest
from rsclassify.legend import Legend
from rsclassify.models.decision import least_risky, unsure
from rsclassify.models.pixels import pad
from rsclassify.models.stakes import loss_matrix
from rsclassify.options import Running, Writing, check_keywords
from rsclassify.pool import Progress, Resources
from rsclassify.staging import PathLike


def mosaic(maps: Any, output: PathLike, progress: Progress | None = None, **options: Any) -> ClassMap:
    """One map from `ClassMap`s, their paths, globs, or a `Batch` or its folder. Overlaps take the mean posterior.

    The options are those of `Joining`, `Writing` and `Running`.
    """
    check_keywords(options, Joining, Writing, Running)
    joining, wanted, resources = Joining.pick(options), Writing.pick(options), Resources.of(Running.pick(options))
    covers = find_members(getattr(maps, "maps", maps), Path(output))
    inputs = [path for cover in covers for path in (cover.path, *map(cover.companion, cover.companions))]
    destination = Destination.of(output, wanted, [*inputs, joining.aoi, joining.loss])
    whole, legend = common_grid(covers, joining), common_legend(covers)
    window, area = (whole.window, None) if joining.aoi is None else read_area(joining.aoi, whole)
    grid = whole.crop(window)
    check_size(grid, covers)
    cache = ChunkCache(resources.cache)
    overlays = [Overlay(cover, whole, legend, cache) for cover in covers]
    contents = _contents(covers, overlays, legend, joining, wanted)
    loss = None if joining.loss is None else loss_matrix(joining.loss, legend)
    joiner = _Joiner(overlays, grid, window, area, legend, contents, loss, joining.min_posterior)
    plan, tally = _plan(grid, len(legend), resources), np.zeros((2, len(legend) + 1))
    with small_block_cache(), writing(destination, grid, contents, plan.tile, resources.workers) as writer:
        with sweep(partial(joiner.paint, writer), plan, grid, resources.workers, progress, "Joining") as painted:
            for packed, counts in painted:
                writer.write(packed)
                tally += counts
        if not tally[0].sum():
            raise InputError(
                f"The mosaic, {grid}, would have no mapped pixel. Check --aoi, and that --resolution is in the "
                "units of its CRS, which may be degrees."
            )
        cuts = joining.changed().keys() & {"aoi", "crs", "resolution"}
        record_members(writer, covers, digest([grid.to_dict(), area and area.digest]) if cuts else None)
        settings = {"mosaic": len(covers), **joining.changed(), **replace(wanted, overwrite=False).changed()}
        fingerprint = digest([[c.fingerprint for c in covers], grid.to_dict(), settings, loss])
        record = fingerprint, settings, any(c.poor_fit for c in covers), tuple(filter(None, contents))
        _, nodata, unclassified = legend.storage
        result = ClassMap(destination.path, grid, legend, nodata, unclassified, Census.of(grid, tally, {}), *record)
        by_model = {cover.fingerprint.partition("-")[0]: cover for cover in covers}
        result.sign(writer, [footprint for cover in by_model.values() for footprint in cover.footprints()])
    return result


@dataclass(frozen=True, eq=False)
class _Joiner:
    overlays: Sequence[Overlay]
    grid: Grid
    window: Window  # where `grid` lies in that of the overlays and the area
    area: Outlines | None
    legend: Legend
    contents: Mapping[str, Content]
    loss: np.ndarray | None
    min_posterior: float | None

    def paint(self, writer: Writer, part: Window) -> tuple[Packed, np.ndarray]:
        window, classes = moved(part, self.window.col_off, self.window.row_off), len(self.legend)
        mixed = blend(self.overlays, window, classes)
        valid = mixed.valid & self.area.cover(window) if self.area else mixed.valid
        posteriors = pad(mixed.posteriors.reshape(classes, -1))
        labels = self._decide(pad(mixed.labels.ravel()), posteriors)[: valid.size].reshape(valid.shape)
        dtype, _, unclassified = self.legend.storage
        arrays = {"": np.array([*self.legend.codes, unclassified], dtype)[labels][None]}
        stored = {}
        if "confidence" in self.contents:
            stored["confidence"] = confidence(posteriors)
        if content := self.contents.get("posterior"):
            stored["posterior"] = np.empty(posteriors.shape, content.dtype)
            encode(posteriors, content, stored["posterior"], 0)
        arrays |= {name: rows[:, : labels.size].reshape(-1, *labels.shape) for name, rows in stored.items()}
        for name, array in arrays.items() if not valid.all() else ():
            np.copyto(array, array.dtype.type(self.contents[name].nodata), where=~valid)
        hectares = self.grid.pixel_hectares(part)
        weights = hectares[valid] if isinstance(hectares, np.ndarray) else None
        tally = np.stack([np.bincount(labels[valid], each, classes + 1) for each in (None, weights)])
        return writer.pack(part, arrays), tally

    def _decide(self, blended: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """What every map left Unclassified stays so."""
        unclassified = len(self.legend)
        abstain, labels = blended == unclassified, np.minimum(blended, unclassified - 1)
        if self.loss is not None:
            labels, _ = least_risky(posteriors, self.loss)
        if self.min_posterior:
            abstain |= unsure(posteriors, labels, self.min_posterior)
        return np.where(abstain, unclassified, labels)


def _contents(
    covers: Sequence[ClassMap], overlays: Sequence[Overlay], legend: Legend, joining: Joining, wanted: Writing
) -> dict[str, Content]:
    if wanted.risk:
        raise OptionError("A mosaic has no risk raster. Drop risk.")
    bare = [cover.path.name for cover, overlay in zip(covers, overlays, strict=True) if not overlay.posteriors]
    if bare and (joining.loss is not None or joining.min_posterior or wanted.confidence):
        raise InputError(
            f"--loss, --min-posterior and --confidence need posteriors, and there are none for {listing(bare, 4)}. "
            "Classify with posteriors."
        )
    if bare and wanted.posteriors:
        warn(
            f"The mosaic gets no posteriors, because of {plural(len(bare), 'map')} without them: {listing(bare, 4)}. "
            "In an overlap such a map is taken as certain of its label."
        )
    if joining.loss is None and len(covers) > 1 and any("loss" in cover.settings for cover in covers):
        warn("The maps were made with --loss. Give it here too, or the most probable class wins where they disagree.")
    abstains = bool(joining.min_posterior) or any(cover.census.pixels[-1] for cover in covers)
    contents = {"": label_content(legend, abstains)}
    if wanted.posteriors and not bare:
        contents["posterior"] = probability_content(tuple(legend.names), wanted.posterior_dtype)
    if wanted.confidence:
        contents["confidence"] = Content(CONFIDENCE_BANDS, "float32", np.nan)
    return contents


def _plan(grid: Grid, classes: int, resources: Resources) -> Plan:
    """Panels are narrow, so that the blocks which two rows of windows share are still in the cache."""
    pixels = resources.memory / 2 / resources.workers / (16 * classes + 60)
    side = min(2 ** max(int(np.log2(pixels) / 2), 4), 512)
    return Plan(grid, side, side, 2048)
