"""From samples to a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from rsclassify.bands import measured_bands
from rsclassify.errors import InputError, OptionError, listing, plural
from rsclassify.models.calibration import calibrate
from rsclassify.models.categories import with_categories
from rsclassify.models.classifier import Recipe
from rsclassify.models.contrast import find_contrast
from rsclassify.models.envelope import Envelope
from rsclassify.models.model import Model
from rsclassify.models.projection import behind, project
from rsclassify.models.regularization import choose_setting
from rsclassify.models.selection import select_bands
from rsclassify.models.stakes import class_priors, is_raster, lasting_path
from rsclassify.options import METHODS, Fitting, Running
from rsclassify.pool import fitting_on, single_threaded_blas
from rsclassify.rules import check_fitting
from rsclassify.samples import Samples


def fit(
    samples: Samples | np.ndarray, labels: Any = None, groups: Any = None, *, workers: int | None = None, **options: Any
) -> Model:
    """Fit to `Samples`, or to (pixels, bands) values with a code or name for each pixel.

    `groups` tells which of those pixels share a polygon, for validation. The options are those of `Fitting`.
    """
    fitting = Fitting.only(options)
    check_fitting(fitting)
    if not isinstance(samples, Samples):
        samples = Samples.from_arrays(samples, labels, groups)
    elif labels is not None:
        raise OptionError(
            "Samples carry their own labels. Give options by keyword, as in fit(samples, method='linear')."
        )
    if len(samples.legend.merged) < 2:
        raise InputError(
            f"There is only one class, '{samples.legend.merged[0].name}'. "
            "Add training areas for what else the scene holds."
        )
    on_raster = is_raster(fitting.priors)
    priors = class_priors(
        "equal" if on_raster or fitting.priors is None else fitting.priors, samples.legend, samples.totals
    )
    # The matrices are small: BLAS's threads would mostly wait for each other, and its rounding would vary with cores.
    with single_threaded_blas(), fitting_on(Running(workers).workers):
        return _fit(samples, fitting, priors, lasting_path(fitting.priors) if on_raster else None)


def _fit(samples: Samples, fitting: Fitting, priors: np.ndarray, prior_raster: str | None) -> Model:
    samples, selection = narrow(samples, fitting)
    recipe = choose_recipe(samples, fitting)
    classifier = recipe.build(samples)
    calibration = calibrate(samples, recipe, classifier, temper=fitting.calibrate and fitting.regularize != "none")
    return Model(
        method=fitting.method,
        legend=samples.legend,
        bands=samples.bands,
        counts=samples.totals,
        priors=priors,
        classifier=classifier,
        temperature=calibration.temperature,
        doubt=calibration.doubt,
        prior_raster=prior_raster,
        notes=selection + recipe.notes + calibration.notes,
        settings=samples.source | fitting.changed(),
        tails=calibration.tails,
        envelope=Envelope.around(samples),
        contrast=find_contrast(samples) if classifier.probabilistic else None,
        footprints=samples.footprints,
    )


def narrow(samples: Samples, fitting: Fitting) -> tuple[Samples, tuple[str, ...]]:
    """The samples in only the bands that `select` keeps, and a note of them. Categorical bands are kept besides."""
    if not fitting.select:
        return samples, ()
    numeric = METHODS[fitting.method].sees_categories
    offered = list(range(len(samples.bands))) if numeric else measured_bands(samples.bands)
    if fitting.select > len(offered):
        raise OptionError(f"--select {fitting.select} is more than the {plural(len(offered), 'band')} to choose from.")
    chosen = [offered[index] for index in select_bands(samples.take_bands(offered), fitting.select)]
    kept = [index for index in range(len(samples.bands)) if index in chosen or index not in offered]
    note = f"Selected by separability, best first: {listing((samples.bands[index] for index in chosen), 30)}."
    return samples.take_bands(kept), (note,)


def choose_recipe(samples: Samples, fitting: Fitting) -> Recipe:
    """From samples that have been through `narrow`."""
    method = METHODS[fitting.method]
    choose = partial(import_module(f"rsclassify.models.methods.{method.module}").choose, fitting=fitting)
    if fitting.components:
        choose = partial(_on_components, choose=choose, size=fitting.components)
    return choose(samples) if method.sees_categories else with_categories(samples, choose)


def _on_components(samples: Samples, choose: Callable[[Samples], Recipe], size: int) -> Recipe:
    components = choose_setting(samples, size).components
    if size > components.size:
        raise OptionError(
            f"--components {size} is too many: the training data vary in {plural(components.size, 'direction')} "
            f"of the {plural(len(samples.bands), 'band')}. Ask for fewer."
        )
    recipe = choose(project(samples, components.projection, with_pairs=True))
    note = f"Reduced {plural(len(samples.bands), 'band')} to {plural(size, 'noise-whitened (MNF) component')}."
    return behind(components, replace(recipe, notes=(note, *recipe.notes)))
