"""Time every method and decision rule on many kinds of input: python -m tests.benchmarks.breadth

The layouts of a file are left to `variety`, since one reader serves every method. All have default settings and write
posteriors. The slow methods classify only a corner of each scene.
"""

import argparse
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import rasterio

import rsclassify as rs
from rsclassify.options import METHODS
from tests.benchmarks.commands import write_loss
from tests.benchmarks.results import format_table
from tests.benchmarks.stopwatch import ROOT, measure
from tests.benchmarks.variety import FLOOR, prepare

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
}
SLOW = ("knn", "parzen", "svm", "random-forest")
RULES = {
    "--no-posteriors": {"posteriors": False},
    "--priors sample": {"priors": "sample"},
    "--loss": {"loss": "loss.csv"},
    "--reject": {"reject": 0.01},
    "--min-posterior": {"min_posterior": 0.6},
    "--randomize": {"randomize": True},
    "--confidence": {"confidence": True},
    "--smooth": {"smooth": True},
    "--majority": {"majority": True},
}


def seconds_a_megapixel(image, model, work, **options):
    """Of the second run, on a part of the image if the method is slow. The first, on a corner, loads the kernels."""
    for side in (128, 512 if model.method in SLOW else None):
        scene = rs.open_scene(corner(image, side, work) if side else image)
        start = time.perf_counter()
        rs.classify(scene, model, work / "map.tif", overwrite=True, **options)
    return (time.perf_counter() - start) / (scene.grid.width * scene.grid.height / 1e6)


@cache
def corner(image, side, work):
    with rasterio.open(image) as whole:
        profile = whole.profile | {"width": side, "height": side, "tiled": False, "blockysize": 16}
        with rasterio.open(work / f"{side}.tif", "w", **profile, photometric="minisblack") as part:
            part.write(whole.read(window=((0, side), (0, side))))
    return work / f"{side}.tif"


def time_case(folder, methods, work):
    """By row: seconds to train, or None, and seconds a megapixel."""
    image, saved = folder / "image.tif", work / "model.json"
    scene = rs.open_scene(image)
    reading = measure([sys.executable, "-c", FLOOR, image]).seconds
    yield "Reading alone", None, reading / (scene.grid.width * scene.grid.height / 1e6)
    for method in methods:
        command = ["train", image, "-t", folder / "training.gpkg", "-o", saved, "--overwrite", "--method", method]
        trained, model = measure([sys.executable, "-m", "rsclassify", *command]), rs.load_model(saved)
        yield f"`{method}`", trained, seconds_a_megapixel(image, model, work)
        for name, rule in RULES.items() if method == "ml" else ():
            options = {"loss": write_loss(work, model.legend.codes)} if "loss" in rule else rule
            yield f"`ml {name}`", None, seconds_a_megapixel(image, model, work, **options)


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
