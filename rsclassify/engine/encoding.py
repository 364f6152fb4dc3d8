"""What a classification's output rasters hold, and the kernels that fill them."""

from typing import Any

import numpy as np

from rsclassify.geo.geotiffs import Content
from rsclassify.geo.styles import UNCLASSIFIED_COLOUR
from rsclassify.kernels.lanes import LANES, fma, like, load, log, maximum, minimum, store
from rsclassify.kernels.loading import kernel
from rsclassify.legend import LandClass, Legend
from rsclassify.models.decision import Decision
from rsclassify.options import METHODS, Writing

CONFIDENCE_BANDS = ("top posterior", "margin", "entropy")
# The stored value of a certainty, and nodata.
_PROBABILITIES = {"uint16": (10000, 65535), "uint8": (250, 255), "float32": (1, np.nan)}


def output_names(method: str, writing: Writing) -> list[str]:
    """'' is the map itself."""
    bands = "posterior" if METHODS[method].posteriors else "angle"
    wanted = {"": True, bands: writing.posteriors, "confidence": writing.confidence, "risk": writing.risk}
    return [name for name, asked in wanted.items() if asked]


def output_contents(decision: Decision, writing: Writing) -> dict[str, Content]:
    legend = decision.legend
    measures = (*CONFIDENCE_BANDS, *(["typicality"] if decision.model.tails else []))
    worst = 1.0 if decision.loss is None else float(abs(decision.loss).max()) or 1.0
    contents = {
        "": label_content(legend, decision.may_abstain),
        "posterior": probability_content(tuple(legend.names), writing.posterior_dtype),
        "angle": Content(tuple(legend.names), "float32", np.nan, high=0.5),
        "confidence": Content(measures, "float32", np.nan),
        "risk": Content(("expected loss",), "float32", np.nan, high=worst / 2),
    }
    return {name: contents[name] for name in output_names(decision.model.method, writing)}


def label_content(legend: Legend, may_abstain: bool) -> Content:
    dtype, nodata, unclassified = legend.storage
    abstained = (LandClass(unclassified, legend.all_names[-1], UNCLASSIFIED_COLOUR),) if may_abstain else ()
    return Content(("class",), dtype, nodata, classes=legend.classes + abstained)


def probability_content(bands: tuple[str, ...], dtype: str) -> Content:
    certain, nodata = _PROBABILITIES[dtype]
    return Content(bands, dtype, nodata, 1 / certain)


def encode(values: np.ndarray, content: Content, out: np.ndarray, start: int) -> None:
    """Store (bands, pixels) values in `out` from column `start`, rounded to the content's steps."""
    _encode(values, 1 / content.scale, 0.5 if out.dtype.kind in "iu" else 0.0, out, start)


def confidence(posteriors: np.ndarray) -> np.ndarray:
    """(3, pixels): the top posterior, its margin over the second, and the entropy as a share of its maximum."""
    out = np.empty((3, posteriors.shape[1]), np.float32)
    _confidence(posteriors, -1 / np.log(len(posteriors)), out)
    return out


@kernel
def look_up(labels: Any, values: Any, out: Any) -> None:
    for pixel in range(len(labels)):
        out[pixel] = values[np.uint64(labels[pixel])]


@kernel
def count_labels(labels: Any, counts: Any) -> None:
    """Into (4, classes): four tallies, because neighbours share a class and would wait for one counter."""
    for pixel in range(len(labels)):
        counts[pixel & 3, np.uint64(labels[pixel])] += 1


@kernel
def _encode(values: Any, gain: float, rounding: float, out: Any, start: int) -> None:
    bands, count = values.shape
    for band in range(bands):
        for first in range(0, count, LANES):
            store(out, band * out.shape[1] + start + first, fma(load(values, band * count + first), gain, rounding))


@kernel
def _confidence(posteriors: Any, unit: float, out: Any) -> None:
    classes, count = posteriors.shape
    for first in range(0, count, LANES):
        best = second = like(posteriors, 0)
        entropy = like(out, 0)
        for k in range(classes):
            posterior = load(posteriors, k * count + first)
            second, best = maximum(second, minimum(posterior, best)), maximum(posterior, best)
            entropy = fma(like(out, posterior), log(maximum(like(out, posterior), 1e-30)), entropy)
        store(out, first, best)
        store(out, count + first, best - second)
        store(out, 2 * count + first, maximum(entropy * unit, 0))
