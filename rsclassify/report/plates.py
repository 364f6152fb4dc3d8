"""The scene and its map side by side, and the map's confidence."""

from typing import Any

import numpy as np
import shapely
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import PercentFormatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from rasterio.windows import Window

from rsclassify.accuracy.assessment import Assessment
from rsclassify.accuracy.inspection import Inspection
from rsclassify.colours import to_rgb
from rsclassify.errors import InputError
from rsclassify.geo.styles import UNCLASSIFIED_COLOUR
from rsclassify.report.drawing import ACCENT, ALERT, INK, WIDTH, Picture, styled
from rsclassify.report.previews import Preview, preview

_HALO = [withStroke(linewidth=2.2, foreground="white")]
_DOUBT = LinearSegmentedColormap.from_list("doubt", ["#3b0f70", "#b73779", "#fc8961", "#f6efdf"])
_MOST_MARKS, _MOST_TAGS = 3000, 10


def plot_map(result: Assessment | Inspection, image: Any = None) -> Picture:
    """The scene with its training or reference data, and the map. For an assessment, `image` may name the scene."""
    return draw_map(result, preview(result, image))


def plot_confidence(result: Assessment | Inspection) -> Picture:
    """Each pixel's top posterior, as a map and as a histogram."""
    return draw_confidence(preview(result))


@styled()
def draw_map(result: Assessment | Inspection, view: Preview) -> Picture:
    panels = []
    if view.composite is not None:
        panels.append((f"Scene, in {view.composite_bands}", _stretched(view.composite)))
    colours = [*(entry.colour for entry in view.legend), UNCLASSIFIED_COLOUR]
    if view.labels is not None:
        palette = np.array([*((*to_rgb(colour), 255) for colour in colours), (0, 0, 0, 0)], np.uint8)
        panels.append(("Map", palette[view.labels]))
    picture = Picture(_height(view, WIDTH / 2 if len(panels) > 1 else WIDTH * 0.75))
    frames = picture.panels(len(panels))
    for axes, (title, pixels) in zip(frames, panels, strict=True):
        _show(axes, view, pixels, title)
    marks = _mark_reference(frames[0], result) if isinstance(result, Assessment) else _mark_training(frames[0], result)
    _scale_bar(frames[-1], view)
    shown = len(view.legend) + bool(view.labels is not None and (view.labels == len(view.legend)).any())
    picture.add_key(view.legend.all_names[:shown], colours[:shown], marks)
    return picture


@styled()
def draw_confidence(view: Preview) -> Picture:
    if view.confidence is None:
        raise InputError("There are no posteriors to draw. Map with a method that gives them, without --no-posteriors.")
    picture = Picture(max(_height(view, WIDTH * 0.56) + 0.4, 2.5))
    left, right = picture.panels(2, width_ratios=[1.9, 1], gridspec_kw={"wspace": 0.06})
    least = max(np.floor(10 / max(len(view.legend), 2)) / 10, 0.3)
    shown = _show(left, view, view.confidence, "Top posterior", cmap=_DOUBT, vmin=least, vmax=1)
    picture.colorbar(shown, shrink=0.75, pad=0.015, extend="min").outline.set_visible(False)
    values = view.confidence[np.isfinite(view.confidence)].clip(0, 1)
    right.hist(
        values, np.linspace(0, 1, 21), weights=np.full(len(values), 1 / max(len(values), 1)), color=ACCENT, rwidth=0.9
    )
    right.set(title="Share of the map", xlabel="Top posterior", xlim=(0, 1))
    right.yaxis.set_major_formatter(PercentFormatter(1, 0))
    right.grid(axis="y")
    return picture


def _height(view: Preview, width: float) -> float:
    across, down = view.grid.resolution
    return float(np.clip(width * view.grid.height * down / (view.grid.width * across), 1, 6.5) + 0.3)


def _show(axes: Any, view: Preview, pixels: np.ndarray, title: str, **colouring: Any) -> Any:
    """On axes that count the grid's own pixels, with north up."""
    grid, (rows, columns) = view.grid, pixels.shape[:2]
    extent, aspect = (0, columns * view.step, rows * view.step, 0), grid.resolution[1] / grid.resolution[0]
    shown = axes.imshow(pixels, extent=extent, aspect=aspect, interpolation="auto", **colouring)
    south_up = grid.georeferenced and grid.transform.e > 0
    axes.set(title=title, xlim=(0, grid.width), ylim=(0, grid.height) if south_up else (grid.height, 0))
    axes.set_axis_off()
    return shown


def _stretched(composite: np.ndarray) -> np.ndarray:
    from skimage.exposure import rescale_intensity

    valid = np.isfinite(composite).all(axis=2)
    rgba = np.zeros((*valid.shape, 4), np.uint8)
    for channel in range(3 if valid.any() else 0):
        values = composite[..., channel][valid]
        limits = tuple(np.percentile(values, [1, 99]))
        rgba[..., channel][valid] = 255 * rescale_intensity(values, limits, (0.0, 1.0)) ** 0.62
    rgba[..., 3] = 255 * valid
    return rgba


def _mark_reference(axes: Any, result: Assessment) -> list[Line2D]:
    spots = result.comparison.spots[:: len(result.comparison.spots) // _MOST_MARKS + 1]
    size, keys = (4.5 if len(spots) < 200 else 3), []
    noun = "polygon mostly" if result.comparison.kind == "polygons" else "point"
    for agrees, words, look in (
        (True, "agrees", {"marker": "o", "markerfacecolor": "white", "markeredgecolor": INK, "markersize": size}),
        (
            False,
            "differs",
            {"marker": "X", "markerfacecolor": ALERT, "markeredgecolor": "white", "markersize": 2 * size},
        ),
    ):
        if len(chosen := spots[(spots[:, 2] > 0.5) == agrees]):
            keys += axes.plot(*chosen[:, :2].T, linestyle="", markeredgewidth=0.5, label=f"{noun} {words}", **look)
    return keys


def _mark_training(axes: Any, result: Inspection) -> list[Line2D]:
    assert result.scene
    corner, keys = np.array([result.scene.window.col_off, result.scene.window.row_off]), []
    every = (
        np.empty(0, object) if result.outlines is None else result.outlines[:: len(result.outlines) // _MOST_MARKS + 1]
    )
    for shapes, label, colour, width in (
        (every, "training area", "#ffe14d", 0.7),
        (result.suspect_outlines[:_MOST_MARKS], "looks mislabelled", ALERT, 1.5),
    ):
        if len(parts := shapely.get_parts(shapes)):
            rings = [shapely.get_coordinates(ring) - corner for ring in shapely.get_rings(parts)]
            axes.add_collection(LineCollection(rings, colors=colour, linewidths=width), autolim=False)
            places = shapely.get_coordinates(parts[shapely.get_dimensions(parts) < 2]) - corner
            axes.plot(*places.T, ".", color=colour, markersize=3 * width + 1)
            keys.append(Line2D([], [], color=colour, linewidth=2, label=label))
    for suspect, outline in zip(result.suspects[:_MOST_TAGS], result.suspect_outlines, strict=False):
        place = (
            np.array([outline.centroid.x, max(outline.bounds[1], corner[1] + result.scene.grid.height / 25)]) - corner
        )
        words = {"ha": "center", "fontsize": 8, "fontweight": "bold", "color": ALERT, "path_effects": _HALO}
        axes.annotate(str(suspect.id), place, (0, 3), textcoords="offset points", **words).set_in_layout(False)
    return keys


def _scale_bar(axes: Any, view: Preview) -> None:
    grid = view.grid
    hectares = grid.pixel_hectares(Window(grid.width // 2, grid.height // 2, 1, 1))
    # In degrees, a pixel's width and height on the ground differ, and no one bar is true.
    if hectares is None or not (grid.crs and grid.crs.is_projected):
        return
    metres = np.sqrt(np.mean(hectares) * 1e4 * grid.resolution[0] / grid.resolution[1])
    room = grid.width * metres / 4
    length = max(n for n in 10 ** np.floor(np.log10(room)) * np.array([1, 2, 5]) if n <= room)
    words = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    looks = {"pad": 0.4, "sep": 3, "label_top": True, "color": INK, "size_vertical": grid.height / 250}
    bar = AnchoredSizeBar(axes.transData, length / metres, words, "lower left", borderpad=0.5, **looks)
    bar.patch.set(alpha=0.85, linewidth=0)
    axes.add_artist(bar)
