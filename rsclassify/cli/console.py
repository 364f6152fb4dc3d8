"""Running a command: progress and warnings on stderr, the result on stdout, and mistakes without a traceback."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from rsclassify.errors import RsclassifyError, warnings_to
from rsclassify.pool import Progress
from rsclassify.tables import Result


def run(work: Callable[[Progress | None], Result], as_json: bool, quiet: bool) -> None:
    warnings: list[str] = []

    def tell(message: str) -> None:
        if message not in warnings:
            warnings.append(message)
            print(f"Warning: {message}", file=sys.stderr)

    # Being told to stop is like Ctrl-C: it unwinds, which removes unfinished files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings_to(tell), _progress(not quiet and not as_json) as progress:
            result = work(progress)
    except RsclassifyError as error:
        raise click.ClickException(str(error)) from error
    except MemoryError as error:
        raise click.ClickException("Out of memory. Lower --memory or --workers, or use fewer --bands.") from error
    except KeyboardInterrupt:
        print("Cancelled. No unfinished file was left.", file=sys.stderr)
        sys.exit(130)
    if as_json:
        import orjson

        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_INDENT_2
        click.echo(orjson.dumps({**result.to_dict(), "warnings": warnings}, default=os.fspath, option=options))
    elif not quiet:
        click.echo(str(result))
    if result.failed:
        sys.exit(1)


@contextmanager
def _progress(wanted: bool) -> Iterator[Progress | None]:
    """A bar on a terminal. A program that runs us can ask for lines instead, with RSCLASSIFY_PROGRESS=lines."""
    if os.environ.get("RSCLASSIFY_PROGRESS") == "lines":
        yield lambda stage, done, total: print(f"Progress: {stage} {done}/{total}", file=sys.stderr, flush=True)
    elif not (wanted and sys.stderr.isatty()):
        yield None
    else:
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
        )
        stages: dict[str, Any] = {}
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

            def update(stage: str, done: int, total: int) -> None:
                if stage not in stages:
                    stages[stage] = bars.add_task(stage)
                bars.update(stages[stage], completed=done, total=total)

            yield update
