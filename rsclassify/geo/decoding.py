"""Reading some bands of one raster on its own grid, with what is missing marked and each block decoded once."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.geo.datasets import open_dataset, reading
from rsclassify.geo.grid import overlap, within
from rsclassify.geo.layers import Layer, Raster
from rsclassify.geo.spooling import Spool

Patch = tuple[np.ndarray, np.ndarray]  # (bands, rows, columns) stored values, and (rows, columns) validity

STEP = 16  # windows start on multiples of this, as GeoTIFF tiles must
_HUGE = 1e30  # no measurement is this large: it is a fill value, whatever the tag says
_CHUNK_SIDE = 256


class ChunkCache:
    """Decoded chunks that several windows share. The least recently used go when `size` bytes are exceeded."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._lock = threading.Lock()
        self._chunks: OrderedDict[Hashable, tuple[Future[Patch], int]] = OrderedDict()
        self._held = 0

    def claim(self, key: Hashable, size: int, decode: Callable[[], Patch]) -> Future[Patch]:
        """Decodes the chunk unless a thread has begun to, in which case the caller can turn to other chunks first."""
        with self._lock:
            if key in self._chunks:
                self._chunks.move_to_end(key)
                return self._chunks[key][0]
            future: Future[Patch] = Future()
            self._chunks[key] = future, size
            self._held += size
            while self._held > self.size and len(self._chunks) > 1:
                self._held -= self._chunks.popitem(last=False)[1][1]
        try:
            future.set_result(decode())
        except BaseException as error:
            future.set_exception(error)
        return future


class Decoder:
    """Safe to share between threads: each gets a handle of its own."""

    def __init__(self, layers: Sequence[Layer], cache: ChunkCache | None = None, spool: Spool | None = None) -> None:
        self.layers, self.raster, self._cache = layers, layers[0].raster, cache
        self._spool = spool if self.raster.costly else None
        self.dtype = np.result_type(*(layer.dtype for layer in layers))
        self.pixel_bytes = len(layers) * self.dtype.itemsize + 1
        self.block_bytes = math.prod(self.raster.block) * layers[0].band.of * self.dtype.itemsize  # in all its bands
        self._handles: dict[int, Any] = {}
        self.chunk = _chunk(self.raster, self.pixel_bytes)

    def close(self) -> None:
        while self._handles:
            self._handles.popitem()[1].close()

    def request(self, window: Window) -> Callable[[], Patch]:
        """Start on a window that lies within the raster. The call that is returned waits for other threads' chunks."""
        if self._cache is None or self._fits(window, self.raster.block):
            patch = self.decode(window)
            return lambda: patch
        claims = [(chunk, self._claim(self._cache, chunk)) for row in self._chunks(window) for chunk in row]
        return lambda: self._assemble(window, claims)

    def decode(self, window: Window) -> Patch:
        values = self.stored(window)
        valid = valid_values(values, [layer.nodata for layer in self.layers])
        # GDAL's own mask heeds only one of nodata, mask and alpha.
        if self.raster.masked:
            with self._dataset() as dataset:
                valid &= dataset.read_masks(1, window=window) > 0
        if self.raster.alpha:
            with self._dataset() as dataset:
                valid &= dataset.read(self.raster.alpha, window=window) > 0
        return values, valid

    def stored(self, window: Window) -> np.ndarray:
        if not (self._spool and self._fits(window, self.chunk)):
            return self._read(window)
        chunks, source = self._chunks(window), (self.raster.path, *(layer.band.number for layer in self.layers))
        if not (self._spool.filling or any((source, chunk) in self._spool for row in chunks for chunk in row)):
            return self._read(window)
        parts = [[self._spool.fetch((source, chunk), partial(self._read, chunk)) for chunk in row] for row in chunks]
        return parts[0][0] if chunks == [[window]] else np.block(parts)

    def _read(self, window: Window) -> np.ndarray:
        numbers = [layer.band.number for layer in self.layers]
        if self.raster.held:
            return self.raster.held(numbers, window)
        shortcut = self._interleaved and self._fits(window, self.raster.block)
        if shortcut and (values := self._interleaved.read(numbers, window)) is not None:
            return values
        with self._dataset() as dataset:
            if all(layer.dtype == self.dtype for layer in self.layers):
                return dataset.read(numbers, window=window)
            return np.stack([dataset.read(number, window=window) for number in numbers])

    @cached_property
    def _interleaved(self) -> Any:
        if not self.raster.by_pixel:
            return None
        from rsclassify.geo.interleaving import Interleaved  # which reading a map has no need to load

        return Interleaved.of(self.layers[0])

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        thread = threading.get_ident()
        if thread not in self._handles:
            self._handles[thread] = open_dataset(self.raster.path)
        with reading(self.raster.path):
            yield self._handles[thread]

    def _chunks(self, window: Window) -> list[list[Window]]:
        """Those that the window touches, row by row."""
        rows, columns = self.chunk
        lefts = range(window.col_off // columns * columns, window.col_off + window.width, columns)
        return [
            [overlap(Window(left, top, columns, rows), self.raster.grid.window) for left in lefts]
            for top in range(window.row_off // rows * rows, window.row_off + window.height, rows)
        ]

    def _fits(self, window: Window, cell: tuple[int, int]) -> bool:
        """Whether it is made of whole cells of so many rows and columns."""
        spans = (window.row_off, window.height), (window.col_off, window.width)
        return all(
            start % block == 0 and (length % block == 0 or start + length == size)
            for (start, length), block, size in zip(spans, cell, self.raster.grid.shape, strict=True)
        )

    def _claim(self, cache: ChunkCache, chunk: Window) -> Future[Patch]:
        def decode() -> Patch:
            if self._spool:
                self._spool.count_shared(key)
            return self.decode(chunk)

        key = id(self), chunk.row_off, chunk.col_off
        return cache.claim(key, chunk.height * chunk.width * self.pixel_bytes, decode)

    def _assemble(self, window: Window, claims: list[tuple[Window, Future[Patch]]]) -> Patch:
        values = np.empty((len(self.layers), window.height, window.width), self.dtype)
        valid = np.empty(values.shape[1:], bool)
        for chunk, future in claims:
            shared = overlap(window, chunk)
            for whole, part in zip((values, valid), future.result(), strict=True):
                whole[..., *within(shared, window)] = part[..., *within(shared, chunk)]
        return values, valid


def _chunk(raster: Raster, pixel_bytes: int) -> tuple[int, int]:
    """Rows and columns of whole blocks: enough to be worth a call, and such that windows mostly hold whole chunks."""
    rows, columns = raster.block
    most = STEP // math.gcd(STEP, rows) if columns >= raster.grid.width else _CHUNK_SIDE
    columns = min(columns * math.ceil(_CHUNK_SIDE / columns), raster.grid.width)
    blocks = min(_CHUNK_SIDE**2, (4 << 20) // pixel_bytes) // (rows * columns)
    return min(rows << int(math.log2(max(blocks, 1))), rows * most), columns


def valid_values(values: np.ndarray, nodata: Sequence[Sequence[float]]) -> np.ndarray:
    """Where no band of (bands, ...) is NaN, infinite or one of its nodata values."""
    valid = np.ones(values.shape[1:], bool)
    floating = values.dtype.kind == "f"
    if not values.size or not (floating or any(nodata)):
        return valid
    # A band's range, which costs one quick pass, mostly shows that nothing is missing.
    flat = values.reshape(len(values), -1)
    lows = flat.min(axis=1).tolist()
    if not floating and all(tag < low for low, tags in zip(lows, nodata, strict=True) for tag in tags):
        return valid
    for band, low, high, tags in zip(values, lows, flat.max(axis=1).tolist(), nodata, strict=True):
        # A tag such as -9.2e18 is a rounded spelling of the fill value.
        limit = min([_HUGE, *(0.99 * abs(tag) for tag in tags if abs(tag) > 1e15)])
        if floating and not -limit < low <= high < limit:
            valid &= np.abs(band) < limit
        for tag in tags:
            stored = values.dtype.type(tag).item() if floating and abs(tag) < limit else tag
            if abs(tag) < limit and not (stored < low or stored > high):
                valid &= band != (stored if floating or stored % 1 else int(stored))
    return valid
