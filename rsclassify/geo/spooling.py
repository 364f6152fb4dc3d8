"""Decoded blocks that will be wanted again, such as those of training, held in nameless temporary files."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from rsclassify.pool import memory_limit

_MOST_BYTES = 2 << 30  # a whole Sentinel-2 product
_SHARE_OF_FREE_SPACE = 0.1
_MOST_COUNTED = 20_000
_TOLERATED_REPEATS = 0.2  # for each block: fewer cost less than keeping them all


class Spool:
    """Safe to share between threads. What finds no room is simply not kept."""

    def __init__(self, share: float) -> None:
        self._keeping_all = True
        self._shared: set[Hashable] = set()
        self._repeats = 0
        self._room = 0.0
        with suppress(OSError):
            # A temporary folder may be held in memory, which counts towards a container's limit.
            free = min(shutil.disk_usage(tempfile.gettempdir()).free, memory_limit())
            self._room = share * min(_MOST_BYTES, _SHARE_OF_FREE_SPACE * free)
        self._files: dict[int, tuple[Any, threading.Lock]] = {}  # one for each thread that fills it
        self._places: dict[Hashable, tuple[int, int, tuple[int, ...], np.dtype]] = {}

    @property
    def filling(self) -> bool:
        """In the last pass, only while memory is too small for the blocks that windows share, so that they recur."""
        return self._keeping_all or self._repeats > _TOLERATED_REPEATS * len(self._shared)

    def begin_last_pass(self) -> None:
        self._keeping_all, self._shared, self._repeats = False, set(), 0

    def count_shared(self, key: Hashable) -> None:
        """A block that windows share was not in memory."""
        if len(self._shared) > _MOST_COUNTED:
            self._shared, self._repeats = set(), 0
        self._repeats += key in self._shared
        self._shared.add(key)

    def close(self) -> None:
        for file, _ in self._files.values():
            file.close()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def fetch(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self:
            values = decode()
            if self.filling and values.nbytes <= self._room:
                with suppress(OSError):
                    self._keep(key, values)
            return values
        owner, offset, shape, dtype = self._places[key]
        (file, lock), values = self._files[owner], np.empty(shape, dtype)
        with lock:
            file.seek(offset)
            whole = file.readinto(values) == values.nbytes
        return values if whole else decode()

    def _keep(self, key: Hashable, values: np.ndarray) -> None:
        self._room -= values.nbytes
        if (owner := threading.get_ident()) not in self._files:
            self._files[owner] = tempfile.TemporaryFile(buffering=0), threading.Lock()  # noqa: SIM115
        file, lock = self._files[owner]
        with lock:
            offset = file.seek(0, 2)
            if file.write(values) == values.nbytes:
                self._places[key] = owner, offset, values.shape, values.dtype
