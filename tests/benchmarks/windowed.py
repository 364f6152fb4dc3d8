"""The script that a careful user would write around a Python classifier: windowed, on every core.

python -m tests.benchmarks.windowed spy|sklearn|read SCENE MAP
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

Predict = Callable[[np.ndarray], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray], Predict]

CORES = os.process_cpu_count() or 1
GDAL_CACHE_BYTES = 32 << 20  # a small cache reads faster than the default
BATCH_PIXELS = 16384


def plan_strips(image: rasterio.DatasetReader) -> list[Window]:
    rows = max(image.block_shapes[0][0], 16)
    return [Window(0, top, image.width, min(rows, image.height - top)) for top in range(0, image.height, rows)]


def read_window(scene: Path, window: Window) -> np.ndarray:
    with rasterio.open(scene / "image.tif") as image:
        return image.read(window=window)


def read_training(scene: Path) -> tuple[np.ndarray, np.ndarray]:
    """Training pixels (pixels, bands) and their codes."""
    with rasterio.open(scene / "training.tif") as training:
        labels = training.read(1)
    rows, columns = np.nonzero(labels)
    corner = read_window(scene, Window(0, 0, columns.max() + 1, rows.max() + 1))
    return corner[:, rows, columns].T.astype(float), labels[rows, columns]


def write_map(scene: Path, predict: Predict, output: Path) -> None:
    from threadpoolctl import threadpool_limits

    def label(window: Window) -> np.ndarray:
        block = read_window(scene, window)
        pixels = block.reshape(len(block), -1).T
        parts = [predict(pixels[start : start + BATCH_PIXELS]) for start in range(0, len(pixels), BATCH_PIXELS)]
        return np.concatenate(parts).astype("uint8").reshape(block.shape[1:])

    with rasterio.open(scene / "image.tif") as image:
        windows, profile = plan_strips(image), {**image.profile, "count": 1, "dtype": "uint8", "compress": "deflate"}
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool, rasterio.open(output, "w", **profile) as cover:
        for window, labels in zip(windows, pool.map(label, windows), strict=True):
            cover.write(labels, 1, window=window)


def map_scene(scene: Path, fit: Fit, output: Path) -> None:
    """The whole job for any classifier: `fit(pixels, codes)` returns a function from pixels to codes."""
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):
        write_map(scene, fit(*read_training(scene)), output)


def read_scene(scene: Path) -> None:
    """The floor: decode the image on every core and do nothing with it."""

    def read(windows: list[Window]) -> None:
        with rasterio.open(scene / "image.tif") as image:
            for window in windows:
                image.read(window=window)

    with rasterio.open(scene / "image.tif") as image:
        tiled = image.block_shapes[0][1] < image.width
        windows = [window for _, window in image.block_windows(1)] if tiled else plan_strips(image)
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), ThreadPoolExecutor(CORES) as pool:
        list(pool.map(read, [windows[first::CORES] for first in range(CORES)]))


# Each library is imported where it is used, so that no peer's time includes loading another.
def fit_spy(pixels: np.ndarray, codes: np.ndarray) -> Predict:
    import spectral

    spectral.settings.show_progress = False
    model = spectral.GaussianClassifier(spectral.create_training_classes(pixels[None], codes[None], True))
    return lambda batch: model.classify_image(batch[None])[0]


def fit_sklearn(pixels: np.ndarray, codes: np.ndarray) -> Predict:
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    classes = len(np.unique(codes))
    return QuadraticDiscriminantAnalysis(priors=np.full(classes, 1 / classes)).fit(pixels, codes).predict


def main(peer: str, scene: str, output: str) -> None:
    if peer == "read":
        read_scene(Path(scene))
    else:
        map_scene(Path(scene), {"spy": fit_spy, "sklearn": fit_sklearn}[peer], Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
