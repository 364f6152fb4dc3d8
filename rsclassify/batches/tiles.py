"""One scene in tiles, which workers classify and compress apart, and which are then joined without decoding."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from rsclassify.engine.classification import Job
from rsclassify.errors import OutputError
from rsclassify.geo.grid import moved
from rsclassify.geo.maps import ClassMap
from rsclassify.geo.segments import Tiles
from rsclassify.geo.windows import Plan
from rsclassify.geo.writer import Destination, Packed, writing
from rsclassify.options import Saving
from rsclassify.pool import Resources


@dataclass(frozen=True, eq=False)
class Tile:
    window: Window
    files: Destination
    tally: np.ndarray
    removed: Counter[str]
    seconds: float


def cut(plan: Plan, side: int) -> list[Window]:
    """Tiles of about `side` squared pixels, each made of whole windows of the plan."""
    columns = plan.columns * math.ceil(side / plan.columns)
    rows = plan.rows * math.ceil(side**2 / min(columns, plan.grid.width) / plan.rows)
    return list(Plan(plan.grid, rows, columns, columns * math.ceil(plan.grid.width / columns)))


def paint_tile(job: Job, plan: Plan, window: Window, folder: Path, resources: Resources) -> Tile:
    """Each attempt writes files of its own, so a worker that was given up for lost can spoil nothing."""
    if not folder.is_dir():
        raise OutputError(f"{folder} is gone, so its batch has ended.")
    start, grid = time.perf_counter(), plan.grid.crop(window)
    files = Destination(folder / f"{secrets.token_hex(8)}.tif", Saving())
    windows = [moved(each, window.col_off, window.row_off) for each in replace(plan, grid=grid)]
    with writing(files, grid, job.painter.contents, plan.tile, resources.workers) as writer:

        def pack(where: Window, arrays: Mapping[str, np.ndarray]) -> Packed:
            return writer.pack(moved(where, -window.col_off, -window.row_off), arrays)

        tally, removed = job.fill(pack, writer.write, windows, resources)
    return Tile(window, files, tally, removed, time.perf_counter() - start)


def join_tiles(job: Job, plan: Plan, tiles: Sequence[Tile], destination: Destination, resources: Resources) -> ClassMap:
    tally, removed = np.sum([tile.tally for tile in tiles], axis=0), sum((t.removed for t in tiles), Counter[str]())
    with writing(destination, plan.grid, job.painter.contents, plan.tile, resources.workers) as writer:
        for tile in tiles:
            writer.write(
                {name: Tiles.of(tile.files.raster(name)).segments(tile.window) for name in job.painter.contents}
            )
        return job.conclude(destination, writer, tally, removed)
