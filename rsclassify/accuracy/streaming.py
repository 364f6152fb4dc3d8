"""Going through rasters window by window, on every core."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from rasterio.windows import Window

from rsclassify.engine.sweeping import sweep
from rsclassify.geo.reader import Reader
from rsclassify.geo.scene import Scene
from rsclassify.geo.windows import plan_windows
from rsclassify.options import Running
from rsclassify.pool import Progress, Resources

_PIXEL_BYTES = 96  # what the work on a window may hold for each pixel


@dataclass(frozen=True)
class Streaming:
    resources: Resources
    progress: Progress | None = None

    @classmethod
    def of(cls, options: dict[str, Any], progress: Progress | None = None) -> Streaming:
        return cls(Resources.of(Running.pick(options)), progress)

    def over[Outcome](
        self,
        stage: str,
        scenes: list[Scene],
        work: Callable[..., Outcome],
        wanted: Callable[[Window], Any] = lambda window: True,
    ) -> Iterator[Outcome]:
        """`work(window, *blocks)` for each wanted window of scenes that share a grid."""
        with ExitStack() as stack:
            cache = self.resources.cache // len(scenes)
            readers = [stack.enter_context(Reader(scene, cache)) for scene in scenes]
            plans = [plan_windows(reader, self.resources, _PIXEL_BYTES) for reader in readers]
            windows = min(plans, key=lambda plan: plan.rows * plan.columns)

            def read(window: Window) -> list[Outcome]:
                return [work(window, *(reader.read(window) for reader in readers))] if wanted(window) else []

            with sweep(read, windows, scenes[0].grid, self.resources.workers, self.progress, stage) as outcomes:
                for found in outcomes:
                    yield from found
