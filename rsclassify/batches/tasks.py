"""One scene of a batch, from its paths to its outcome. The same steps run in a thread and on a cluster."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rsclassify.batches.naming import Owner
from rsclassify.batches.resuming import check_replaceable, finished
from rsclassify.batches.summaries import SceneResult
from rsclassify.engine.classification import Job
from rsclassify.errors import RsclassifyError, shown, warnings_to
from rsclassify.geo.maps import ClassMap
from rsclassify.geo.opening import as_scene
from rsclassify.geo.sources import Source
from rsclassify.geo.writer import Destination
from rsclassify.models.model import Model
from rsclassify.options import Deciding, Writing
from rsclassify.pool import Progress, Resources
from rsclassify.staging import undisturbed


@dataclass(frozen=True, eq=False)
class BatchSettings:
    """What is the same for every scene."""

    model: Model
    reading: dict[str, Any]
    deciding: Deciding
    writing: Writing
    inputs: tuple[Any, ...]  # files that are never to be overwritten, besides the scenes


@dataclass(frozen=True, eq=False)
class Task:
    """A step gives the scene's outcome, or the task again with more done."""

    source: Source
    owner: Owner
    output: Path
    job: Job | None = None  # once the scene has been checked, and found to need mapping
    destination: Destination | None = None
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()

    def start(
        self,
        settings: BatchSettings,
        resources: Resources,
        is_large: Callable[[Job], bool],
        progress: Progress | None = None,
    ) -> Task | SceneResult:
        """Skip the scene or map it, unless it is large, and better shared among workers."""
        task = self.attempt(lambda: self._prepare(settings, resources))
        return task.run(resources, progress) if isinstance(task, Task) and task.job and not is_large(task.job) else task

    def with_model(self, model: Model) -> Task:
        """A task that comes back from another process brings a copy of the model, which need not be kept."""
        assert self.job
        decision = replace(self.job.painter.decision, model=model)
        painter = replace(self.job.painter, decision=decision)
        job = replace(self.job, painter=painter)
        return replace(self, job=job)

    def run(self, resources: Resources, progress: Progress | None = None) -> SceneResult:
        return self.finish(lambda job, destination: job.run(destination, resources, progress))

    def finish(self, write: Callable[[Job, Destination], ClassMap]) -> SceneResult:
        job, destination = self.job, self.destination
        assert job and destination
        return self.attempt(lambda: self._outcome("done", write(job, destination)))

    def attempt(self, step: Callable[[], Any]) -> Any:
        """Take a step, keeping its time and warnings. Whatever goes wrong is this scene's failure alone."""
        told, start = list(self.warnings), time.perf_counter()
        try:
            with warnings_to(told.append):
                result = step()
        except Exception as error:
            result = self.failure(error)
        seconds = self.seconds + time.perf_counter() - start
        return replace(result, seconds=seconds, warnings=tuple(dict.fromkeys(told)))

    def failure(self, error: BaseException) -> SceneResult:
        message = str(error) if isinstance(error, RsclassifyError) else shown(f"{type(error).__name__}: {error}")
        return SceneResult(
            self.output.stem, self._shown, "failed", self.seconds, error=_text(message), warnings=self.warnings
        )

    def _prepare(self, settings: BatchSettings, resources: Resources) -> Task | SceneResult:
        scene = as_scene(self.source.image, settings.reading)
        job = Job.of(scene, settings.model, settings.deciding, settings.writing)
        inputs, leave = (*settings.inputs, *scene.files), replace(settings.writing, overwrite=True)
        destination = Destination(self.output, leave, inputs, tags=self.owner.tags)
        if not settings.writing.overwrite:
            with undisturbed(self.output):
                if cover := finished(destination, job.painter.contents, job.fingerprint):
                    return self._outcome("skipped", cover)
                check_replaceable(destination, job.painter.contents, self.owner)
        destination.check(job.painter.contents)
        return replace(self, job=job.vetted(resources), destination=destination)

    def _outcome(self, status: Any, cover: ClassMap) -> SceneResult:
        return SceneResult(self.output.stem, self._shown, status, 0.0, cover.path, cover.census, cover.poor_fit)

    @property
    def _shown(self) -> str:
        return _text("; ".join(map(shown, self.source.paths)))


def _text(text: str) -> str:
    """A file name that is not UTF-8 must not keep the summary from being written."""
    return text.encode(errors="backslashreplace").decode()
