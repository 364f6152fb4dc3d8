"""Time every method and decision rule on many kinds of input: python -m tests.benchmarks.breadth

All have default settings and write posteriors. The slow methods classify only a corner of each scene.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

from rasterio.windows import Window

import rsclassify as rs
from rsclassify.options import METHODS
from tests.benchmarks.commands import write_loss
from tests.benchmarks.results import format_table
from tests.benchmarks.stopwatch import ROOT, measure
from tests.benchmarks.variety import FLOOR, images_in, prepare

COLUMNS = {
    "3 bands": "3 bands",
    "4": "4 bands",
    "10": "10 bands, 12 classes, tiled uint16",
    "13": "13 bands",
    "30": "30 bands",
    "64": "64 bands",
    "400": "400 bands, striped",
    "2 classes": "2 classes",
    "50": "50 classes",
    "uint8": "uint8",
    "int16": "int16",
    "float32": "float32",
    "10 polygons": "10 polygons",
    "50,000": "50,000 polygons",
    "10 Mpx of training": "10 million training pixels",
    "Striped": "striped",
    "Band files": "band files at two resolutions",
    "JPEG 2000": "the same in JPEG 2000",
    "BIL": "ENVI BIL, 64 bands",
    "BIP": "ENVI BIP, 64 bands",
    "VRT": "VRT",
    "Mostly empty": "nine tenths empty",
}
SLOW = ("knn", "parzen", "svm", "random-forest")


def list_rules(model, work):
    """The priors are the posteriors that the last run wrote."""
    return {
        "--no-posteriors": {"posteriors": False},
        "--priors sample": {"priors": "sample"},
        "--priors RASTER": {"priors": (work / "map_posterior.tif").rename(work / "priors.tif")},
        "--loss": {"loss": write_loss(work, model.legend.codes)},
        "--reject": {"reject": 0.01},
        "--min-posterior": {"min_posterior": 0.6},
        "--randomize": {"randomize": True},
        "--confidence": {"confidence": True},
        "--smooth": {"smooth": True},
        "--majority": {"majority": True},
    }


def megapixels(scene):
    return scene.grid.width * scene.grid.height / 1e6


def seconds_a_megapixel(scene, model, work, **options):
    """Of the second run, on a part of the scene if the method is slow. The first, on a corner, loads the kernels."""
    for side in (128, 512 if model.method in SLOW else None):
        part = scene.crop(Window(0, 0, side, side)) if side else scene
        start = time.perf_counter()
        rs.classify(part, model, work / "map.tif", overwrite=True, **options)
    return (time.perf_counter() - start) / megapixels(part)


def time_case(folder, methods, work):
    """By row: seconds to train, or None, and seconds a megapixel."""
    images, saved = images_in(folder), work / "model.json"
    scene = rs.open_scene(images)
    yield "Reading alone", None, measure([sys.executable, "-c", FLOOR, *images]).seconds / megapixels(scene)
    for method in methods:
        command = ["train", *images, "-t", folder / "training.gpkg", "-o", saved, "--overwrite", "--method", method]
        trained, model = measure([sys.executable, "-m", "rsclassify", *command]), rs.load_model(saved)
        yield f"`{method}`", trained, seconds_a_megapixel(scene, model, work)
        for name, options in list_rules(model, work).items() if method == "ml" else ():
            yield f"`ml {name}`", None, seconds_a_megapixel(scene, model, work, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", nargs="*", choices=COLUMNS, default=list(COLUMNS), help="default: all")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS), help="default: all")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/benchmarks", help="where scenes are kept")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    training, classifying = {}, {}
    for column in given.columns:
        folder = prepare(COLUMNS[column], given.folder.resolve())
        with tempfile.TemporaryDirectory(dir=given.folder) as work:
            for row, trained, rate in time_case(folder, given.methods, Path(work)):
                print(column, row, f"{rate:.2f}", trained or "", sep=" | ", file=sys.stderr)
                classifying.setdefault(row, [row]).append(f"{rate:.2f}" if rate < 1 else f"{rate:.1f}")
                if trained:
                    training.setdefault(row, [row]).append(f"{trained.seconds:.1f}")
    print(format_table(["Seconds to train", *given.columns], training.values()), end="\n\n")
    print(format_table(["Seconds a million pixels", *given.columns], classifying.values()))


if __name__ == "__main__":
    main()
