"""From imagery and training areas, a model or a spectral library, to the fraction of each class in each pixel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rsclassify.engine.suitability import check_units, glimpse, judge_fit, measure_fit
from rsclassify.engine.unmixing import Fractions, find_members, write_fractions
from rsclassify.errors import InputError, OptionError, listing, warn
from rsclassify.geo.labels import settle_legend
from rsclassify.geo.opening import as_scene
from rsclassify.geo.references import References
from rsclassify.geo.scene import Scene
from rsclassify.geo.writer import Destination
from rsclassify.legend import Legend
from rsclassify.models.endmembers import Endmembers, check_count
from rsclassify.models.fitting import fit
from rsclassify.models.model import Model, as_model
from rsclassify.models.purity import purest_pixels
from rsclassify.options import Fitting, Labelling, Reading, Running, Saving, check_keywords, flag_of
from rsclassify.pool import Progress, Resources
from rsclassify.rules import check_fitting
from rsclassify.sampling.scenes import sample
from rsclassify.staging import PathLike

_BRIGHTER, _DARKER = 5, 30  # factors between a scene and its brightest endmember that tell of other units


def unmix(
    image: Any,
    output: PathLike,
    progress: Progress | None = None,
    *,
    training: Any = None,
    model: Model | PathLike | None = None,
    library: PathLike | None = None,
    allow_mismatch: bool = False,
    **options: Any,
) -> Fractions:
    """Write a band of fractions for each class, and one of residuals. Give one of `training`, `model` and `library`.

    The options are those of `Reading`, `Labelling`, `Saving` and `Running`, and with `training` also of `Fitting`.
    """
    check_keywords(options, Reading, Labelling, Fitting, Saving, Running)
    _check_sources(training, model, library, Fitting.pick(options))
    labelling, resources = Labelling.pick(options), Resources.of(Running.pick(options))
    destination, scene = Destination.of(output, Saving.pick(options)), as_scene(image, options)
    destination = replace(destination, inputs=(training, model, library, *options.values(), *scene.files))
    destination.check([""])
    if training is not None:
        scene, endmembers = _from_training(scene, training, progress, options)
    elif model is not None:
        model = as_model(model)
        scene, endmembers = _from_model(scene, model, labelling, allow_mismatch, resources, progress)
    else:
        scene, endmembers = _from_library(scene, library, labelling)
        if not allow_mismatch:
            _check_brightness(scene, endmembers, resources)
    return write_fractions(scene, endmembers, destination, resources, progress)


def _check_sources(training: Any, model: Any, library: Any, fitting: Fitting) -> None:
    if sum(source is not None for source in (training, model, library)) != 1:
        raise OptionError("Endmembers come from one of --training, --model and --library. Give exactly one.")
    for name in fitting.changed():
        if training is None or name == "priors":
            flag = flag_of(name, getattr(Fitting, name))
            raise OptionError(f"{flag} has no bearing on these endmembers. Drop it.")
    check_fitting(fitting)


def _from_training(scene: Scene, training: Any, progress: Progress | None, options: Any) -> tuple[Scene, Endmembers]:
    samples = sample(scene, training, progress, **Labelling.keywords(options), **Running.keywords(options))
    check_count(len(samples.legend), len(_mixing(scene)))
    model = fit(samples, workers=options.get("workers"), **Fitting.keywords(options))
    values = samples.values[:, [index for index, band in enumerate(samples.bands) if band in model.bands]]
    members = {position: values[samples.labels == position] for position in range(len(model.legend))}
    return _purest(scene.with_bands(model.bands), model, members, model.legend)


def _from_model(
    scene: Scene, model: Model, labelling: Labelling, mismatch: bool, resources: Resources, progress: Progress | None
) -> tuple[Scene, Endmembers]:
    """The endmembers are the scene's own, from all of it, so that they do not depend on the area that is unmixed."""
    scene, (legend, places) = scene.with_bands(model.bands), settle_legend(model.legend, labelling, "The model")
    if labelling.legend is None:
        legend = Legend(tuple(entry for entry, place in zip(model.legend, places, strict=True) if place >= 0))
    check_count(len(legend), len(_mixing(scene)))
    if not mismatch:
        check_units(scene, model)
    if found := measure_fit(scene.uncropped, model, resources.workers):
        judge_fit(found, scene.name, mismatch)
    pixels = find_members(scene.uncropped, model, resources, progress)
    order = [places.index(place) for place in range(len(legend))]
    if absent := [f"'{model.legend[position].name}'" for position in order if not len(pixels[position])]:
        warn(f"{scene.name} has no typical pixel of {listing(absent)}, so the fractions are of the other classes.")
    present = Legend(tuple(entry for entry, position in zip(legend, order, strict=True) if len(pixels[position])))
    return _purest(scene, model, {position: pixels[position] for position in order if len(pixels[position])}, present)


def _purest(scene: Scene, model: Model, members: dict[int, np.ndarray], legend: Legend) -> tuple[Scene, Endmembers]:
    """`members` are, for each class of the legend, its position in the model and its pixels."""
    if len(legend) < 2:
        raise InputError(f"Unmixing needs two or more classes that {scene.name} holds. Use --training or --library.")
    spectra = np.array([np.median(purest_pixels(model, values, k), axis=0) for k, values in members.items()])
    mixing = _mixing(scene)
    return _narrowed(scene, mixing), Endmembers(legend, spectra[:, mixing])


def _from_library(scene: Scene, library: Any, labelling: Labelling) -> tuple[Scene, Endmembers]:
    """Spectra of one name are averaged."""
    found = References.read(library, _narrowed(scene, _mixing(scene)), labelling)
    spectra = np.array([found.spectra[found.labels == position].mean(axis=0) for position in range(len(found.legend))])
    covered = [index for index, band in enumerate(scene.bands) if band in found.bands]
    return _narrowed(scene, covered), Endmembers(found.legend, spectra)


def _mixing(scene: Scene) -> list[int]:
    """The bands in which a pixel is the sum of its parts, as terrain and categories are not."""
    if mixing := [index for index, layer in enumerate(scene.layers) if layer.spectral]:
        return mixing
    raise InputError(f"{scene.name} has no spectral band to unmix. Add imagery.")


def _narrowed(scene: Scene, positions: Sequence[int]) -> Scene:
    return replace(scene, layers=tuple(scene.layers[index] for index in positions))


def _check_brightness(scene: Scene, endmembers: Endmembers, resources: Resources) -> None:
    pixels = glimpse(scene.uncropped, resources.workers)
    if pixels is None:
        return
    typical, bright = np.quantile(abs(pixels.values()).mean(axis=0), [0.5, 0.99])
    brightest = abs(endmembers.spectra).mean(axis=1).max()
    if typical > _BRIGHTER * brightest or bright < brightest / _DARKER:
        raise InputError(
            f"The values of {scene.name} are typically {typical:.3g}, and those of the library's brightest spectrum "
            f"{brightest:.3g}, so they seem to be in different units. Set --scale (0.0001 for reflectance times "
            "10,000), rescale the library, or add --allow-mismatch if you are sure."
        )
