"""What every method provides. A classifier only scores: the decision step makes labels and posteriors of that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rsclassify.bands import Band
from rsclassify.legend import Legend
from rsclassify.models.pixels import Pixels
from rsclassify.models.tails import Tails
from rsclassify.samples import Samples
from rsclassify.tables import Table

KINDS: dict[str, type[Classifier]] = {}


@dataclass(frozen=True, eq=False)
class Estimate:
    """Float32 scores, each within `absolute + relative * |score|` of the float64 one, up to a term for each pixel.

    Unless `relative` is zero, none is positive.
    """

    scores: np.ndarray  # (classes, pixels)
    absolute: np.ndarray  # (classes,)
    relative: np.ndarray
    caution: float  # how many times the bound exceeds the errors that occur
    offset: float = 0.0  # that term, a constant, which scores that are log-densities must tell


@dataclass(frozen=True)
class Reach:
    """How far below a pixel's best a log-likelihood still counts: `gap`, plus `widening` times the best's shortfall."""

    gap: float
    widening: float = 0.0
    typical: float = 0.0  # from which the best falls short


class Classifier(ABC):
    """A frozen dataclass whose fields are arrays, numbers, text, other such dataclasses, or tuples of them.

    The model file stores those fields under the class's `kind`, so a stored kind and its fields never change meaning.
    Kernels check no bounds: `__post_init__` must `require` all that they rely on.
    """

    kind: ClassVar[str]
    probabilistic: ClassVar[bool] = True  # if not, scores are the cosines of angles

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Classes and bands."""

    @abstractmethod
    def score(self, pixels: Pixels) -> np.ndarray:
        """A new C-contiguous float64 (classes, pixels) array of finite log-likelihoods, up to a term for each pixel."""

    def estimate(self, pixels: Pixels, reach: Reach | None = None) -> Estimate | None:
        """The scores, faster and roughly; pixels that are too close to call go to `rescore`.

        A score that is out of `reach` may be given as any lower one.
        """
        return None

    def rescore(self, pixels: Pixels, rough: np.ndarray) -> np.ndarray:
        """As `score`, but a class that the (classes, pixels) `rough` scores have given up may be left so."""
        return self.score(pixels)

    def leaders(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray] | None:
        """If quicker than scoring: the class of each pixel's highest score, and the pixels too close to call."""
        return None

    def distances(self, pixels: Pixels) -> np.ndarray | None:
        """Of Gaussian models: (classes, pixels) squared Mahalanobis distances."""
        return None

    def tables(self, legend: Legend, bands: Sequence[Band]) -> list[Table]:
        """Parameters that are worth reading."""
        return []


@dataclass(frozen=True)
class Recipe:
    """How to make a classifier once its settings are chosen, so that validation can remake it from other samples."""

    build: Callable[[Samples], Classifier]
    notes: tuple[str, ...] = ()  # what was chosen, in whole sentences
    tails: Tails | None = None  # where theory gives them, as for a textbook Gaussian estimate
    densities: bool = False  # scores lack no term for each pixel, so low ones tell of an outlier
    refits: int = 5  # the folds that calibration can afford


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"expected {what}")


def by_chunks(function: Callable[[Pixels], Any], values: np.ndarray, classes: int) -> np.ndarray:
    """A classifier's `score` or `distances` of (pixels, bands) values, as (pixels, classes)."""
    parts = [function(chunk) for chunk in Pixels.of(values.T).chunks(classes)]
    return np.concatenate(parts, axis=1).T[: len(values)] if parts else np.empty((0, classes))
