"""Mapping many scenes with one model: what can be checked once is, and then no scene can stop another."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rsclassify.addresses import is_address
from rsclassify.batches.local import run_here
from rsclassify.batches.naming import Owner, check_inputs_survive, choose_names
from rsclassify.batches.options import Distributing
from rsclassify.batches.summaries import JSON_NAME, Batch, SceneResult, check_summaries, is_our_summary, outdated_names
from rsclassify.batches.tasks import BatchSettings, Task
from rsclassify.engine.prior_maps import check_prior_raster
from rsclassify.errors import InputError, OptionError, OutputError, plural, warn
from rsclassify.geo.datasets import is_output
from rsclassify.geo.extents import open_area, open_mask
from rsclassify.geo.sources import find_sources
from rsclassify.models.decision import Decision
from rsclassify.models.model import Model, as_model
from rsclassify.models.stakes import prior_raster
from rsclassify.options import Deciding, Reading, Running, Writing, check_keywords
from rsclassify.pool import Progress, Resources
from rsclassify.rules import check_rules
from rsclassify.staging import PathLike, remove_leftovers_in, staged

_MOST_REPEATS = 3  # of one message


def batch(
    scenes: Any,
    model: Model | PathLike,
    output: PathLike,
    progress: Progress | None = None,
    *,
    client: Any = None,
    **options: Any,
) -> Batch:
    """Map files, product folders, globs, list files or `Scene`s into a folder, skipping those that are finished.

    A scene that fails raises nothing: see the result's `failed` and `scenes`. With a `distributed.Client`, its
    workers do the work. The options are those of `classify` and `Distributing`.
    """
    check_keywords(options, Reading, Deciding, Writing, Running, Distributing)
    start, folder = time.perf_counter(), Path(os.path.abspath(output))
    running, distributing = Running.pick(options), Distributing.pick(options)
    scheduler = distributing.scheduler if client is None else client
    if distributing.tile_size and scheduler is None:
        raise OptionError("--tile-size shares a scene among a cluster's workers. Add --scheduler, or drop it.")
    settings = _settings(model, options)
    tasks = _tasks(scenes, folder, settings)
    log, outdated = _Log(tasks, progress), outdated_names(folder)
    with ExitStack() as stack:
        if scheduler is not None:
            from rsclassify.batches.clusters import Dispatcher, connected

            client = stack.enter_context(connected(scheduler))
        remove_leftovers_in(folder)
        stack.callback(remove_leftovers_in, folder)
        summaries = stack.enter_context(staged(folder / JSON_NAME))
        if scheduler is None:
            run_here(tasks, settings, Resources.of(running), log.add, progress)
        else:
            # Dask gives a task one thread.
            resources = Resources.of(replace(running, workers=running.workers or 1))
            Dispatcher(client, resources, distributing.tile_size, log.add, progress).run(tasks, settings, summaries)
        results, seconds = log.close(), time.perf_counter() - start
        result = Batch(
            Path(output), settings.model.legend.merged, results, seconds, _outdated(folder, outdated, results)
        )
        result.write(summaries)
    return result


def _outdated(folder: Path, before: set[str], results: Sequence[SceneResult]) -> tuple[str, ...]:
    """A failure is remembered until its scene is mapped, however many other batches come between."""
    names = before | {result.name for result in results}
    names -= {result.name for result in results if result.map}
    return tuple(sorted(name for name in names if os.path.exists(folder / f"{name}.tif")))


def _settings(model: Model | PathLike, options: dict[str, Any]) -> BatchSettings:
    """A mistake in the options is told once, not for every scene."""
    loaded = as_model(model)
    files = {name: _anchored(options.get(name)) for name in ("mask", "aoi", "loss")}
    if not isinstance(priors := options.get("priors"), str) or priors not in ("equal", "sample"):
        files["priors"] = _anchored(priors)
    options = options | files
    deciding, writing = Deciding.pick(options), Writing.pick(options)
    check_rules(loaded.method, deciding, len(loaded.legend.merged), writing)
    Decision.of(loaded, deciding)
    reading, raster = Reading.pick(options), prior_raster(deciding, loaded.prior_raster)
    for source, check in ((reading.mask, open_mask), (reading.aoi, open_area), (raster, check_prior_raster)):
        # An address may be open to the workers alone.
        if source is not None and not (isinstance(source, str) and is_address(source)):
            check(source)
    paths = [path for path in (model, loaded.prior_raster, *files.values()) if isinstance(path, str | os.PathLike)]
    return BatchSettings(loaded, Reading.keywords(options), deciding, writing, tuple(map(_anchored, paths)))


def _anchored(value: Any) -> Any:
    """A worker has a current folder of its own."""
    return os.path.abspath(value) if isinstance(value, str | os.PathLike) and os.path.exists(value) else value


def _tasks(scenes: Any, folder: Path, settings: BatchSettings) -> list[Task]:
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file, and a batch writes into a folder. Choose another name.")
    sources = find_sources(scenes, partial(_is_no_scene, folder.resolve(), set(settings.inputs)))
    if not sources:
        raise InputError("No scene was given, apart from earlier outputs. Give files, folders, a glob or a list.")
    check_summaries(folder, list(settings.inputs), settings.writing.overwrite)
    owners = [Owner.of(source, folder) for source in sources]
    maps = [folder / f"{name}.tif" for name in choose_names(sources, owners, folder, settings.writing.overwrite)]
    check_inputs_survive(sources, maps)
    return list(map(Task, sources, owners, maps, strict=True))


def _is_no_scene(folder: Path, inputs: set[str], path: str) -> bool:
    """A glob may match the batch's own folder, what it wrote there, and its model or mask."""
    real = Path(os.path.realpath(path))
    if real.parent == folder and real.is_file():
        return path in inputs or is_our_summary(real) or is_output(real)
    return path in inputs or (real == folder and not _holds_scenes(folder, inputs))


def _holds_scenes(folder: Path, inputs: set[str]) -> bool:
    return any(not _is_no_scene(folder, inputs, str(path)) for path in folder.glob("*.[tT][iI][fF]"))


class _Log:
    """Collects the outcomes. Failures and warnings are told as they come, but not hundreds that say the same."""

    def __init__(self, tasks: Sequence[Task], progress: Progress | None) -> None:
        self._tasks, self._progress = {task.output.stem: task for task in tasks}, progress
        self._outcomes: dict[str, SceneResult] = {}
        self._told: Counter[str] = Counter()

    def add(self, outcome: SceneResult) -> None:
        self._outcomes[outcome.name] = outcome
        task = self._tasks[outcome.name]
        for message in outcome.warnings:
            self._told[gist := message.replace(task.source.name, "", 1)] += 1
            if self._told[gist] <= _MOST_REPEATS:
                warn(message if task.source.name in message else f"{outcome.name}: {message}")
        if outcome.error:
            warn(f"{outcome.name} failed: {outcome.error}")
        if self._progress:
            self._progress("Scenes", len(self._outcomes), len(self._tasks))

    def close(self) -> tuple[SceneResult, ...]:
        if untold := sum(max(times - _MOST_REPEATS, 0) for times in self._told.values()):
            warn(f"The summary has {plural(untold, 'more warning')} like those above.")
        return tuple(self._outcomes[name] for name in self._tasks)
