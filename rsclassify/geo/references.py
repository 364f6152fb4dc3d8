"""A spectral library as a scene's sensor would see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rsclassify.bands import Band, band_key
from rsclassify.errors import InputError, listing, plural, warn
from rsclassify.geo.labels import settle_legend
from rsclassify.geo.libraries import Library, read_library
from rsclassify.geo.scene import Scene
from rsclassify.legend import Legend
from rsclassify.options import Labelling

_OFFSETS = np.linspace(-1.5, 1.5, 601)  # from a band's centre, in widths
_RESPONSE = 0.5 ** ((2 * _OFFSETS) ** 2)
_GAP_STEPS, _GAP_NANOMETRES = 5, 40  # a step that exceeds its neighbours by this factor, and this length, is a gap


@dataclass(frozen=True, eq=False)
class References:
    legend: Legend
    labels: np.ndarray  # (spectra,) positions in the legend
    spectra: np.ndarray  # (spectra, bands)
    bands: tuple[Band, ...]  # those of the scene that every spectrum covers
    note: str

    @classmethod
    def read(cls, source: Any, scene: Scene, labelling: Labelling) -> References:
        library = read_library(source, labelling.encoding)
        found = Legend.from_labels(library.names)
        legend, places = settle_legend(found, labelling, library.name)
        labels = np.array([places[found.index(name, library.name)] for name in library.names])
        if len(legend.merged) < 2:
            raise InputError(f"{library.name} has only one class, '{legend[0].name}'. Add what else the scene holds.")
        spectra = _at_bands(library, scene)[labels >= 0]
        covered = ~np.isnan(spectra).any(axis=0) & [not band.categorical for band in scene.bands]
        if (count := int(covered.sum())) < 2:
            raise InputError(
                f"The spectra of {library.name} together cover {plural(count, 'band')} of {scene.name}, which "
                f"has {listing(scene.bands)}. Check the wavelengths, or drop short spectra with --exclude-class."
            )
        if left := [band for band, kept in zip(scene.bands, covered, strict=True) if not kept]:
            warn(f"{library.name} does not cover {plural(len(left), 'band')}, which will not be used: {listing(left)}.")
        bands = tuple(band for band, kept in zip(scene.bands, covered, strict=True) if kept)
        note = f"The spectra are those of {Path(library.name).name}, in {plural(len(bands), 'band')}."
        return cls(legend, labels[labels >= 0], spectra[:, covered], bands, note)


def resample(wavelengths: np.ndarray, spectra: np.ndarray, bands: Sequence[Band]) -> np.ndarray:
    """(spectra, bands), NaN where a band is not covered. A band's response is a normal curve of its width."""
    order = np.argsort(wavelengths, kind="stable")
    wavelengths, spectra = _with_gaps(wavelengths[order], spectra[:, order])
    centres = np.array([band.wavelength or np.nan for band in bands])
    widths = np.array([band.width or 0.0 for band in bands])

    # Where the library was made for these bands, it must not be blurred a second time.
    apart = abs(wavelengths - centres[:, None])
    ready = (apart.min(axis=1) <= np.maximum(widths / 8, 0.5)) & ((apart <= widths[:, None] / 2).sum(axis=1) <= 3)
    centres, widths = np.where(ready, wavelengths[apart.argmin(axis=1)], centres), np.where(ready, 0, widths)

    places, found = centres[:, None] + widths[:, None] * _OFFSETS, np.full((len(spectra), len(bands)), np.nan)
    for row, spectrum in zip(found, spectra, strict=True):
        values = np.interp(places, wavelengths, spectrum, np.nan, np.nan)
        seen = ~np.isnan(values) @ _RESPONSE
        np.divide(np.nan_to_num(values) @ _RESPONSE, seen, out=row, where=seen > 0.45 * _RESPONSE.sum())
    return found


def _with_gaps(wavelengths: np.ndarray, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a missing channel wherever a stretch was cut out, such as a water band, so that nothing is made up there."""
    steps = np.diff(wavelengths)
    beside = np.maximum(steps[:-2], steps[2:])
    gaps = 2 + np.flatnonzero(steps[1:-1] > np.maximum(_GAP_STEPS * beside, _GAP_NANOMETRES))
    middles = wavelengths[gaps] - steps[gaps - 1] / 2
    return np.insert(wavelengths, gaps, middles), np.insert(spectra, gaps, np.nan, axis=1)


def _at_bands(library: Library, scene: Scene) -> np.ndarray:
    """By wavelength, else by band name, else in order."""
    bands, count = scene.bands, library.spectra.shape[1]
    if library.wavelengths is not None and any(band.wavelength for band in bands):
        return resample(library.wavelengths, library.spectra, bands)
    keys = {band_key(name): index for index, name in enumerate(library.channels)}
    named = np.array([keys.get(band.key, keys.get(band.role or band.key, count)) for band in bands])
    if named.min() < count:
        return np.column_stack([library.spectra, np.full(len(library.spectra), np.nan)])[:, named]
    one_file = {(band.origin, band.of) for band in bands} == {(bands[0].origin, count)}
    if not one_file and count != len(bands):
        lacking = library.name if library.wavelengths is None else scene.name
        raise InputError(
            f"{lacking} states no wavelengths, and the library's {plural(count, 'channel')} cannot be paired with "
            f"{plural(len(bands), 'band')}. Add wavelengths, or give the library one value for each band."
        )
    warn(f"No wavelengths or names tie {library.name} to {scene.name}, so their bands were paired in order.")
    numbers = [int(name) for name in library.channels if name.isdecimal()]
    spectra = library.spectra[:, np.argsort(numbers)] if len(numbers) == count else library.spectra
    return spectra[:, [band.number - 1 for band in bands]] if one_file else spectra
