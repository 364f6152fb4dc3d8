"""The one reader behind training, classification and assessment, so that nodata and scaling cannot differ."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from rasterio.windows import Window

from rsclassify.geo.alignment import Aligner
from rsclassify.geo.datasets import small_block_cache
from rsclassify.geo.decoding import ChunkCache, Decoder, Patch
from rsclassify.geo.grid import grown, moved, within
from rsclassify.geo.layers import Layer
from rsclassify.geo.outlines import Outlines
from rsclassify.geo.scene import Scene
from rsclassify.geo.sensors import Quality

_USUAL_FILLS = (0, -9999, -32768)  # not 255 or 65535, which are also saturation


@dataclass(frozen=True, eq=False)
class Block:
    stored: np.ndarray  # (bands, rows, columns), before the scene's scale and offset; arbitrary where not valid
    valid: np.ndarray  # (rows, columns)
    removed: dict[str, np.ndarray]  # of the pixels that had data, those left out as 'zero fill', 'cloud' or 'masked'


class Reader:
    """Reads windows of a scene's grid from any thread. A window may reach past the grid's edge.

    With a `cache` of some bytes, a block that several windows share is decoded once.
    """

    def __init__(self, scene: Scene, cache: int = 0) -> None:
        self.scene, self.cache = scene, ChunkCache(cache) if cache else None
        self.aligners: list[Aligner] = []
        slots: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for slot, layer in enumerate(scene.layers):
            slots[layer.raster.path, layer.band.categorical].append(slot)
        self._features = [
            (
                group,
                self._aligner([scene.layers[i] for i in group], "nearest" if categorical else scene.reading.resampling),
            )
            for (_, categorical), group in slots.items()
        ]
        self.dtype = np.result_type(*(aligner.dtype for _, aligner in self._features))
        self._qualities = [(self._aligner([replace(layer, nodata=())]), rule) for layer, rule in scene.qualities]
        self._mask = self._aligner([scene.mask]) if isinstance(scene.mask, Layer) else scene.mask
        self._zero_groups = [self._zero_group(name) for name in {x.fill_group for x in scene.layers if x.zero_is_fill}]

    def __enter__(self) -> Self:
        self._open = ExitStack()
        self._open.enter_context(small_block_cache(max(aligner.decoder.block_bytes for aligner in self.aligners)))
        for aligner in self.aligners:
            self._open.callback(aligner.decoder.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def read(self, window: Window) -> Block:
        window = moved(window, self.scene.window.col_off, self.scene.window.row_off)
        stored, valid = self._read_features(window)
        removed = {}
        for reason, find in (("zero fill", self._zero_fill), ("cloud", self._clouds), ("masked", self._masked)):
            found = find(window, stored, valid)
            if found is not None:
                removed[reason] = found & valid
                valid &= ~found
        return Block(stored, valid, removed)

    def _aligner(self, layers: Sequence[Layer], resampling: str = "nearest") -> Aligner:
        self.aligners.append(Aligner(Decoder(layers, self.cache, self.scene.spool), self.scene.whole, resampling))
        return self.aligners[-1]

    def _read_features(self, window: Window) -> Patch:
        requests = [(slots, aligner.request(window)) for slots, aligner in self._features]
        if len(requests) == 1:
            return requests[0][1]()
        stored = np.empty((len(self.scene.layers), window.height, window.width), self.dtype)
        valid = np.ones(stored.shape[1:], bool)
        while requests:
            slots, finish = requests.pop()
            stored[slots], present = finish()
            valid &= present
        return stored, valid

    def _zero_group(self, name: str) -> tuple[list[int], list[Aligner]]:
        """It takes three bands to tell fill from a dark pixel, so unused ones are asked where fewer are in use."""
        slots = [i for i, x in enumerate(self.scene.layers) if x.zero_is_fill and x.fill_group == name]
        spare = [x for x in self.scene.spare if x.zero_is_fill and x.fill_group == name]
        return slots, [self._aligner([layer]) for layer in spare[: max(3 - len(slots), 0)]]

    def _zero_fill(self, window: Window, stored: np.ndarray, valid: np.ndarray) -> np.ndarray | None:
        found = None
        for slots, witnesses in self._zero_groups:
            first = stored[slots[0]]
            if first.min() > 0:
                continue
            fill = np.logical_or.reduce([first == value for value in _USUAL_FILLS])
            for band in [*(stored[slot] for slot in slots[1:]), *(x.request(window)()[0][0] for x in witnesses)]:
                fill &= band == first
            found = fill if found is None else found | fill
        return found

    def _clouds(self, window: Window, stored: np.ndarray, valid: np.ndarray) -> np.ndarray | None:
        """Also takes the quality layers' fill out of `valid`."""
        buffer, found = self.scene.reading.cloud_buffer, None
        around = grown(window, buffer)
        for aligner, quality in self._qualities:
            (flags,), covered = aligner.request(around)()
            fill, cloud = _flagged(flags, quality)
            valid &= (covered & ~fill)[within(window, around)]
            cloud &= covered & ~fill
            found = cloud if found is None else found | cloud
        if found is not None and buffer and found.any():
            from skimage.morphology import isotropic_dilation

            found = isotropic_dilation(found, buffer)
        return None if found is None else found[within(window, around)]

    def _masked(self, window: Window, stored: np.ndarray, valid: np.ndarray) -> np.ndarray | None:
        if self.scene.area is not None:
            valid &= self.scene.area.cover(window)
        if self._mask is None:
            return None
        if isinstance(self._mask, Outlines):
            covered = self._mask.cover(window)
        else:
            (flags,), present = self._mask.request(window)()
            covered = present & (flags != 0)
        return covered ^ self.scene.reading.invert_mask


def _flagged(flags: np.ndarray, quality: Quality) -> tuple[np.ndarray, np.ndarray]:
    flags = np.nan_to_num(flags).astype(np.int32) if flags.dtype.kind == "f" else flags

    def meets(rule: int | tuple[int, ...]) -> np.ndarray:
        return flags & rule != 0 if isinstance(rule, int) else np.logical_or.reduce([flags == value for value in rule])

    return meets(quality.fill), meets(quality.cloud)
