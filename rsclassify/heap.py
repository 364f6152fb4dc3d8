"""Hints to glibc's allocator, because fresh pages are slow and kept ones count as memory. Elsewhere they do nothing."""

import ctypes
import sys
from functools import cache

_LARGEST_REUSED = 31 << 20
_M_ARENA_MAX = -8


@cache
def reuse_blocks() -> None:
    """Once it has seen a block this large go, glibc keeps smaller ones for reuse, rather than fault in fresh pages."""
    bytes(_LARGEST_REUSED)


def make_room(size: int) -> None:
    """Before so many bytes are asked for: if they cannot reuse what glibc has kept, it had better give that back."""
    if size > _LARGEST_REUSED:
        _call("malloc_trim", 0)


def share_between_threads() -> None:
    """What training has freed then serves the workers too: 70 MB less. A library must not: it cannot be undone."""
    _call("mallopt", _M_ARENA_MAX, 1)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
