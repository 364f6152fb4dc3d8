"""A multilayer perceptron with one hidden layer of rectifiers. scikit-learn fits it."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, load, maximum, store
from rsclassify.kernels.loading import kernel
from rsclassify.models.affine import Affine, transform
from rsclassify.models.classifier import Classifier, Recipe, require
from rsclassify.models.learning import Scaling, import_sklearn
from rsclassify.models.pixels import Pixels, aligned, fill_strip
from rsclassify.models.thinning import thinned, thinning_notes
from rsclassify.options import Fitting
from rsclassify.pool import single_threaded_blas
from rsclassify.samples import Samples

_MOST_PIXELS = 40_000
_UNITS, _BATCH, _MOST_EPOCHS, _MOST_STEPS = 100, 200, 400, 6000


@dataclass(frozen=True, eq=False)
class Perceptron(Classifier):
    kind = "perceptron"

    scaling: Scaling
    hidden: Affine
    output: Affine  # less the log of each class's share of the training pixels, which leaves room for priors

    def __post_init__(self) -> None:
        require(self.hidden.shape == (self.output.shape[1], len(self.scaling)), "layers that fit together")

    @property
    def shape(self) -> tuple[int, int]:
        return self.output.shape[0], len(self.scaling)

    def score(self, pixels: Pixels) -> np.ndarray:
        out, units = pixels.results(self.shape[0]), aligned((self.hidden.shape[0], LANES), np.float64)
        _feed_forward(self.scaling.source(pixels), pixels.strip(), self.hidden.terms, units, self.output.terms, out)
        return out


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    return Recipe(partial(_build, seed=fitting.seed), thinning_notes(samples, _MOST_PIXELS), refits=1)


def make_network(pixels: int, seed: int) -> Any:
    """The number of steps is bounded, so that training takes seconds however many pixels there are."""
    batch = min(_BATCH, pixels)
    return import_sklearn("neural_network", "mlp").MLPClassifier(
        (_UNITS,),
        alpha=0.01,
        batch_size=batch,
        learning_rate_init=0.003,
        max_iter=min(_MOST_STEPS * batch // pixels, _MOST_EPOCHS),
        n_iter_no_change=20,
        random_state=seed,
    )


def _build(samples: Samples, seed: int) -> Perceptron:
    samples = thinned(samples, _MOST_PIXELS)
    scaling, network = Scaling.of(samples.values), make_network(len(samples), seed)
    with single_threaded_blas(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")
        # scikit-learn takes Ctrl-C as a wish for the half-trained network.
        warnings.filterwarnings("error", "Training interrupted by user")
        try:
            network.fit(scaling.apply(samples.values).astype(np.float32), samples.labels)  # in two thirds of the time
        except UserWarning as warning:
            raise warning.__context__ or warning from None
    hidden, output, hidden_shifts, shifts = (
        part.astype(np.float64) for part in (*network.coefs_, *network.intercepts_)
    )
    if len(samples.legend) == 2:  # one output, the log-odds of the second class
        output, shifts = output * [0, 1], shifts * [0, 1]
    shares = samples.counts / len(samples)
    return Perceptron(scaling, Affine(hidden.T, hidden_shifts), Affine(output.T, shifts - np.log(shares)))


@kernel
def _feed_forward(source: Any, strip: Any, hidden: Any, units: Any, output: Any, out: Any) -> None:
    for first in range(0, out.shape[1], LANES):
        fill_strip(source, first, strip)
        transform(hidden, strip, units, 0)
        for unit in range(len(units)):
            store(units, unit * LANES, maximum(load(units, unit * LANES), 0))
        transform(output, units, out, first)
