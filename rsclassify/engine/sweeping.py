"""The one loop over a scene: windows are worked on by every core, and their outcomes taken in order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rasterio.windows import Window

from rsclassify.geo.grid import Grid
from rsclassify.pool import Progress, in_parallel


@contextmanager
def sweep[Outcome](
    work: Callable[[Window], Outcome],
    windows: Iterable[Window],
    grid: Grid,
    workers: int,
    progress: Progress | None,
    stage: str,
) -> Iterator[Iterator[Outcome]]:
    """Each window's outcome. It counts as done once the next is asked for."""

    def reported(outcomes: Iterator[tuple[Window, Outcome]]) -> Iterator[Outcome]:
        done = 0
        for window, outcome in outcomes:
            yield outcome
            done += window.width * window.height
            if progress:
                progress(stage, done, grid.width * grid.height)

    with in_parallel(lambda window: (window, work(window)), windows, workers) as outcomes:
        yield reported(outcomes)
