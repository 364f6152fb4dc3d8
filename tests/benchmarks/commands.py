"""Time every command and decision rule, from the shell and from Python: python -m tests.benchmarks.commands

Each runs as a whole process, on the bundled sample and on the `s2-full` scene.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import rsclassify as rs
from tests.benchmarks.results import format_table
from tests.benchmarks.scenes import build_scene
from tests.benchmarks.stopwatch import ROOT, measure


def write_loss(folder: Path, codes: list[int]) -> str:
    rows = [["true", *codes], *([true, *(abs(true - said) for said in codes)] for true in codes)]
    (folder / "loss.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return str(folder / "loss.csv")


def list_jobs(image: str, shapes: str, work: Path) -> dict[str, tuple[str, dict, dict]]:
    """By name: the command, its files by flag in the order that the Python call takes them, and its options."""
    model, cover, out = (str(work / name) for name in ("map_model.json", "map.tif", "out/out.tif"))
    codes = rs.map_scene(image, shapes, cover).legend.codes
    points, sample = str(work / "points.gpkg"), rs.design(cover, count=500).to_frame()
    sample.assign(**{"class": sample.strat_name}).to_file(points)
    rules = [
        {},
        {"priors": "sample"},
        {"priors": str(work / "map_posterior.tif")},
        {"loss": write_loss(work, codes)},
        {"reject": 0.01},
        {"min_posterior": 0.6},
        {"randomize": True},
        {"confidence": True},
        {"cog": True},
        {"smooth": True},
        {"majority": True},
    ]
    jobs = {
        "info": ("info", {"": image}, {}),
        "train": ("train", {"": image, "-t": shapes, "-o": f"{out}.json"}, {}),
        "map": ("map", {"": image, "-t": shapes, "-o": out}, {}),
    }
    for rule in rules:
        name = " ".join(["classify", *(Path(word).name for word in spell(rule))])
        jobs[name] = "classify", {"": image, "-m": model, "-o": out}, rule
    return jobs | {
        "unmix": (
            "unmix",
            {"": image, "-o": out},
            {"training": shapes} | ({"exclude_class": "12"} if 12 in codes else {}),
        ),
        "inspect": ("inspect", {"": image, "-t": shapes}, {}),
        "design": ("design", {"": cover, "-o": f"{out}.gpkg"}, {"count": 500}),
        "assess -r points.gpkg": ("assess", {"": cover, "-r": points}, {}),
        "assess -r labels.tif": ("assess", {"": cover, "-r": cover}, {}),
        "areas": ("areas", {"": cover}, {}),
        "areas --zones --since": ("areas", {"": cover}, {"zones": shapes, "since": cover}),
        "mosaic": ("mosaic", {"": cover, "-o": out}, {}),
    }


def spell(options: dict) -> list[str]:
    words = [(f"--{key.replace('_', '-')}", value) for key, value in options.items()]
    return [str(word) for pair in words for word in pair if word is not True]


def time_job(command: str, files: dict, options: dict, work: Path, repeat: int) -> list[float]:
    """Seconds from the shell and from Python, and the higher peak of memory."""
    function = {"info": "open_scene", "map": "map_scene"}.get(command, command)
    shell = ["-m", "rsclassify", command, *(word for pair in files.items() for word in pair if word), *spell(options)]
    python = ["-c", f"import rsclassify as rs; rs.{function}(*{list(files.values())}, **{options})"]

    def once(arguments: list[str]):
        shutil.rmtree(work / "out", ignore_errors=True)
        return measure([sys.executable, *arguments])

    runs = [min(once(arguments) for _ in range(repeat)) for arguments in (shell, python)]
    return [runs[0].seconds, runs[1].seconds, max(run.peak_mb for run in runs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=2, help="report the best of N runs (default: 2)")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/benchmarks", help="where scenes are kept")
    given = parser.parse_args()
    small, large = ROOT / "data/sentinel2", build_scene("s2-full", given.folder)
    rows: dict[str, list[str]] = {}
    for image, shapes in (
        (small / "scene.tif", small / "training.geojson"),
        (large / "image.tif", large / "training.gpkg"),
    ):
        with tempfile.TemporaryDirectory(dir=given.folder) as work:
            for name, job in list_jobs(str(image), str(shapes), Path(work)).items():
                shell, python, peak = time_job(*job, Path(work), given.repeat)
                rows.setdefault(name, [f"`{name}`"]).append(f"{shell:.1f} / {python:.1f}")
                rows[name] += [f"{peak:.0f}"] if image.parent == large else []
                print(*rows[name], file=sys.stderr)
    print(
        format_table(["Command", "Sample: shell / Python, s", "`s2-full`: shell / Python, s", "Peak MB"], rows.values())
    )


if __name__ == "__main__":
    main()
