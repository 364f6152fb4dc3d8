"""A batch on this machine: small scenes side by side on a core each, then large ones on several cores each."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from typing import Any

from rsclassify.addresses import is_address
from rsclassify.batches.processes import Processes, can_start
from rsclassify.batches.summaries import SceneResult
from rsclassify.batches.tasks import BatchSettings, Task
from rsclassify.engine.classification import Job
from rsclassify.pool import Progress, Resources, in_parallel, single_threaded_blas

_LARGE = 1 << 26  # pixels times bands: enough windows to keep several threads busy
_THREADS_A_SCENE = 8  # one thread hands all of a scene's windows to GDAL, so more cores are better spent on more scenes
_MANY = 48  # scenes, from which processes repay their start-up
Report = Callable[[SceneResult], None]


def run_here(
    tasks: Sequence[Task], settings: BatchSettings, resources: Resources, report: Report, progress: Progress | None
) -> None:
    stopped = threading.Event()

    def watch(stage: str, done: int, total: int) -> None:
        if stopped.is_set():
            raise CancelledError

    with single_threaded_blas():
        lanes, share = _shared(resources, min(resources.workers, len(tasks)))
        if lanes > 1 and len(tasks) >= _MANY and can_start() and _on_disk(tasks, settings):
            with closing(Processes(partial(_start, settings, share, None))) as processes:
                large = _side_by_side(
                    partial(_start_in_process, processes, settings), tasks, lanes, report, processes.close
                )
        else:
            large = _side_by_side(partial(_start, settings, share, watch), tasks, lanes, report, stopped.set)
        lanes, share = _shared(resources, min(resources.workers // _THREADS_A_SCENE, len(large)))
        if lanes > 1:
            _side_by_side(lambda task: task.run(share, watch), large, lanes, report, stopped.set)
        else:
            for task in large:
                report(task.run(resources, progress))


def _shared(resources: Resources, lanes: int) -> tuple[int, Resources]:
    lanes = max(lanes, 1)
    return lanes, Resources(resources.workers // lanes, resources.memory // lanes)


def _on_disk(tasks: Sequence[Task], settings: BatchSettings) -> bool:
    """Another process has neither this one's files in memory nor its session with a server."""
    return not any(map(is_address, [*settings.inputs, *(path for task in tasks for path in task.source.paths)]))


def _side_by_side(
    step: Callable[[Task], Any], tasks: Sequence[Task], lanes: int, report: Report, stop: Callable[[], None]
) -> list[Task]:
    """Returns the tasks that are left to do."""
    left = []
    with in_parallel(step, tasks, lanes) as results:
        try:
            for result in results:
                if isinstance(result, Task):
                    left.append(result)
                else:
                    report(result)
        except BaseException:
            stop()
            raise
    return left


def _start(settings: BatchSettings, resources: Resources, progress: Progress | None, task: Task) -> Task | SceneResult:
    return task.start(settings, resources, _is_large, progress)


def _start_in_process(processes: Processes, settings: BatchSettings, task: Task) -> Task | SceneResult:
    try:
        result = processes(task)
    except Exception as error:
        return task.failure(error)
    return result.with_model(settings.model) if isinstance(result, Task) else result


def _is_large(job: Job) -> bool:
    return job.scene.grid.width * job.scene.grid.height * len(job.scene.layers) > _LARGE
