"""The classes in band space: signatures, and two-band scatter with ellipses and decision regions."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap

from rsclassify.accuracy.assessment import Assessment
from rsclassify.accuracy.cross_validation import predict
from rsclassify.accuracy.inspection import Inspection
from rsclassify.accuracy.separability import measured
from rsclassify.bands import Band, pick_bands
from rsclassify.errors import InputError, OptionError, RsclassifyError, warnings_to
from rsclassify.legend import Legend
from rsclassify.models.covariance import Moments, log_densities, moments, standardise
from rsclassify.models.fitting import fit
from rsclassify.models.gaussians import Gaussians
from rsclassify.models.selection import select_bands
from rsclassify.models.thinning import thin
from rsclassify.report.charts import band_places
from rsclassify.report.drawing import Picture, darker, short, styled
from rsclassify.report.previews import Preview, model_beside, preview
from rsclassify.samples import Samples

_RADIUS = np.sqrt(-2 * np.log(0.05))  # standard deviations that hold 95% of a normal distribution in two bands
_ALIKE = 0.8  # the correlation above which two bands make a poor picture
_MOST_DOTS, _MESH = 4000, 500


@dataclass(frozen=True, eq=False)
class Signatures:
    legend: Legend
    bands: tuple[Band, ...]
    moments: Moments
    subject: str  # what they were measured on
    samples: Samples | None = None
    method: str = "ml"  # that draws the decision regions

    @classmethod
    def of(cls, result: Assessment | Inspection, view: Preview | None) -> Signatures | None:
        """From the training pixels; for a map, from its scene or else its Gaussian model, if either is at hand."""
        if isinstance(result, Inspection):
            return cls._measure(result.samples, "the training pixels", result.settings["method"])
        if view and view.spectra:
            return cls._measure(view.spectra, "the scene's pixels, by mapped class", "ml")
        model = model_beside(result.cover.ours)
        if model and isinstance(fitted := model.classifier, Gaussians):
            return cls(model.legend, model.bands, Moments(model.counts, fitted.means, fitted.covariances), "the model")
        return None

    @classmethod
    def _measure(cls, samples: Samples, subject: str, method: str) -> Signatures | None:
        samples = measured(samples)
        return (
            cls(samples.legend, samples.bands, Moments.of(samples), subject, samples, method) if samples.bands else None
        )

    def telling_pair(self) -> list[int]:
        """The best band alone, and its best partner among those that do not merely repeat it, which plot as a line."""
        if len(self.bands) == 2 or len(self.legend) < 2:
            return [0, len(self.bands) - 1]
        samples = thin(self.samples or self._simulated(), 500)
        (first,) = select_bands(samples, 1)
        likeness = abs(standardise(moments(samples.values)[1])[0][first])
        likeness[first] = np.inf
        offered = [first, *np.flatnonzero(likeness <= max(_ALIKE, likeness.min())).tolist()]
        return sorted(offered[index] for index in select_bands(samples.take_bands(offered), 2))

    def _simulated(self) -> Samples:
        random, size = np.random.default_rng(0), 500
        classes = zip(self.moments.means, self.moments.covariances, strict=True)
        values = np.concatenate([random.multivariate_normal(*normal, size, method="cholesky") for normal in classes])
        return Samples(values, np.arange(len(values)) // size, np.arange(len(values)), self.legend, self.bands)


def plot_signatures(result: Assessment | Inspection, image: Any = None) -> Picture:
    """Each class's mean spectrum, with one standard deviation either side."""
    return draw_signatures(_signatures(result, image))


def plot_scatter(result: Assessment | Inspection, bands: Any = None, image: Any = None) -> Picture:
    """Two `bands`, by default a telling pair, with each class's 95% ellipse and decision region."""
    found = _signatures(result, image)
    if len(found.bands) < 2:
        raise InputError("A scatter plot needs two bands, and there is one.")
    if bands is None:
        return draw_scatter(found, found.telling_pair())
    names = [bands] if isinstance(bands, str) else list(map(str, bands))
    pair = pick_bands(found.bands, [band.number for band in found.bands], names, "bands")
    if len(pair) != 2:
        raise OptionError(f"bands must name two bands, as in ['B04', 'B08'], not {len(pair)}.")
    return draw_scatter(found, pair)


@styled()
def draw_signatures(found: Signatures) -> Picture:
    picture = Picture(3.9)
    (axes,) = picture.panels()
    places = band_places(axes, found.bands)
    order, few = np.argsort(places, kind="stable"), len(places) <= 30
    # The lines break where bands are missing, as at the water-absorption wavelengths.
    steps = np.diff(places[order])
    gaps: Any = np.flatnonzero(steps > 4 * np.median(steps)) + 1 if len(steps) else []
    for entry, mean, covariance in zip(found.legend, found.moments.means, found.moments.covariances, strict=True):
        x, y, spread = (np.insert(v[order] * 1.0, gaps, np.nan) for v in (places, mean, np.sqrt(np.diag(covariance))))
        axes.fill_between(x, y - spread, y + spread, color=entry.colour, alpha=min(0.9 / len(found.legend), 0.2), lw=0)
        dots = {"marker": "o", "markersize": 5, "markerfacecolor": entry.colour} if few else {}
        axes.plot(x, y, color=darker(entry.colour), linewidth=1.7 if few else 1.1, **dots)
    units = {band.units for band in found.bands}
    axes.set_ylabel((units.pop() if len(units) == 1 else None) or "Value")
    axes.grid(axis="y")
    picture.add_key(found.legend.names, [entry.colour for entry in found.legend])
    return picture


@styled()
def draw_scatter(found: Signatures, pair: list[int]) -> Picture:
    classes = Moments(
        found.moments.counts, found.moments.means[:, pair], found.moments.covariances[:, pair][:, :, pair]
    )
    turn = np.linspace(0, 2 * np.pi, 121)
    factors = np.linalg.cholesky(classes.covariances + np.diag(classes.floor()))
    ellipses = classes.means[:, :, None] + _RADIUS * factors @ np.array([np.cos(turn), np.sin(turn)])
    low, high = ellipses.min(axis=(0, 2)), ellipses.max(axis=(0, 2))
    low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)
    picture = Picture(5.6)
    (axes,) = picture.panels()
    mesh = np.stack(np.meshgrid(*np.linspace(low, high, _MESH).T), axis=-1).reshape(-1, 2)
    winners, legend, rule = _regions(found, pair, classes, mesh)
    tints = ListedColormap([entry.colour for entry in legend])(winners.reshape(_MESH, _MESH), alpha=0.16)
    axes.imshow(
        tints, extent=(low[0], high[0], low[1], high[1]), origin="lower", aspect="auto", interpolation="bilinear"
    )
    if found.samples:
        dots = thin(found.samples, max(_MOST_DOTS // len(found.legend), 20))
        dots = dots.take(np.random.default_rng(0).permutation(len(dots)))
        colours = np.array([darker(entry.colour) for entry in found.legend])[dots.labels]
        axes.scatter(*dots.values[:, pair].T, s=5, c=colours, alpha=0.55, linewidths=0, rasterized=True)
    for entry, ellipse in zip(found.legend, ellipses, strict=True):
        axes.plot(*ellipse, color=darker(entry.colour), linewidth=1.6)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), title=f"Decision regions of {rule} in these two bands")
    axes.set(xlabel=short(str(found.bands[pair[0]])), ylabel=short(str(found.bands[pair[1]])))
    picture.add_key(found.legend.names, [entry.colour for entry in found.legend])
    return picture


def _regions(found: Signatures, pair: list[int], classes: Moments, mesh: np.ndarray) -> tuple[np.ndarray, Legend, str]:
    """By the inspected method where it can work in two bands, and otherwise by the ellipses' own normal densities."""
    if found.samples and found.method != "ml":
        with warnings_to(lambda message: None), suppress(RsclassifyError):
            flat = thin(found.samples.take_bands(pair), 1000)
            return predict(fit(flat, method=found.method), flat, mesh)[0], found.legend.merged, found.method
    covariances = classes.shrunk(classes.amounts(2) * (classes.counts < 10), classes.steady_pooled())
    densities = log_densities(mesh, classes.means, covariances + np.diag(classes.floor()), [2])[0]
    return densities.argmax(axis=0), found.legend, "maximum likelihood"


def _signatures(result: Assessment | Inspection, image: Any) -> Signatures:
    found = Signatures.of(result, preview(result, image) if isinstance(result, Assessment) else None)
    if found is None:
        raise InputError(
            "There are no spectra to draw. Give the scene as `image`, with a band that is not categorical."
        )
    return found
