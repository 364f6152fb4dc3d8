"""The strata from which reference points were drawn: the map's own classes, another map's, or none."""

from dataclasses import replace
from typing import Any

import numpy as np

from rsclassify.accuracy import sample_design as fields
from rsclassify.accuracy.estimators import Estimates, Strata, estimate
from rsclassify.accuracy.label_maps import LabelMap, open_label_map, whole_pixels
from rsclassify.accuracy.options import Assessing, MapReading
from rsclassify.accuracy.references import Comparison, Points
from rsclassify.accuracy.streaming import Streaming
from rsclassify.errors import InputError, OptionError, listing, plural, warn
from rsclassify.geo.vectors import Shapes
from rsclassify.spreadsheets import as_number

NO_SAMPLE = {
    "polygons": "Polygons are picked by hand, mostly in clear patches, and the pixels of one are near copies. They are "
    "no random sample of the map, so they give no intervals or error-adjusted areas and tend to flatter it.",
    "raster": "A reference raster is no random sample of the map, so it gives no intervals or error-adjusted areas.",
    "points": "Intervals and error-adjusted areas need points that were drawn at random. If these were, say how with "
    "--design stratified or --design simple.",
}
_ROUNDING = 1e-4  # what a spreadsheet may have done to the strata's sizes


def estimates_of(cover: LabelMap, found: Comparison, assessing: Assessing, streaming: Streaming) -> Estimates | None:
    """None unless the reference is a probability sample."""
    design = assessing.design or ("stratified" if found.drawn or assessing.strata is not None else "none")
    if design == "none":
        return None
    if found.points is None:
        raise OptionError(
            f"{NO_SAMPLE[found.kind]} Drop --design and --strata, or draw points with `rsclassify design`."
        )
    points, classes = found.points, len(found.legend)
    if found.drawn and design == "simple":
        raise OptionError(f"{found.drawn.name} is a stratified sample, so --design simple would bias it. Drop that.")
    sampled = assessing.strata
    if sampled is None and design == "stratified" and not found.drawn and len(set(cover.places)) < len(cover.places):
        sampled = cover.path  # the points were drawn before the legend merged its classes
    if sampled is not None:
        earlier = open_label_map(sampled, MapReading(nodata=cover.reading.nodata), streaming)
        strata = _of_raster(earlier, cover, points, streaming)
    elif found.drawn:
        strata = _carried(found.drawn, points)
    else:
        strata = _own(cover, points, classes, design)
    if strata.estimator == "stehman" and _same(strata, own := _own(cover, points, classes, design)):
        strata = own
    kept = strata.members >= 0
    strata = replace(strata, members=strata.members[kept])
    _tell(strata)
    return estimate(strata, points.mapped[kept], points.truth[kept], classes)


def _own(cover: LabelMap, points: Points, classes: int, design: str) -> Strata:
    """A simple random sample is stratified afterwards, which narrows the intervals, if each class has enough points."""
    members = np.where(points.mapped > classes, -1, np.minimum(points.mapped, len(cover.legend)))
    strata = Strata(cover.names, cover.pixels, cover.hectares, members, "olofsson")
    if design == "stratified":
        return strata
    if (np.bincount(members[members >= 0], minlength=len(cover.names)) >= 2)[cover.pixels > 0].all():
        return replace(strata, estimator="post-stratified")
    hectares = None if cover.hectares is None else cover.hectares.sum(keepdims=True)
    return Strata(["The whole map"], cover.pixels.sum(keepdims=True), hectares, np.minimum(members, 0), "simple")


def _of_raster(earlier: LabelMap, cover: LabelMap, points: Points, streaming: Streaming) -> Strata:
    places = earlier.grid.to_pixels(*cover.grid.to_ground(points.columns, points.rows), cover.grid.crs)
    columns, rows = whole_pixels(places)
    members = earlier.at(rows, columns, streaming)
    if strays := int(((members == earlier.missing) & points.on_map).sum()):
        raise InputError(
            f"{earlier.name} has no class at {plural(strays, 'point')}, so they were not drawn from it. "
            "Give --strata the map that was sampled, or remove those points."
        )
    return Strata(
        earlier.names, earlier.pixels, earlier.hectares, np.where(members == earlier.missing, -1, members), "stehman"
    )


def _carried(drawn: Shapes, points: Points) -> Strata:
    """From the fields that `design` gave every point, labelled or not."""

    def numbers(name: str) -> np.ndarray:
        values: list[Any] = [as_number(str(value)) for value in drawn.fields[name]]
        if None in values:
            blank = listing(drawn.ids[[value is None for value in values]])
            raise InputError(
                f"{drawn.name}: '{name}' is not a number at id {blank}. Points that were added by hand are no part of "
                "the random sample: remove them, or give up the intervals with --design none."
            )
        return np.array(values)

    codes, first, members = np.unique(numbers(fields.STRATUM), return_index=True, return_inverse=True)
    pixels, weights = numbers(fields.PIXELS), numbers(fields.WEIGHT)
    if (pixels != pixels[first][members]).any() or weights[first].sum() > 1 + _ROUNDING * len(codes):
        raise InputError(f"{drawn.name} mixes points from the designs of different maps. Assess each set by itself.")
    names = [str(drawn.fields.get(fields.STRATUM_NAME, drawn.fields[fields.STRATUM])[i]) for i in first]
    pixels, hectares = pixels[first], numbers(fields.HECTARES)[first] if fields.HECTARES in drawn.fields else None
    if (lost := 1 / weights[first].sum() - 1) > _ROUNDING * len(codes):
        names, pixels = [*names, "Strata whose points were deleted"], np.append(pixels, np.ceil(lost * pixels.sum()))
        hectares = None if hectares is None else np.append(hectares, lost * hectares.sum())
    return Strata(names, pixels.astype(np.int64), hectares, members[points.features], "stehman")


def _same(given: Strata, own: Strata) -> bool:
    """Whether each stratum that has points is a class of this map, with the same points and size."""
    pairs = np.unique([given.members, own.members], axis=1)
    if pairs.min() < 0 or any(len(set(side.tolist())) < len(side) for side in pairs):
        return False
    whole = np.isclose(given.sizes.sum(), own.sizes.sum(), rtol=_ROUNDING * len(own.names))
    return bool(whole and np.array_equal(given.pixels[pairs[0]], own.pixels[pairs[1]]))


def _tell(strata: Strata) -> None:
    names = np.array(strata.names, object)
    if strata.unsampled.any():
        warn(
            f"No usable point lies in {listing(map(repr, names[strata.unsampled]))}, so the estimates are for the "
            f"other {strata.coverage:.2%} of the ground only. Label points there."
        )
    if strata.lone.any():
        warn(
            f"One point alone lies in {listing(map(repr, names[strata.lone]))}, so most intervals are undefined. "
            "Label more."
        )
