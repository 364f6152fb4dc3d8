"""A run of pixels on its way through the kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rsclassify.kernels.lanes import LANES, fma, like, load, padded, prefetch, store

_CHUNK_VALUES = 1 << 20  # bands and classes times pixels: what a chunk may hold and stay in cache


@dataclass(frozen=True, eq=False)
class Pixels:
    """Columns `start` to `start + count` of `stored`, whose values mean `stored * scale + offset`.

    Values stay as the file holds them, because the kernels convert a strip at a time, in cache.
    `start` and `count` are whole strips: padding repeats the last pixel, and whoever padded trims the results.
    """

    stored: np.ndarray  # (bands, pixels), C-contiguous, finite
    scale: np.ndarray  # (bands,)
    offset: np.ndarray
    start: int
    count: int

    @classmethod
    def of(cls, stored: np.ndarray, scale: np.ndarray | None = None, offset: np.ndarray | None = None) -> Pixels:
        """From a (bands, pixels) array."""
        bands, count = stored.shape
        stored = pad(stored)
        return cls(
            stored,
            np.ones(bands) if scale is None else scale,
            np.zeros(bands) if offset is None else offset,
            0,
            padded(count),
        )

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.count)

    def values(self) -> np.ndarray:
        """(bands, pixels) float64."""
        return self.stored[:, self.span] * self.scale[:, None] + self.offset[:, None]

    def take(self, chosen: np.ndarray) -> Pixels:
        return Pixels.of(self.stored.take(pad(chosen) + self.start, axis=1), self.scale, self.offset)

    def take_bands(self, chosen: np.ndarray) -> Pixels:
        return Pixels.of(self.stored[chosen, self.span], self.scale[chosen], self.offset[chosen])

    def chunks(self, classes: int) -> Iterator[Pixels]:
        # Bands count for little, since few methods hold them as more than a strip.
        size = odd_strips(max(_CHUNK_VALUES // (len(self.stored) // 5 + 2 * classes), 8 * LANES))
        for start in range(self.start, self.span.stop, size):
            yield replace(self, start=start, count=min(size, self.span.stop - start))

    def source(self, centre: Any = 0.0, spread: Any = 1.0, order: np.ndarray | None = None) -> tuple[Any, ...]:
        """What a kernel hands to `fill_strip`, to get the bands in `order` as `(value - centre) / spread`."""
        order = np.arange(len(self.stored)) if order is None else order
        terms = np.empty((4, len(order)))
        terms[0], terms[1], terms[2], terms[3] = self.scale[order], self.offset[order], centre, 1 / spread
        return self.stored, order * self.stored.shape[1] + self.start, terms, (terms.T == (1, 0, 0, 1)).all()

    def strip(self, dtype: Any = np.float64) -> np.ndarray:
        """Room for `fill_strip`."""
        return aligned((len(self.stored), LANES), dtype)

    def results(self, rows: int, dtype: Any = np.float64) -> np.ndarray:
        return aligned((rows, self.count), dtype)


def roughly(source: tuple[Any, ...]) -> tuple[Any, ...]:
    """A source that `fill_strip` converts in float32 if that holds its values: faster, for three roundings more."""
    stored, starts, (scale, offset, centre, gain), plain = source
    if not np.can_cast(stored.dtype, np.float32):
        return source
    with np.errstate(all="ignore"):
        zero = (centre - offset) / scale
        near = zero.astype(np.float32)
        return stored, starts, np.array([np.ones_like(near), -near, zero - near, scale * gain], np.float32), plain


def fill_strip(source: Any, first: int, strip: np.ndarray) -> None:
    """In a kernel: put the LANES pixels from `first` into `strip`, whose band b is then at flat index b * LANES."""
    stored, starts, terms, plain = source
    for band in range(len(starts)):
        at = starts[band] + first
        prefetch(stored, at + 4 * LANES)  # the processor cannot follow so many bands by itself
        value = like(terms, load(stored, at))
        if not plain:
            value = (value * terms[0, band] + terms[1, band] - terms[2, band]) * terms[3, band]
        store(strip, band * LANES, value)


def squared_length(strip: Any) -> Any:
    """In a kernel: of each pixel of a strip. Two sums, so that neither waits for itself."""
    odd = len(strip) % 2
    one = other = like(strip, 0)
    if odd:
        one = load(strip, 0) * load(strip, 0)
    for band in range(odd, len(strip), 2):
        x, y = load(strip, band * LANES), load(strip, (band + 1) * LANES)
        one, other = fma(x, x, one), fma(y, y, other)
    return one + other


def pad(array: np.ndarray) -> np.ndarray:
    """C-contiguous, with the last axis filled to whole strips by repeating its end. Kernels know no float16."""
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    count = array.shape[-1]
    if count == padded(count):
        return np.ascontiguousarray(array)
    whole = np.empty((*array.shape[:-1], padded(count)), array.dtype)
    whole[..., :count], whole[..., count:] = array, array[..., -1:]
    return whole


def odd_strips(count: int) -> int:
    """Room for so many pixels. An odd number of strips keeps the rows of an array out of each other's cache sets."""
    return (padded(count) // LANES | 1) * LANES


def aligned(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)
