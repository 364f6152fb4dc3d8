"""The steps in one call: from imagery and training areas to a model, or on to a map."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rsclassify.engine.classification import Job
from rsclassify.engine.encoding import output_names
from rsclassify.engine.prior_maps import check_prior_raster
from rsclassify.errors import InputError, OptionError, warn, warnings_to
from rsclassify.geo.maps import ClassMap
from rsclassify.geo.opening import as_scene
from rsclassify.geo.references import References
from rsclassify.geo.scene import Scene, spooled
from rsclassify.geo.sources import as_list, find_sources, lie_apart
from rsclassify.geo.writer import Destination
from rsclassify.models.fitting import fit
from rsclassify.models.methods.spectral_angle import angles_to
from rsclassify.models.model import Model
from rsclassify.models.stakes import prior_raster
from rsclassify.options import METHODS, Deciding, Fitting, Labelling, Reading, Running, Writing, check_keywords
from rsclassify.pool import Progress, Resources, single_threaded_blas
from rsclassify.rules import check_training, check_untrained
from rsclassify.sampling.scenes import sample_scenes
from rsclassify.staging import PathLike, check_outputs, write_file

MODEL_ENDING = "model.json"


def train(
    image: Any,
    training: Any = None,
    output: PathLike | None = None,
    progress: Progress | None = None,
    *,
    pool: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Model:
    """Sample and fit, and save the model if there is an `output`.

    Scenes of different places are pooled, and with `pool` so are those of one place, which otherwise are a stack.
    The options are those of `Reading` but `aoi`, `Labelling`, `Fitting` and `Running`.
    With a `library`, `training` is None.
    """
    check_keywords(options, Reading, Labelling, Fitting, Running)
    if options.get("aoi") is not None:
        raise OptionError("aoi crops a map, and training uses the whole scene. Drop it, or use mask and invert_mask.")
    check_training(training, Fitting.pick(options))
    check_prior_raster(options.get("priors"))
    scenes = [as_scene(each, options) for each in _training_images(image, pool)]
    inputs = [training, *options.values(), *(file for scene in scenes for file in scene.files)]
    check_outputs([Path(output)] if output else [], inputs, overwrite)
    model = _train(scenes, training, progress, options)
    if output:
        write_file(output, model.json, overwrite)
    return model


def map_scene(
    image: Any, training: Any, output: PathLike, progress: Progress | None = None, **options: Any
) -> ClassMap:
    """Train, then classify. The model is kept beside the map. The options are those of `train` and `classify`."""
    return train_and_map(image, training, output, progress, options)[1]


def train_and_map(
    image: Any, training: Any, output: PathLike, progress: Progress | None, options: dict[str, Any]
) -> tuple[Model, ClassMap]:
    check_keywords(options, Reading, Labelling, Fitting, Deciding, Writing, Running)
    fitting, deciding, wanted = Fitting.pick(options), Deciding.pick(options), Writing.pick(options)
    check_training(training, fitting)
    check_untrained(fitting, deciding, wanted)
    check_prior_raster(prior_raster(deciding))
    destination = replace(Destination.of(output, wanted), attachments={MODEL_ENDING: b""})
    scene = as_scene(image, options)
    destination = replace(destination, inputs=(training, *options.values(), *scene.files))
    destination.check(output_names(fitting.method, wanted))
    with spooled(scene) as scene, single_threaded_blas():  # once, rather than at each step
        model = _train([scene], training, progress, options)
        destination = replace(destination, attachments={MODEL_ENDING: model.json})
        job = Job.of(scene, model, deciding, wanted)
        return model, job.run(destination, Resources.of(Running.pick(options)), progress)


def _training_images(image: Any, pool: bool) -> list[Any]:
    if not pool and len(as_list(image)) < 2:
        return [image]
    passed_over: list[str] = []
    with warnings_to(passed_over.append):
        sources = find_sources(image)
    if not sources:
        raise InputError("No image was given. Give a raster, band files or a product folder.")
    if not (pool or any(source.scene for source in sources) or lie_apart(sources)):
        return [image]
    for message in passed_over:
        warn(message)
    return [source.image for source in sources]


def _train(scenes: list[Scene], training: Any, progress: Progress | None, options: dict[str, Any]) -> Model:
    if training is None:
        return _from_library(scenes[0], options)
    # Angles are neither reduced to components nor smoothed.
    samples = sample_scenes(scenes, training, progress, options, METHODS[Fitting.pick(options).method].posteriors)
    return fit(samples, workers=options.get("workers"), **Fitting.keywords(options))


def _from_library(scene: Scene, options: dict[str, Any]) -> Model:
    fitting = Fitting.pick(options)
    found = References.read(fitting.library, scene, Labelling.pick(options))
    classes = len(found.legend)
    return Model(
        method=fitting.method,
        legend=found.legend,
        bands=found.bands,
        counts=np.zeros(classes, np.int64),
        priors=np.full(classes, 1 / classes),
        classifier=angles_to(found.spectra, found.labels, found.legend),
        notes=(found.note,),
        settings=fitting.changed(),
    )
