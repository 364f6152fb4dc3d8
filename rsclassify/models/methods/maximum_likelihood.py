"""Gaussian maximum likelihood: each class has its own mean and covariance."""

import math
from functools import partial

import numpy as np

from rsclassify.models.classifier import Recipe
from rsclassify.models.covariance import SINGULAR, Moments, invertible, textbook_moments
from rsclassify.models.gaussians import Gaussians
from rsclassify.models.methods.linear import Discriminants
from rsclassify.models.projection import behind
from rsclassify.models.regularization import choose_setting, shrink
from rsclassify.models.tails import Tails
from rsclassify.options import Fitting
from rsclassify.samples import Samples

_FEW = 16  # bands, beyond which a shared covariance is worth storing and scoring once
_ENOUGH = 3  # pixels a band, in all, for the pooled covariance to need no help


def choose(samples: Samples, fitting: Fitting) -> Recipe:
    bands = len(samples.bands)
    # An amount that is lost in rounding is none.
    if fitting.regularize == "none" or (fitting.regularize != "auto" and fitting.regularize < SINGULAR):
        freedom = np.maximum(samples.counts - 1, bands)  # building refuses a class that has less
        return Recipe(_build_textbook, (), Tails.hotelling(samples.counts, freedom, bands), densities=True)
    if fitting.regularize != "auto":
        note = f"Covariances were regularised by {fitting.regularize:g} towards the pooled one."
        sound = len(samples) - len(samples.legend) >= _ENOUGH * bands and invertible(Moments.of(samples).pooled())
        return Recipe(partial(_build_by_amount, amount=fitting.regularize, sound=sound), (note,), densities=True)
    setting = choose_setting(samples, fitting.components or fitting.select)
    notes = *setting.describe_size(bands), setting.describe_strength(), *setting.describe_scarce(samples)
    if setting.size == bands:
        return _recipe(samples, bands, setting.strength, notes, setting.basis.noise())
    return behind(setting.components, _recipe(samples, setting.size, setting.strength, notes))


def _recipe(
    samples: Samples, size: int, strength: float, notes: tuple[str, ...] = (), noise: np.ndarray | None = None
) -> Recipe:
    if strength == math.inf and size > _FEW:
        return Recipe(partial(_build_linear, noise=noise), notes)
    tails = None if strength else Tails.hotelling(samples.counts, samples.counts - 1, size)
    return Recipe(partial(_build, strength=strength, noise=noise), notes, tails, densities=True)


def _build(samples: Samples, strength: float, noise: np.ndarray | None) -> Gaussians:
    moments = Moments.of(samples)
    return Gaussians(moments.means, np.broadcast_to(shrink(moments, strength, noise), moments.covariances.shape))


def _build_textbook(samples: Samples) -> Gaussians:
    moments = textbook_moments(samples)
    return Gaussians(moments.means, moments.covariances)


def _build_linear(samples: Samples, noise: np.ndarray | None) -> Discriminants:
    moments = Moments.of(samples)
    return Discriminants(moments.means, shrink(moments, math.inf, noise)[0])


def _build_by_amount(samples: Samples, amount: float, sound: bool) -> Gaussians:
    moments = Moments.of(samples)
    return Gaussians(moments.means, moments.shrunk(amount, moments.pooled() if sound else moments.steady_pooled()))
