"""Cutting a grid into windows that follow the file's blocks and fit the memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from rasterio.windows import Window

from rsclassify.geo.decoding import STEP, Decoder
from rsclassify.geo.geotiffs import TILE_SIDE
from rsclassify.geo.grid import Grid, overlap
from rsclassify.geo.reader import Reader
from rsclassify.pool import Resources

_CACHED = 8 << 20  # bytes of a window that can stay in the processor's cache from reading to scoring


@dataclass(frozen=True)
class Plan:
    """Windows of `rows` by `columns`, row by row within upright panels, so that shared blocks stay in the cache."""

    grid: Grid
    rows: int
    columns: int
    panel: int

    def __iter__(self) -> Iterator[Window]:
        for edge in range(0, self.grid.width, self.panel):
            for top in range(0, self.grid.height, self.rows):
                for left in range(edge, min(edge + self.panel, self.grid.width), self.columns):
                    yield overlap(Window(left, top, self.columns, self.rows), self.grid.window)

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and columns of output tiles that each window fills whole."""
        return min(self.rows, TILE_SIDE), min(self.columns, TILE_SIDE)


def plan_windows(reader: Reader, resources: Resources, pixel_bytes: float = 0, halo: int = 0) -> Plan:
    """`pixel_bytes` is what the work holds for a pixel besides the input; `halo` is how far it reads around."""
    grid, aligners = reader.scene.grid, reader.aligners
    decoded = [aligner.decoder.pixel_bytes * aligner.steps[0] * aligner.steps[1] for aligner in aligners]
    held = len(reader.scene.layers) * reader.dtype.itemsize + (sum(decoded) if len(aligners) > 1 or halo else 0)
    pixels = resources.memory / 2 / resources.workers / (max(held, sum(decoded)) + pixel_bytes)
    # A small scene is still shared out among the workers.
    pixels = min(pixels, TILE_SIDE**2, max(grid.width * grid.height / (2 * resources.workers), 128**2))
    main = aligners[decoded.index(max(decoded))].decoder
    if _striped(main) and not halo and pixels >= STEP * grid.width / 4:
        pixels = min(pixels, max(_CACHED / held, math.lcm(STEP, main.raster.block[0]) * grid.width))
        rows, columns = _steps(pixels / grid.width, main.raster.block[0]), TILE_SIDE * math.ceil(grid.width / TILE_SIDE)
    else:
        columns = min(2 ** max(math.ceil(math.log2(max(pixels, 1)) / 2), 4), TILE_SIDE)
        rows = 2 ** int(math.log2(max(pixels / columns, STEP)))
    rows = rows // TILE_SIDE * TILE_SIDE or rows
    if grid.width < min(columns, TILE_SIDE):
        columns = STEP * math.ceil(grid.width / STEP)

    # The cache must hold the chunks under one row of windows, and those of the row that replaces it.
    depth = sum(
        size * (rows + 2 * halo + 1.5 * a.decoder.chunk[0] / a.steps[0])
        for a, size in zip(aligners, decoded, strict=True)
    )
    fitting = resources.cache / depth - (2 * TILE_SIDE if halo else 0)
    unit = columns * math.ceil(min(main.chunk[1], grid.width) / columns)
    return Plan(grid, rows, columns, max(int(fitting // unit), 1) * unit)


def _striped(decoder: Decoder) -> bool:
    return decoder.raster.block[1] >= decoder.raster.grid.width


def _steps(rows: float, block: int) -> int:
    """The most rows, up to `rows`, that make whole output tiles and if possible whole strips."""
    both = math.lcm(STEP, block)
    return int(rows // both * both or max(rows // STEP, 1) * STEP)
