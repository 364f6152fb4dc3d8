"""One output GeoTIFF: what it holds, its empty frame, and whether it was written whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from rsclassify.colours import to_rgb
from rsclassify.errors import InputError
from rsclassify.geo.datasets import GDAL_ERRORS, open_dataset, pixel_space_allowed
from rsclassify.geo.grid import Grid
from rsclassify.legend import LandClass

TILE_SIDE = 512  # of a COG, and of other outputs unless the input or the memory calls for less


@dataclass(frozen=True)
class Content:
    """What one output raster holds."""

    bands: tuple[str, ...]
    dtype: str
    nodata: float
    scale: float = 1.0
    classes: tuple[LandClass, ...] = ()  # of a map, all that it can show
    high: float = 1.0  # of any other raster, where its colour ramp ends

    @property
    def pixel_bytes(self) -> int:
        return len(self.bands) * np.dtype(self.dtype).itemsize


def create_frame(path: Path, grid: Grid, content: Content, tile: tuple[int, int]) -> None:
    """All but the tiles and the tags."""
    large = grid.width * grid.height * content.pixel_bytes > 3.5e9  # compression turns GDAL's own test off
    with pixel_space_allowed():
        dataset = rasterio.open(
            path,
            "w",
            driver="GTiff",
            width=grid.width,
            height=grid.height,
            count=len(content.bands),
            dtype=content.dtype,
            nodata=content.nodata,
            crs=grid.crs,
            transform=grid.transform if grid.georeferenced else None,
            tiled=True,
            blockysize=tile[0],
            blockxsize=tile[1],
            interleave="band",
            compress="deflate",
            sparse_ok=True,
            bigtiff="yes" if large else "no",
            **({} if content.classes else {"photometric": "minisblack"}),
        )
    with dataset:
        dataset.descriptions = content.bands
        if content.scale != 1:
            dataset.scales = [content.scale] * dataset.count
        if content.classes and content.dtype in ("uint8", "uint16"):
            dataset.write_colormap(1, {entry.code: (*to_rgb(entry.colour), 255) for entry in content.classes})
    updating(path).close()  # fails if a full disk has cut it short


def updating(path: Path) -> Any:
    with pixel_space_allowed():
        return rasterio.open(path, "r+", driver="GTiff")


def is_whole(path: Path) -> bool:
    """On a full disk GDAL can close a file without complaint, and leave tiles or tags missing, cut or overlaid."""
    try:
        with open_dataset(str(path)) as dataset:
            rows, columns = dataset.block_shapes[0]
            tiles = list(np.ndindex(-(-dataset.width // columns), -(-dataset.height // rows)))
            spans = {
                tuple(
                    int(dataset.get_tag_item(f"BLOCK_{item}_{x}_{y}", "TIFF", band) or 0) for item in ("OFFSET", "SIZE")
                )
                for band in dataset.indexes
                for x, y in tiles
            }
            starts, sizes = np.array(sorted(spans)).T
            whole = starts[0] > 0 and sizes.all() and (starts + sizes <= [*starts[1:], path.stat().st_size]).all()
            whole = whole and "RSCLASSIFY_VERSION" in dataset.tags()
            dataset.read(dataset.count, window=Window(dataset.width - 1, dataset.height - 1, 1, 1))
    except (InputError, *GDAL_ERRORS):
        return False
    return bool(whole)
