"""Time rsclassify beside other maximum-likelihood classifiers, as whole processes, and print Markdown tables.

Peers that are not installed are skipped. To have them all:

    pip install spectral scikit-learn
    apt-get install grass-core otb-bin libotb-apps saga

Set GRASS to use another grass executable. A "first run" starts with no compiled kernels.
Timings drift, so compare only the rows of one sitting on an otherwise idle machine.
"""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

import rasterio

from tests.benchmarks.jobs import PEERS, START_UP, TEXTBOOK, VARIANTS, Job, find_peer
from tests.benchmarks.results import Result, format_comparison, format_costs, run_jobs
from tests.benchmarks.scenes import SCENES, build_scene
from tests.benchmarks.stopwatch import ROOT
from tests.benchmarks.windowed import CORES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tests.benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--scenes", nargs="*", choices=SCENES, default=["s2", "hyper"], help="default: s2 hyper")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--repeat", type=int, default=1, metavar="N", help="report the median of N runs after a warm-up (default: 1)")
    add("--folder", type=Path, default=ROOT / "build/benchmarks", metavar="DIR", help="where scenes are built and kept")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    return arguments


def find_peers(keys: list[str]) -> list[Job]:
    found = {key: find_peer(key) for key in keys}
    if missing := [key for key, job in found.items() if not job]:
        print(f"Not installed, so skipped: {', '.join(missing)}\n")
    return [job for job in found.values() if job]


def time_start_up(repeat: int) -> list[Result]:
    with tempfile.TemporaryDirectory() as work:
        results = run_jobs(START_UP, ROOT / "data/sentinel2", Path(work), repeat)
    print(format_costs("Start-up", results), end="\n\n", flush=True)
    return results


def time_scene(scene: Path, peer_jobs: list[Job], repeat: int) -> list[Result]:
    with rasterio.open(scene / "image.tif") as image:
        title = f"`{scene.name}`: {image.width} x {image.height} pixels, {image.count} bands"
    with tempfile.TemporaryDirectory(dir=scene.parent) as work:
        results = run_jobs([TEXTBOOK, *VARIANTS, *peer_jobs], scene, Path(work), repeat)
        ours, peers = results[: 1 + len(VARIANTS)], results[1 + len(VARIANTS) :]
        print(format_comparison(title, ours, peers), end="\n\n", flush=True)
    return results


def main() -> int:
    arguments = parse_arguments()
    scenes = [build_scene(name, arguments.folder) for name in arguments.scenes]
    print(f"{CORES} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}\n")
    peers = find_peers(arguments.peers)
    results = time_start_up(arguments.repeat)
    for scene in scenes:
        results += time_scene(scene, peers, arguments.repeat)
    return 0 if all(result.measurement for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
