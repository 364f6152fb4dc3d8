"""A classifier that works on a few combinations of the bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rsclassify.bands import Band, numbered_bands
from rsclassify.legend import Legend
from rsclassify.models.affine import Affine
from rsclassify.models.classifier import Classifier, Estimate, Reach, Recipe, require
from rsclassify.models.components import Components
from rsclassify.models.holdout import Holdout
from rsclassify.models.pixels import Pixels
from rsclassify.samples import Samples
from rsclassify.tables import Table


@dataclass(frozen=True, eq=False)
class Projected(Classifier):
    kind = "projected"

    projection: Affine
    classifier: Classifier

    def __post_init__(self) -> None:
        require(self.classifier.shape[1] == self.projection.shape[0], "parameters for each component")
        require(self.classifier.probabilistic, "likelihoods of the components")

    @property
    def shape(self) -> tuple[int, int]:
        return self.classifier.shape[0], self.projection.shape[1]

    def score(self, pixels: Pixels) -> np.ndarray:
        return self.classifier.score(self._components(pixels))

    def estimate(self, pixels: Pixels, reach: Reach | None = None) -> Estimate | None:
        # Where the classifier has no estimate to give, projecting for it would be wasted.
        if type(self.classifier).estimate is Classifier.estimate:
            return None
        return self.classifier.estimate(self._components(pixels), reach)

    def rescore(self, pixels: Pixels, rough: np.ndarray) -> np.ndarray:
        return self.classifier.rescore(self._components(pixels), rough)

    def distances(self, pixels: Pixels) -> np.ndarray | None:
        return self.classifier.distances(self._components(pixels))

    def tables(self, legend: Legend, bands: Sequence[Band]) -> list[Table]:
        names = [f"MNF {number}" for number in range(1, self.projection.shape[0] + 1)]
        named = [replace(band, name=name) for band, name in zip(numbered_bands(len(names)), names, strict=True)]
        return self.classifier.tables(legend, named)

    def _components(self, pixels: Pixels) -> Pixels:
        return Pixels.of(self.projection.apply(pixels))


def project(samples: Samples, projection: Affine, with_pairs: bool = False) -> Samples:
    pairs = None
    if with_pairs and samples.pairs is not None:
        pairs = projection.of(samples.pairs.reshape(-1, len(samples.bands))).reshape(len(samples.pairs), 2, -1)
    bands = numbered_bands(projection.shape[0])
    return replace(samples, values=projection.of(samples.values), pairs=pairs, bands=bands)


def projected_rounds(holdout: Holdout, components: Components) -> Iterator[tuple[Samples, np.ndarray, np.ndarray]]:
    """`Holdout.rounds`, in components."""
    if components.from_scene:
        yield from replace(holdout, samples=project(holdout.samples, components.projection)).rounds()
        return
    for rest, values, places in holdout.rounds():
        renewed = components.renew(rest)
        yield project(rest, renewed), renewed.of(values), places


def behind(components: Components, recipe: Recipe) -> Recipe:
    """A recipe for the bands, from one for their components."""

    def build(samples: Samples) -> Projected:
        renewed = components.renew(samples)
        return Projected(renewed, recipe.build(project(samples, renewed)))

    return replace(recipe, build=build)
