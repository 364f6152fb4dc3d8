"""Classifying NumPy, Dask and xarray arrays, by the same job that classifies files."""

import operator
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
from affine import Affine
from rasterio.windows import Window

from rsclassify.engine.classification import Job
from rsclassify.errors import InputError, OptionError, listing, warn, warnings_to
from rsclassify.geo.cubes import NAME, Cube, Held, describe_cube, holding, lay_over
from rsclassify.geo.grid import Grid, grown, moved, overlap, within
from rsclassify.geo.layers import Layer
from rsclassify.geo.opening import assemble_scene
from rsclassify.geo.products import one_file
from rsclassify.geo.scene import EMPTY, Scene
from rsclassify.geo.survey import scattered
from rsclassify.legend import Legend
from rsclassify.models.model import Model, as_model
from rsclassify.options import Deciding, InMemory, Reading, Running, Writing, check_keywords
from rsclassify.pool import Resources
from rsclassify.rules import check_rules
from rsclassify.staging import PathLike

_SIDE = 64
_LAZY_LOOKS, _LOOKS = 12, 96  # a look at a Dask array costs a chunk
_FOR_FILES = ("aoi", "resolution", "resampling", "cog", "overwrite")
# By output: what it is called, and its dimension if it has several bands.
_OUTPUTS = {
    "": ("labels", None),
    "posterior": ("posteriors", "class"),
    "angle": ("angles", "class"),
    "confidence": ("confidence", "measure"),
    "risk": ("risk", None),
}


@dataclass(frozen=True, eq=False)
class ClassArrays:
    """What a NumPy or Dask array gives. Floating-point results are NaN where there is no data."""

    legend: Legend
    nodata: int
    unclassified: int
    labels: Any  # (..., rows, columns)
    posteriors: Any = None  # (..., classes, rows, columns)
    angles: Any = None
    confidence: Any = None  # (..., measures, rows, columns)
    risk: Any = None


def classify_array(
    array: Any,
    model: Model | PathLike,
    *,
    band_names: Sequence[str] | None = None,
    wavelengths: Any = None,
    band_axis: int | str | None = None,
    **options: Any,
) -> Any:
    """Labels and float32 posteriors of (..., bands, rows, columns), lazily if the array is Dask's.

    A DataArray, or a Dataset of bands, gives a Dataset with its coordinates; any other array gives `ClassArrays`.
    The options are those of `classify`, except the ones that change the grid or concern files.
    """
    check_keywords(options, Reading, Deciding, Writing, Running)
    if misplaced := [name for name in _FOR_FILES if options.get(name) is not None and options[name] is not False]:
        raise OptionError(f"{listing(misplaced)} is for files. Slice or resample the array itself.")
    model = as_model(model)
    cube = describe_cube(array, band_axis, band_names, wavelengths)
    counts, (count, _, last) = (len(model.bands), model.bands[0].of), cube.data.shape[-3:]
    if cube.template is None and band_axis is None and count not in counts and last in counts:
        raise InputError(f"The shape is {cube.data.shape}. Say where the bands are with band_axis, such as 0 or -1.")
    job, running = _job(cube, model, options), Running.pick(options)
    arrays = _lazily(cube, job, running) if hasattr(cube.data, "dask") else _at_once(cube, job, running)
    arrays = {name: values if _OUTPUTS[name][1] else values[..., 0, :, :] for name, values in arrays.items()}
    if cube.template is not None:
        return _dataset(arrays, cube.template, job)
    legend = job.painter.decision.legend
    _, nodata, unclassified = legend.storage
    return ClassArrays(legend, nodata, unclassified, **{_OUTPUTS[name][0]: values for name, values in arrays.items()})


def _job(cube: Cube, model: Model, options: dict[str, Any]) -> Job:
    """A mask or priors may be arrays too."""
    options = options | {
        name: InMemory(title, lay_over(value, cube.layers[0].raster.grid, name))
        for name, title in (("mask", "array"), ("priors", "priors"))
        if hasattr(value := options.get(name), "ndim") and not hasattr(value, "geometry")
    }
    wanted, deciding = Writing.pick({"posterior_dtype": "float32", **Writing.keywords(options)}), Deciding.pick(options)
    check_rules(model.method, deciding, len(model.legend.merged), wanted)
    return Job.of(assemble_scene(NAME, [one_file(cube.layers)], Reading.pick(options)), model, deciding, wanted)


def _at_once(cube: Cube, job: Job, running: Running) -> dict[str, np.ndarray]:
    job, whole = _surveyed(job, cube.layers, _sample(cube, _LOOKS)), job.scene.grid.window
    return _paint(job, cube.data, [layer.band.number for layer in cube.layers], whole, whole, Resources.of(running))


def _lazily(cube: Cube, job: Job, running: Running) -> dict[str, Any]:
    """A chunk is painted with a margin from its neighbours, once a few looks at the whole have passed the checks."""
    import dask
    from dask.array.overlap import ensure_minimum_chunksize
    from dask.array.overlap import overlap as with_margins

    needed = _needed(job.scene)
    places = [place for place, layer in enumerate(cube.layers) if layer.band.number in needed]
    data = cube.data[..., places, :, :] if len(places) < len(cube.layers) else cube.data
    margin = job.painter.halo + job.scene.reading.cloud_buffer
    sides = [ensure_minimum_chunksize(max(min(margin, sum(sizes)), 1), sizes) for sizes in data.chunks[-2:]]
    data = data.rechunk((*data.chunks[:-3], -1, *sides))
    depths = {axis: margin * (axis >= data.ndim - 2 and data.numblocks[axis] > 1) for axis in range(data.ndim)}
    token = secrets.token_hex(8)  # spares Dask from hashing the model
    surveyed = dask.delayed(partial(_surveyed, job, cube.layers), name=f"survey-{token}")(_sample(cube, _LAZY_LOOKS))
    numbers = [cube.layers[place].band.number for place in places]
    resources = Resources.of(replace(running, workers=running.workers or 1))
    painted = (with_margins(data, depths, "none") if any(depths.values()) else data).map_blocks(
        partial(_paint_chunk, numbers, sides, margin, resources),
        surveyed,
        chunks=data.chunks,
        meta=np.empty((0,) * data.ndim, object),
        name=f"classify-{token}",
    )
    return {
        name: painted.map_blocks(
            operator.itemgetter(name),
            chunks=(*data.chunks[:-3], (len(content.bands),), *sides),
            meta=np.empty((0,) * data.ndim, content.dtype),
        )
        for name, content in job.painter.contents.items()
    }


def _needed(scene: Scene) -> set[int]:
    """The numbers of the bands that the reader may ask for. It takes three to tell fill from a dark pixel."""
    fills = [layer for layer in scene.layers if layer.zero_is_fill]
    witnesses = (
        [x for x in scene.spare if x.zero_is_fill] if fills and sum(bool(x.band.wavelength) for x in fills) < 3 else []
    )
    return {layer.band.number for layer in (*scene.layers, *witnesses, *(layer for layer, _ in scene.qualities))}


def _sample(cube: Cube, most: int) -> Any:
    """A few windows from all over the ground and any leading dimensions, one below the other."""
    *leading, _, height, width = cube.data.shape
    rows, columns = min(height, _SIDE), min(width, _SIDE)
    windows = list(islice(scattered(cube.layers[0].raster.grid, rows, columns), most))
    count = min(len(windows) * int(np.prod(leading)), most)
    steps = np.arange(count) * int(np.prod(leading)) // count
    looks = []
    for window, step in zip(cycle(windows), steps):
        top, left = min(window.row_off, height - rows), min(window.col_off, width - columns)
        index = map(int, np.unravel_index(step, leading)) if leading else ()
        looks.append(cube.data[*index, :, top : top + rows, left : left + columns])
    return (np.ma if np.ma.isMaskedArray(cube.data) else np).concatenate(looks, axis=1)


def _surveyed(job: Job, layers: Sequence[Layer], values: np.ndarray) -> Job:
    """The job, with what only pixels can tell: where zero means fill, and whether the units are the model's."""
    grid = Grid(None, Affine.identity(), values.shape[2], values.shape[1])
    raster = replace(layers[0].raster, grid=grid, held=Held(values, [x.band.number for x in layers], grid.window))
    reading = replace(job.scene.reading, mask=None, invert_mask=False)
    with warnings_to(lambda message: None):
        sample = assemble_scene(NAME, [one_file([replace(layer, raster=raster) for layer in layers])], reading)
    seen = {layer.band.number: layer for layer in (*sample.layers, *sample.spare)}
    if empty := [layer.band for layer in job.scene.layers if seen[layer.band.number].unused == EMPTY]:
        warn(
            f"The model needs {listing(empty)}, which the array lacks wherever it was sampled. Those pixels are nodata."
        )

    def told(layers: Sequence[Layer]) -> tuple[Layer, ...]:
        return tuple(replace(x, zero_is_fill=x.zero_is_fill and seen[x.band.number].zero_is_fill) for x in layers)

    scene = replace(job.scene, layers=told(job.scene.layers), spare=told(job.scene.spare))
    chosen = tuple(replace(layer, raster=raster) for layer in scene.layers)
    replace(job, scene=replace(sample, layers=chosen)).vetted(Resources.of(Running(workers=1)))
    return replace(job, scene=scene)


def _paint_chunk(
    numbers: list[int],
    sides: list[Any],
    margin: int,
    resources: Resources,
    block: np.ndarray,
    job: Job,
    block_id: Any = None,
) -> dict[str, np.ndarray]:
    (top, height), (left, width) = ((sum(s[:i]), s[i]) for s, i in zip(sides, block_id[-2:], strict=True))
    window = Window(left, top, width, height)
    return _paint(job, block, numbers, overlap(grown(window, margin), job.scene.grid.window), window, resources)


def _paint(
    job: Job, values: np.ndarray, numbers: list[int], covered: Window, window: Window, resources: Resources
) -> dict[str, np.ndarray]:
    """The outputs in `window`, from `values` that cover more."""
    leading, contents = values.shape[:-3], job.painter.contents
    arrays = {n: np.empty((*leading, len(c.bands), window.height, window.width), c.dtype) for n, c in contents.items()}
    plan = replace(job, scene=job.scene.crop(window)).plan(resources)
    windows = [moved(each, window.col_off, window.row_off) for each in plan]

    def write(index: tuple[int, ...], where: Window, painted: Mapping[str, np.ndarray]) -> None:
        for name, array in painted.items():
            arrays[name][index][:, *within(where, window)] = array

    for index in np.ndindex(leading):
        scene = holding(job.scene, Held(values[index], numbers, covered))
        replace(job, scene=scene).fill(partial(write, index), lambda _: None, windows, resources)
    return arrays


def _dataset(arrays: Mapping[str, Any], template: Any, job: Job) -> Any:
    """With the attributes by which CF readers, rioxarray and odc-geo know nodata, classes and the CRS."""
    import xarray

    legend, variables, coordinates = job.painter.decision.legend, {}, dict(template.coords)
    mappings = [name for name, c in coordinates.items() if {"crs_wkt", "spatial_ref"} & set(c.attrs)]
    encoding = {"grid_mapping": mappings[0]} if mappings else {}
    for name, values in arrays.items():
        (title, dimension), content = _OUTPUTS[name], job.painter.contents[name]
        dims = (*template.dims[:-2], *filter(None, [dimension]), *template.dims[-2:])
        attributes: dict[str, Any] = {"nodata": np.dtype(content.dtype).type(content.nodata)}
        attributes |= {"scale_factor": content.scale} if content.scale != 1 else {}
        attributes |= {"long_name": content.bands} if dimension else {}
        if content.classes:
            attributes["unclassified"] = legend.storage[2]
            attributes["flag_values"] = np.array([entry.code for entry in content.classes], content.dtype)
            attributes["flag_meanings"] = " ".join(entry.name.replace(" ", "_") for entry in content.classes)
            attributes["flag_colors"] = " ".join(entry.colour for entry in content.classes)
        variables[title] = xarray.Variable(dims, values, attributes, encoding)
        coordinates |= {dimension: list(content.bands)} if dimension else {}
    coordinates |= {"code": ("class", legend.codes)} if "class" in coordinates else {}
    return xarray.Dataset(
        variables, coordinates, {key: template.attrs[key] for key in ("crs", "transform") if key in template.attrs}
    )
