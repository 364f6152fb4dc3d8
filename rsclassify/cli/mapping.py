"""The commands of the main job."""

from dataclasses import dataclass
from typing import Any

import click

import rsclassify as rs
from rsclassify.cli.commands import command, path_option
from rsclassify.errors import OptionError
from rsclassify.options import Deciding, Fitting, Labelling, Reading, Running, Writing
from rsclassify.tables import Result, Table

IMAGES = click.Argument(["images"], nargs=-1, required=True, metavar="IMAGE...")
TRAINING = path_option("training", "Polygons, points or a label raster.")
TRAINING_OR_LIBRARY = path_option("training", "Polygons, points or a label raster; not needed with --library.", False)
MODEL = path_option("model", "A model from `train` or `map`, or GRASS signatures.")
MAP = path_option("output", "The map to write, such as map.tif.")
OVERWRITE = click.Option(["--overwrite"], is_flag=True, help="Replace existing outputs.")


@dataclass(frozen=True, repr=False)
class Outcome(Result):
    """Several results as one."""

    shown: list[Table]
    plain: dict[str, Any]

    def tables(self) -> list[Table]:
        return self.shown

    def to_dict(self) -> dict[str, Any]:
        return self.plain


@command(
    "map",
    [IMAGES, TRAINING_OR_LIBRARY, MAP],
    Labelling,
    Reading,
    Fitting,
    Deciding,
    Writing,
    Running,
    without=["allow_mismatch"],
)
def map_(images: tuple[str, ...], training: str | None, output: str, progress: Any, **options: Any) -> Result:
    """Train on an image, then classify it.

    IMAGE is one multiband file, several band files, or a product's folder or archive. Beside the map go its
    posterior bands and the model.
    """
    from rsclassify.workflow import train_and_map

    model, cover = train_and_map(images, training, output, progress, options)
    return Outcome([model.summary(), *cover.tables()], {**cover.to_dict(), "model": model.to_dict()})


NEW_MODEL = path_option("output", "The model to write, such as model.json.")
POOL = click.Option(
    ["--pool"], is_flag=True, help="Pool the samples of scenes of one place, which otherwise are a stack."
)


@command(
    "train",
    [IMAGES, TRAINING_OR_LIBRARY, NEW_MODEL, POOL, OVERWRITE],
    Labelling,
    Reading,
    Fitting,
    Running,
    without=["aoi"],
)
def train(images: tuple[str, ...], training: str | None, output: str, progress: Any, **options: Any) -> Result:
    """Fit a model, to classify other scenes with.

    Scenes of different places are pooled under the one file of training areas.
    """
    model = rs.train(images, training, output, progress, **options)
    return Outcome([model.summary()], {"model": output, **model.to_dict()})


@command("classify", [IMAGES, MODEL, MAP], Reading, Deciding, Writing, Running, without=["categorical"])
def classify(images: tuple[str, ...], model: str, output: str, progress: Any, **options: Any) -> Result:
    """Map an image with a saved model.

    The model's bands are found by name, role or wavelength, in any order.
    """
    return rs.classify(images, model, output, progress, **options)


@command("info", [click.Argument(["images"], nargs=-1, required=True, metavar="IMAGE... | MODEL | MAP")], Reading)
def info(images: tuple[str, ...], progress: Any, **options: Any) -> Result:
    """Show how an image is read, or what a model or map holds."""
    from rsclassify.geo.maps import is_our_map
    from rsclassify.models.model import is_model

    first = images[0]
    holds_model = is_model(first)
    if len(images) > 1 or not (holds_model or is_our_map(first)):
        return rs.open_scene(images, **options)
    if options:
        raise OptionError(f"{first} is no image, so the options for reading one do not apply. Drop them.")
    if holds_model:
        return rs.load_model(first)
    cover = rs.open_map(first)
    facts = [
        ["nodata", cover.nodata],
        ["unclassified", cover.unclassified],
        *cover.settings.items(),
        ["fingerprint", cover.fingerprint],
    ]
    return Outcome(
        [*cover.tables(), Table("Record", [], [[name, str(value)] for name, value in facts])], cover.to_dict()
    )


COMMANDS = [map_, train, classify, info]
