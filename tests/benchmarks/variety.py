"""Time `map` on many shapes of input, each beside the cost of merely reading it: python -m tests.benchmarks.variety

The cases vary one thing at a time, so that a band count, layout or training set that falls off a cliff stands out.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.windows import Window

from tests.benchmarks.results import format_table
from tests.benchmarks.scenes import GRID, TILES, build_scene
from tests.benchmarks.stopwatch import ROOT, measure
from tests.benchmarks.windowed import CORES

VALUES = 200_000_000  # pixels times bands in each scene
SQUARE = 6
FLOOR = f"""
import sys, rasterio
from concurrent.futures import ThreadPoolExecutor
def read(part):
    for path in sys.argv[1:]:
        with rasterio.open(path) as image:
            rows, columns = image.block_shapes[0]
            rows, columns = (max(rows, 512), max(columns, 512)) if columns < image.width else (max(rows, 16), columns)
            corners = [(r, c) for r in range(0, image.height, rows) for c in range(0, image.width, columns)]
            for row, column in corners[part::{CORES}]:
                image.read(window=((row, row + rows), (column, column + columns)))
with rasterio.Env(GDAL_CACHEMAX=32 << 20), ThreadPoolExecutor({CORES}) as pool:
    list(pool.map(read, range({CORES})))
"""


def make_cube(scenes: Path, bands: int) -> np.ndarray:
    """Real spectra: Sentinel-2 up to ten bands, and beyond that Indian Pines, with noise where bands repeat."""
    name, side = ("s2", 1920) if bands <= 10 else ("hyper", 290)
    with rasterio.open(build_scene(name, scenes) / "image.tif") as image:
        cube = image.read(window=Window(0, 0, side, side))
    cube = cube[np.linspace(0, len(cube) - 1, bands).astype(int)]
    return cube + np.random.default_rng(0).integers(0, 8, cube.shape, "uint16") if bands > 200 else cube


def write_image(path: Path, cube: np.ndarray, side: int, empty: float = 0, **profile) -> Path:
    rows = np.pad(np.arange(cube.shape[1]), (0, max(side - cube.shape[1], 0)), "symmetric")[:side]
    profile = {"driver": "GTiff", "nodata": 0, "photometric": "minisblack", "bigtiff": "if_safer"} | GRID | profile
    with rasterio.open(path, "w", count=len(cube), width=side, height=side, dtype=cube.dtype, **profile) as image:
        for top in range(0, side, 512):
            strip = cube[:, rows[top : top + 512]][:, :, rows]
            strip[:, :, int(side * (1 - empty)) :] = 0
            image.write(strip, window=Window(0, top, side, strip.shape[1]))
    return path


def write_training(image: Path, polygons: int, classes: int, square: int, span: float) -> None:
    """Squares spread over the western `span` of the image, classed by their brightness."""
    with rasterio.open(image) as dataset:
        across, down = int(dataset.width * span) // square, dataset.height // square
        band = dataset.read(
            dataset.count, window=Window(0, 0, across * square, down * square), out_shape=(down, across)
        )
    rows, columns = np.divmod(np.random.default_rng(0).choice(down * across, polygons, replace=False), across)
    codes = band[rows, columns].argsort().argsort() * classes // polygons + 1
    corners = [GRID["transform"] @ ((columns + edge) * square, (rows + edge) * square) for edge in (0, 1)]
    frame = geopandas.GeoDataFrame({"code": codes}, geometry=shapely.box(*corners[0], *corners[1]), crs=GRID["crs"])
    frame.to_file(image.with_name("training.gpkg"))


def build(
    folder: Path,
    bands: int = 10,
    classes: int = 12,
    dtype: str = "uint16",
    layout: dict = TILES,
    convert: Callable[[Path], None] | None = None,
    polygons: int = 1000,
    square: int = SQUARE,
    empty: float = 0,
    times: int = 1,
) -> None:
    cube = make_cube(folder.parent.parent, bands)
    cube = {"uint8": (cube // 24).clip(1, 255), "float32": cube / 1e4}.get(dtype, cube).astype(dtype)
    side = int(min(VALUES * times / bands, 30e6 * times) ** 0.5)
    image = write_image(folder / "image.tif", cube, side, empty, **layout)
    write_training(image, polygons, classes, square, 1 - empty)
    if convert:
        convert(image)


def into(name: str, image: Path, **options: str) -> None:
    rasterio.shutil.copy(image.rename(image.with_name("source.tif")), image.with_name(name), **options)


def into_band_files(image: Path, suffix: str = "tif", **layout) -> None:
    """Four bands at 10 m and six at 20 m, as Sentinel-2 has them."""
    with rasterio.open(image) as dataset:
        for number, step in enumerate([1, 1, 1, 2, 2, 2, 1, 2, 2, 2], 1):
            band = dataset.read([number])[:, ::step, ::step]
            grid = {"transform": GRID["transform"] @ Affine.scale(step), "crs": GRID["crs"]}
            size = {"width": band.shape[2], "height": band.shape[1], "count": 1, "dtype": band.dtype}
            with rasterio.open(image.with_name(f"image_{number:02}.{suffix}"), "w", **grid, **size, **layout) as out:
                out.write(band)
    image.unlink()


STRIPS = {"compress": "deflate", "predictor": 2}
JPEG_2000 = {"suffix": "jp2", "driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}
CASES = {
    "10 bands, 12 classes, tiled uint16": {},
    "ten times the pixels": {"times": 10},
    **{f"{bands} bands": {"bands": bands} for bands in (3, 4, 13, 30, 64)},
    "200 bands, tiled": {"bands": 200, "layout": TILES | {"blockxsize": 256, "blockysize": 256}},
    "400 bands, striped": {"bands": 400, "layout": {}},
    **{f"{classes} classes": {"classes": classes} for classes in (2, 50)},
    **{dtype: {"dtype": dtype} for dtype in ("uint8", "int16", "float32")},
    "striped": {"layout": STRIPS},
    "band-interleaved": {"layout": TILES | {"interleave": "band"}},
    "band files at two resolutions": {"convert": partial(into_band_files, **TILES)},
    "the same in JPEG 2000": {"convert": partial(into_band_files, **JPEG_2000)},
    "ENVI BIL, 64 bands": {"bands": 64, "convert": partial(into, "image.img", driver="ENVI", interleave="bil")},
    "ENVI BIP, 64 bands": {"bands": 64, "convert": partial(into, "image.img", driver="ENVI", interleave="bip")},
    "VRT": {"convert": partial(into, "image.vrt", driver="VRT")},
    "nine tenths empty": {"empty": 0.9},
    "10 polygons": {"polygons": 10, "classes": 5, "square": 20},
    "50,000 polygons": {"polygons": 50_000},
    "10 million training pixels": {"square": 100},
}


def prepare(name: str, parent: Path) -> Path:
    folder = parent / "variety" / "".join(filter(str.isalnum, name))
    if not (folder / "ready").exists():
        folder.mkdir(parents=True, exist_ok=True)
        build(folder, **CASES[name])
        (folder / "ready").touch()
    return folder


def images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("image*") if path.suffix in (".tif", ".jp2", ".img", ".vrt"))


def time_case(name: str, parent: Path, repeat: int) -> list[str]:
    folder = prepare(name, parent)
    images = images_in(folder)
    ours = [
        sys.executable,
        "-m",
        "rsclassify",
        "map",
        *images,
        "-t",
        folder / "training.gpkg",
        "-o",
        folder / "map.tif",
    ]
    commands = [sys.executable, "-c", FLOOR, *images], [*ours, "--overwrite", "--no-posteriors"], [*ours, "--overwrite"]
    floor, labels, full = (min(measure(command) for _ in range(repeat)) for command in commands)
    row = [name, *(f"{run.seconds:.1f}" for run in (floor, labels, full)), f"{max(labels.peak_mb, full.peak_mb):.0f}"]
    print(
        *row, f"CPU {floor.cpu_seconds:.1f} {labels.cpu_seconds:.1f} {full.cpu_seconds:.1f}", sep=" | ", file=sys.stderr
    )
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="parts of the names of the cases to run (default: all)")
    parser.add_argument("--repeat", type=int, default=2, help="report the best of N runs (default: 2)")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build/benchmarks", help="where scenes are built and kept"
    )
    given = parser.parse_args()
    names = [name for name in CASES if not given.cases or any(part in name for part in given.cases)]
    rows = [time_case(name, given.folder.resolve(), given.repeat) for name in names]
    print(format_table(["Input", "Reading alone, s", "Labels, s", "With posteriors, s", "Peak MB"], rows))


if __name__ == "__main__":
    main()
