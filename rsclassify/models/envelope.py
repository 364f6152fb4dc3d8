"""Where the training pixels lay, whatever the method, to tell when a scene is in other units than the model."""

from dataclasses import dataclass, replace

import numpy as np

from rsclassify.models.classifier import require
from rsclassify.models.gaussians import Gaussians
from rsclassify.models.pixels import Pixels
from rsclassify.models.thinning import spaced_members
from rsclassify.samples import Samples

_MOST_BANDS = 12
_MOST_PIXELS = 2000  # a class

# Over six real scenes and 690 crops of them, a model's own scene had a surprise of at most 1.6 and its nearest
# pixels within 0.8 standard deviations. A forgotten Sentinel-2 offset gave a surprise of 1.7 or more.
_POOR, _GROSS = 2.0, 8.0
_FLAT = 0.2  # contrast, against the tightest class

# Scale, offset, and what the scene then is.
_SLIPS = [
    (1e-4, 0.0, "reflectance times 10,000"),
    (1e4, 0.0, "reflectance from 0 to 1, and the model's was times 10,000"),
    (1.0, -1000.0, "Sentinel-2 with its offset of 1000 left in"),
    (1.0, 1000.0, "without the offset of 1000 that the model's Sentinel-2 scene had"),
    (1.0, -0.1, "Sentinel-2 with its offset of 0.1 left in"),
    (1.0, 0.1, "without the offset of 0.1 that the model's Sentinel-2 scene had"),
    (1e-4, -0.1, "stored Sentinel-2 numbers with their offset"),
    (1e4, 1000.0, "reflectance, and the model's was stored Sentinel-2 numbers with their offset"),
    (2.75e-5, -0.2, "stored Landsat Level-2 numbers"),
    (1 / 2.75e-5, 0.2 / 2.75e-5, "reflectance, and the model's was stored Landsat Level-2 numbers"),
]


@dataclass(frozen=True)
class Fit:
    """How well a sample of a scene sits among a model's classes."""

    nearest: float  # in standard deviations a band from the nearest class, for the nearest 1% of pixels
    typical: float  # the same for the median pixel
    surprise: float  # how much less likely the median pixel is than a class mean, in nats a band
    flat: bool  # the scene hardly varies
    slip: tuple[float, float, str] | None = None  # a usual mistake of units that explains the misfit

    @property
    def poor(self) -> bool:
        return self.surprise > _POOR

    @property
    def gross(self) -> bool:
        far = self.nearest > _GROSS or self.typical > 6 * _GROSS
        return far or (self.poor and self.flat) or self.slip is not None


@dataclass(frozen=True, eq=False)
class Envelope:
    bands: np.ndarray  # positions among the model's bands
    classes: Gaussians

    def __post_init__(self) -> None:
        require(self.bands.shape == self.classes.shape[1:], "an envelope over its bands")

    @classmethod
    def around(cls, samples: Samples) -> Envelope | None:
        chosen = spaced_members(samples, _MOST_PIXELS)
        varies = (samples.values != samples.values[chosen[0]])[chosen].any(axis=0)
        varied = [i for i, band in enumerate(samples.bands) if varies[i] and not band.categorical]
        if not varied:
            return None
        bands, counts = _spaced(np.array(varied)), np.minimum(samples.counts, _MOST_PIXELS)
        values = samples.values[np.ix_(chosen, bands)]
        members = np.split(values, np.cumsum(counts)[:-1])
        covariances = np.array([np.cov(rows.T, bias=True).reshape(len(bands), -1) for rows in members])
        means = np.array([rows.mean(axis=0) for rows in members])
        return cls(bands, Gaussians(means, covariances + _widening(counts, values.var(axis=0))))

    @classmethod
    def of_moments(cls, counts: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Envelope:
        bands = _spaced(np.arange(means.shape[1]))
        means, covariances = means[:, bands], covariances[:, bands][:, :, bands]
        squares = (means - np.average(means, 0, counts)) ** 2 + np.diagonal(covariances, axis1=1, axis2=2)
        return cls(bands, Gaussians(means, covariances + _widening(counts, np.average(squares, 0, counts))))

    def measure(self, pixels: Pixels) -> Fit:
        """Distance alone is no test, because one broad class, such as town, is near to almost anything."""
        pixels = pixels.take_bands(self.bands)
        fit = self._fit(pixels, 1.0, 0.0)
        if fit.surprise < 1 and not fit.flat:
            return fit
        converted = {slip: self._fit(pixels, *slip[:2]) for slip in _SLIPS}
        # The logarithm of the scale makes densities in different units comparable.
        gains = {slip: fit.surprise - other.surprise + np.log(slip[0]) for slip, other in converted.items()}
        causes = [
            slip
            for slip, other in converted.items()
            if not (other.poor or other.flat) and gains[slip] > max(1, other.surprise)
        ]
        return replace(fit, slip=min(causes, key=lambda slip: round(converted[slip].surprise, 1), default=None))

    def _fit(self, pixels: Pixels, scale: float, offset: float) -> Fit:
        pixels = replace(pixels, scale=pixels.scale * scale, offset=pixels.offset * scale + offset)
        distances, bands = self.classes.distances(pixels), len(self.bands)
        nearest, typical = np.quantile(np.sqrt(distances.min(axis=0) / bands), [0.01, 0.5])
        breadths = np.linalg.slogdet(self.classes.covariances)[1]
        surprise = (np.median((distances + breadths[:, None]).min(axis=0)) - np.median(breadths)) / (2 * bands)
        tightest = np.sqrt(np.diagonal(self.classes.covariances, axis1=1, axis2=2).min(axis=0))
        flat = np.median(pixels.values().std(axis=1) / tightest) < _FLAT
        return Fit(float(nearest), float(typical), float(surprise), bool(flat))


def _spaced(bands: np.ndarray) -> np.ndarray:
    return bands[np.linspace(0, len(bands) - 1, min(len(bands), _MOST_BANDS)).round().astype(int)]


def _widening(counts: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Polygons show less of a class than a whole scene does, and the fewer the pixels the less."""
    return (0.003 + 1 / counts[:, None, None]) * np.diag(variances)
