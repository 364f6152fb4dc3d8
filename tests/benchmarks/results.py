"""Running a job repeatedly, comparing its map with ours, and the tables that come of it."""

import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from scipy.optimize import linear_sum_assignment

from tests.benchmarks.jobs import Job
from tests.benchmarks.stopwatch import CommandError, Measurement, measure
from tests.benchmarks.windowed import plan_strips

# Beside a run this long a cold start is lost in the noise, so the warm-up counts instead of doubling the wait.
LONG_RUN_SECONDS = 60
COST_COLUMNS = ["Seconds", "CPU seconds", "Peak MB"]


class Result(NamedTuple):
    job: Job
    measurement: Measurement | None  # None if the job failed
    cover: Path | None  # None if it wrote no map


def run_once(job: Job, scene: Path, work: Path) -> Measurement:
    shutil.rmtree(work)
    work.mkdir()
    measurement = measure(job.command, PYTHON=sys.executable, SCENE=scene, WORK=work)
    print(f"{scene.name}: {job.name}: {measurement.seconds:.2f} s", file=sys.stderr)
    return measurement


def run_jobs(jobs: Sequence[Job], scene: Path, parent: Path, repeat: int) -> list[Result]:
    """Median times and the highest peak of `repeat` runs after a warm-up. Outputs go into new folders in `parent`.

    The jobs take turns, so that a drift in the machine's speed falls on all of them alike.
    """
    folders = {job: Path(tempfile.mkdtemp(dir=parent)) for job in jobs}
    runs: dict[Job, list[Measurement]] = {job: [] for job in jobs}
    for turn in range(repeat + 1):
        for job in [job for job, done in runs.items() if len(done) < repeat]:
            try:
                run = run_once(job, scene, folders[job])
            except CommandError as error:
                print(error, file=sys.stderr)
                del runs[job]
            else:
                runs[job] += [run] if turn or run.seconds > LONG_RUN_SECONDS else []
    return [summarise(job, runs[job], folders[job]) if job in runs else Result(job, None, None) for job in jobs]


def run_job(job: Job, scene: Path, parent: Path, repeat: int) -> Result:
    return run_jobs([job], scene, parent, repeat)[0]


def summarise(job: Job, runs: list[Measurement], work: Path) -> Result:
    seconds, cpu_seconds, peaks = zip(*runs, strict=True)
    typical = Measurement(statistics.median(seconds), statistics.median(cpu_seconds), max(peaks))
    return Result(job, typical, next(work.glob("map.tif"), None))


def count_label_pairs(first: Path, second: Path) -> np.ndarray:
    pairs = np.zeros(256 * 256, int)
    with rasterio.open(first) as one, rasterio.open(second) as other:
        for window in plan_strips(one):
            rows, columns = (cover.read(1, window=window).astype("uint8").ravel() for cover in (one, other))
            pairs += np.bincount(rows.astype("uint16") * 256 + columns, minlength=len(pairs))
    return pairs.reshape(256, 256)


def describe_agreement(result: Result, ours: Result) -> str:
    if not (result.cover and ours.cover) or result is ours:
        return ""
    pairs = count_label_pairs(ours.cover, result.cover)
    matches = linear_sum_assignment(pairs, maximize=True) if result.job.renumbers_classes else np.diag_indices(256)
    same, total = pairs[matches].sum(), pairs.sum()
    return "all" if same == total else f"{same / total:.4%} ({total - same:,} differ)"


def describe_cost(result: Result) -> list[str]:
    if not result.measurement:
        return [result.job.name, "failed", "", ""]
    seconds, cpu_seconds, peak_mb = result.measurement
    return [result.job.name, f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{peak_mb:.0f}"]


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, with every column but the first aligned right."""
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def format_costs(title: str, results: list[Result]) -> str:
    return format_table([title, *COST_COLUMNS], map(describe_cost, results))


def format_comparison(title: str, ours: list[Result], peers: list[Result]) -> str:
    """Labels are compared with those of `ours[0]`. Only a peer that made a map can be the fastest."""
    fastest = min((peer.measurement.seconds for peer in peers if peer.measurement and peer.cover), default=None)
    rows = []
    for result in ours + peers:
        speed = f"{fastest / result.measurement.seconds:.2f}x" if fastest and result.measurement else ""
        rows.append([*describe_cost(result), speed, describe_agreement(result, ours[0])])
    return format_table([title, *COST_COLUMNS, "Speed / fastest peer's", "Labels as in the first row"], rows)
