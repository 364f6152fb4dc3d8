"""Frozen dataclasses to plain data and back, led by their annotations. Loading runs no code that the file names."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from rsclassify.legend import Legend
from rsclassify.models.classifier import KINDS, Classifier, require

_hints = cache(get_type_hints)


def to_plain(value: Any) -> Any:
    """Dicts, lists and scalars, but for arrays, which orjson writes as nested lists."""
    if isinstance(value, Legend):
        return value.to_list()
    if is_dataclass(value):
        kind: dict[str, Any] = {"kind": value.kind} if isinstance(value, Classifier) else {}
        return kind | {entry.name: to_plain(getattr(value, entry.name)) for entry in fields(value)}
    if isinstance(value, np.ndarray):
        require(np.isfinite(value).all(), "finite parameters")
        return np.ascontiguousarray(value, np.float64 if value.dtype.kind == "f" else np.int64)
    return [to_plain(item) for item in value] if isinstance(value, tuple) else value


def from_plain(plain: Any, hint: Any) -> Any:
    """Arrays come back as float64 or int64."""
    if get_origin(hint) is Union:
        return None if plain is None else from_plain(plain, get_args(hint)[0])
    if get_origin(hint) is tuple:
        return tuple(from_plain(item, get_args(hint)[0]) for item in plain)
    if hint is Legend:
        return Legend.from_list(plain)
    if hint is np.ndarray:
        array = np.array(plain)
        require(array.dtype.kind in "if", "an array of numbers")
        return array
    if isinstance(hint, type) and issubclass(hint, Classifier):
        hint = KINDS[plain["kind"]]
    if isinstance(hint, type) and is_dataclass(hint):
        known = [entry.name for entry in fields(hint) if entry.name in plain]
        return hint(**{name: from_plain(plain[name], _hints(hint)[name]) for name in known})
    return hint(plain) if hint in (int, float, str, bool) else plain
