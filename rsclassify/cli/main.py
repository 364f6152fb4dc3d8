"""The `rsclassify` command."""

import gc
import io
import os
import sys
from importlib import import_module

import click

from rsclassify import __version__
from rsclassify.heap import share_between_threads

_MODULES = ("mapping", "assessing", "batches", "unmixing", "plugin")


class _Commands(click.Group):
    """Loads its modules in order, and only as far as the command that is asked for."""

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        for module in _MODULES:
            if name not in self.commands:
                self.commands.update((each.name, each) for each in import_module(f"rsclassify.cli.{module}").COMMANDS)
        return self.commands.get(name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self.get_command(ctx, "")
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="rsclassify")
def cli() -> None:
    """Land-cover maps from imagery and training polygons.

    \b
    Start with:
      rsclassify map scene.tif -t training.gpkg -f class -o map.tif
    """


def main() -> None:
    """The process is ours, so it may be tuned in ways that a library must not: together a sixth of a typical run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the threads are ours, so BLAS need not start any
    share_between_threads()
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name must not fail a finished run
    words = {word.partition("=")[0] for word in sys.argv}
    if words & {"map", "train", "classify"} and words & {"-t", "--training", "--aoi", "--mask"}:
        _import_pyogrio_alone()
    try:
        cli(prog_name="rsclassify")
    finally:
        gc.freeze()  # spares the collections at exit


def _import_pyogrio_alone() -> None:
    """It imports these wherever they are installed, though reading into arrays needs none of them."""
    hidden = [name for name in ("geopandas", "pandas", "pyarrow", "pyproj") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("pyogrio")
    finally:
        for name in hidden:
            del sys.modules[name]
