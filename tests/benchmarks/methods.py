"""Time each method beside the same model in scikit-learn or Spectral Python, as whole processes that write labels.

Both sides train on as many pixels. The peer is handed the settings that rsclassify found by validation, and so is
spared that work. The slow methods map only the top of the scene, which gives start-up and training more weight.
"""

import argparse
import json
import re
import shlex
import tempfile
from pathlib import Path

import rasterio
from rasterio.windows import Window

from tests.benchmarks.jobs import MAP_SCENE, Job
from tests.benchmarks.peer_methods import FITS
from tests.benchmarks.results import describe_agreement, format_table, run_jobs, run_once
from tests.benchmarks.scenes import build_scene
from tests.benchmarks.stopwatch import ROOT

TEXTBOOK = "--regularize none"
FLAGS = {
    "ml": TEXTBOOK,
    "linear": f"--method linear {TEXTBOOK}",
    "min-distance": f"--method min-distance {TEXTBOOK}",
    "naive-bayes": f"--method naive-bayes {TEXTBOOK}",
    "histogram": "--method naive-bayes --density histogram --no-calibrate",
    "sam": "--method sam",
}
ROWS = {
    "s2": {"knn": 256, "parzen": 256, "svm": 64, "random-forest": 1024},
    "s2-full": {"knn": 128, "parzen": 128, "svm": 32, "random-forest": 512},
    "hyper": {"knn": 256, "parzen": 256, "svm": 64},
    "hyper-full": {"knn": 80, "parzen": 80, "svm": 32},
}
HEADER = ["Pixels, millions", "Seconds", "Peer's", "Speed", "By CPU time", "Peak MB", "Peer's", "Same labels"]


def crop(scene, rows, folder):
    """A folder like the scene's, with only its top rows, in blocks small enough to share among the cores."""
    if rows is None:
        return scene
    with rasterio.open(scene / "image.tif") as image:
        profile = image.profile | {"height": rows, "blockysize": 16}
        with rasterio.open(folder / "image.tif", "w", **profile) as top:
            top.write(image.read(window=Window(0, 0, image.width, rows)))
    return folder


def settings_of(model):
    """What the peer needs to fit the same model, from the notes of ours."""
    notes = " ".join(json.loads(model.read_text())["notes"])
    patterns = {
        "pixels": "thinned, to",
        "bins": "up to",
        "k": "k =",
        "bandwidth": "bandwidth of",
        "C": "C =",
        "gamma": "gamma =",
    }
    found = {key: re.search(rf"{words} ([\d,.e-]*\d)", notes) for key, words in patterns.items()}
    return {key: json.loads(match[1].replace(",", "")) for key, match in found.items() if match}


def compare(method, scene, work, repeat):
    part = crop(scene, ROWS[scene.name].get(method), work)
    area = "" if part == scene else f"--aoi {shlex.quote(str(part / 'image.tif'))}"
    flags = FLAGS.get(method, f"--method {method} --no-calibrate")
    job, trial = Job(method, f"{MAP_SCENE} {flags} {area} --no-posteriors"), Path(tempfile.mkdtemp(dir=work))
    run_once(job, scene, trial)
    settings = shlex.quote(json.dumps(settings_of(trial / "map_model.json")))
    script = f'"$PYTHON" -m tests.benchmarks.peer_methods {method} "$SCENE" {shlex.quote(str(part))} "$WORK/map.tif"'
    ours, peer = run_jobs([job, Job(f"{method}, peer", f"{script} {settings}")], scene, work, repeat)
    with rasterio.open(ours.cover) as cover:
        pixels = cover.width * cover.height / 1e6
    (seconds, cpu, peak), (peer_seconds, peer_cpu, peer_peak) = ours.measurement, peer.measurement
    times = f"{seconds:.1f}", f"{peer_seconds:.1f}", f"{peer_seconds / seconds:.1f}x", f"{peer_cpu / cpu:.1f}x"
    return [
        method,
        f"{pixels:.2f}",
        *times,
        f"{peak:.0f}",
        f"{peer_peak:.0f}",
        describe_agreement(peer, ours).split()[0],
    ]


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.methods", description=__doc__)
    add = parser.add_argument
    add("--scenes", nargs="*", choices=ROWS, default=["s2", "hyper"], help="default: s2 hyper")
    add("--methods", nargs="*", choices=FITS, default=list(FITS), help="default: all")
    add("--repeat", type=int, default=1, metavar="N", help="report the median of N runs after a warm-up (default: 1)")
    add("--folder", type=Path, default=ROOT / "build/benchmarks", metavar="DIR", help="where scenes are built and kept")
    arguments = parser.parse_args()
    for name in arguments.scenes:
        scene = build_scene(name, arguments.folder)
        with tempfile.TemporaryDirectory(dir=scene.parent) as work:
            rows = [compare(method, scene, Path(work), arguments.repeat) for method in arguments.methods]
        print(format_table([f"`{name}`", *HEADER], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
