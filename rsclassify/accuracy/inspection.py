"""Checking training areas before a run."""

from contextlib import closing
from itertools import count
from typing import Any

import numpy as np

from rsclassify.accuracy.cross_validation import compare_methods, cross_validate, fit_options, guarded_folds
from rsclassify.accuracy.findings import warnings_kept
from rsclassify.accuracy.inspection_tables import Inspection
from rsclassify.accuracy.options import Inspecting
from rsclassify.accuracy.separability import Separability, mutual_information
from rsclassify.accuracy.suspects import find_suspects
from rsclassify.errors import InputError, OptionError, listing, warn, warnings_to
from rsclassify.geo.labels import open_labels
from rsclassify.geo.opening import as_scene
from rsclassify.geo.scene import Scene
from rsclassify.geo.vectors import is_vector
from rsclassify.models.fitting import fit
from rsclassify.models.stakes import class_priors, is_raster
from rsclassify.options import Fitting, Labelling, Reading, Running, check_keywords
from rsclassify.pool import Progress, fitting_on, single_threaded_blas
from rsclassify.rules import check_fitting
from rsclassify.samples import Samples
from rsclassify.sampling.scenes import sample

__all__ = ["Inspection", "inspect"]


def inspect(image: Any, training: Any = None, progress: Progress | None = None, **options: Any) -> Inspection:
    """Check the training areas on a `Scene`, or on what `open_scene` takes. `Samples` alone will do, without pictures.

    The options are those of `Reading`, `Labelling`, `Fitting`, `Inspecting` and `Running`.
    """
    bare = isinstance(image, Samples)
    check_keywords(options, Fitting, Inspecting, Running, *(() if bare else (Reading, Labelling)))
    if bare != (training is None):
        raise OptionError("Give an image and its training areas, or else Samples alone.")
    fitting, inspecting = Fitting.pick(options), Inspecting.pick(options)
    check_fitting(fitting)
    with warnings_kept() as warnings:
        scene = None if bare else as_scene(image, options)
        labelling = Labelling.keywords(options) | Running.keywords(options)
        samples = sample(scene, training, progress, **labelling) if scene else image
        with single_threaded_blas(), fitting_on(Running.pick(options).workers):
            found = _validate(samples, fitting, inspecting, progress)
    given = (scene.reading.changed() if scene else {}) | Labelling.pick(options).changed() | fitting.changed()
    return Inspection(
        scene=scene,
        samples=samples,
        outlines=_outlines(scene, training, Labelling.pick(options)) if scene and is_vector(training) else None,
        separability=Separability.of(samples),
        information=mutual_information(samples),
        settings=samples.source | {"method": fitting.method, "folds": inspecting.folds, "seed": fitting.seed} | given,
        warnings=tuple(warnings),
        inputs=(training, *options.values(), *(scene.files if scene else ())),
        **found,
    )


def _validate(samples: Samples, fitting: Fitting, inspecting: Inspecting, progress: Progress | None) -> dict[str, Any]:
    """Samples that cannot be fitted or validated are still worth describing, so that is a warning."""
    options, folds, steps = (
        fit_options(samples, fitting),
        guarded_folds(samples, inspecting.folds, fitting.seed),
        count(1),
    )
    if is_raster(fitting.priors):
        warn("The prior raster plays no part in validation, which takes equal priors.")
    if fitting.priors is not None and not is_raster(fitting.priors):
        class_priors(fitting.priors, samples.legend, samples.totals)  # a faulty table is an error, not a finding

    def step() -> None:
        if progress:
            progress("Validating", next(steps), len(folds))

    found: dict[str, Any] = {}
    try:
        found["model"] = fit(samples, **options)
        found["validation"] = validation = cross_validate(samples, folds, fitting, step)
        found["suspects"] = find_suspects(samples, validation)
        if untested := np.array(validation.matrix.legend.names, object)[~validation.matrix.counts.any(axis=0)].tolist():
            warn(f"Too little to hold any out, so not validated: {listing(map(repr, untested))}. Add training areas.")
    except InputError as error:
        warn(f"There is no cross-validation. {error}")
    if inspecting.compare:
        found["ranking"], found["skipped"] = compare_methods(samples, folds, fitting, progress)
    return found


def _outlines(scene: Scene, training: Any, labelling: Labelling) -> np.ndarray:
    """In the order of the samples' features. Sampling has already given the warnings."""
    with warnings_to(lambda message: None), closing(open_labels(training, scene.whole, labelling)) as labels:
        return labels.outlines.geometries
