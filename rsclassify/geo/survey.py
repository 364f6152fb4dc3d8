"""What only the pixels can tell about a raster: empty bands, 0/1 layers, and near infrared flagged as alpha."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from rsclassify.geo.datasets import small_block_cache
from rsclassify.geo.decoding import Decoder, valid_values
from rsclassify.geo.grid import Grid, overlap
from rsclassify.geo.layers import Layer

_LOOKS = 12


def scattered(grid: Grid, rows: int, columns: int) -> Iterator[Window]:
    """Every window once, from the middle, in an order of which any beginning is spread over the grid."""
    down, across = -(-grid.height // rows), -(-grid.width // columns)
    seen = set()
    # Steps by the plastic number's powers fill a square most evenly.
    first = ((int((0.5 + n * 0.7548777) % 1 * down), int((0.5 + n * 0.5698403) % 1 * across)) for n in range(256))
    for places in (first, np.ndindex(down, across)):
        for row, column in places:
            if (row, column) not in seen:
                seen.add((row, column))
                yield overlap(Window(column * columns, row * rows, columns, rows), grid.window)


def without_alpha(layers: list[Layer]) -> list[Layer]:
    """One raster's bands. GDAL takes any fourth band of bytes for alpha, but true alpha is mostly clear or opaque."""
    raster = layers[0].raster
    if raster.alpha is None:
        return layers
    if len(layers) == 4:
        seen = np.concatenate(
            [values[values > 0] for _, values in zip(range(_LOOKS), _chunks(layers[-1:]), strict=False)]
        )
        if len(seen) and (seen == seen.max()).mean() < 0.5:
            return [replace(layer, raster=replace(raster, alpha=None)) for layer in layers]
    return [layer for layer in layers if layer.band.number != raster.alpha]


def empty_bands(layers: Sequence[Layer]) -> set[int]:
    """Positions of one raster's bands that are nodata throughout. The first look mostly clears them all."""
    suspects = {i for i, layer in enumerate(layers) if layer.nodata or "float" in layer.dtype}
    for values in _chunks(layers) if suspects else ():
        if valid_values(values, [layer.nodata for layer in layers]).any():
            return set()
        suspects = {i for i in suspects if not valid_values(values[i : i + 1], [layers[i].nodata]).any()}
        if not suspects:
            break
    return suspects


def binary_bands(layers: Sequence[Layer]) -> set[int]:
    """Positions of one raster's bands that hold only 0 and 1, as far as a few looks show."""
    suspects, ones = set(range(len(layers))), set()
    for _, values in zip(range(_LOOKS), _chunks(layers), strict=False):
        suspects = {i for i in suspects if ((values[i] == 0) | (values[i] == 1)).all()}
        ones |= {i for i in suspects if values[i].any()}
        if not suspects:
            break
    return suspects if ones & suspects else set()


def _chunks(layers: Sequence[Layer]) -> Iterator[np.ndarray]:
    with closing(Decoder(layers)) as decoder, small_block_cache(decoder.block_bytes):
        for window in scattered(decoder.raster.grid, *decoder.chunk):
            yield decoder.stored(window)
