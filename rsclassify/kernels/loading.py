"""Running kernels from machine code on disk.

numba is imported only to compile. Importing it and using its own cache would cost each run 0.25 s and 60 MB.
"""

import ctypes
import os
import secrets
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import binding

from rsclassify import __version__
from rsclassify.hashing import digest

Kind = Any  # "int" or "float"; a range; an array's (dtype, dimensions, layout); or ("tuple", *kinds)

_HERE = Path(__file__).parent
_lock = threading.Lock()
_engines: list[Any] = []  # they own the code


def kernel(function: Any) -> Callable[..., int]:
    """Compile a function, with those that it calls, for each kind of arguments that it gets. It runs without the GIL.

    It takes arrays, numbers and tuples of them, allocates nothing, and may return an integer or a truth value.
    A range is compiled in, for `squares`.
    """
    loaded: dict[Kind, Any] = {}

    @wraps(function)
    def call(*arguments: Any) -> int:
        # numba's calling convention: a place for the result and one for an exception, then the arguments.
        result, words = (ctypes.c_int64 * 2)(), list[Any]()
        kinds = _flatten(arguments, words)
        if kinds not in loaded:
            with _lock:
                if kinds not in loaded:
                    loaded[kinds] = _link(_machine_code(function, kinds, len(words)), words)
        if loaded[kinds](result, ctypes.byref(result, 8), *words):
            raise RuntimeError(f"The kernel {function.__name__} failed.")
        return result[0]

    return call


def _flatten(value: Any, words: list[Any]) -> Kind:
    """Add a value to the `words` of a call, as numba lays it out."""
    if isinstance(value, np.ndarray):
        words += 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return value.dtype, value.ndim, "C" if value.flags.c_contiguous else "A"
    if isinstance(value, tuple):
        return "tuple", *[_flatten(item, words) for item in value]
    if isinstance(value, range):
        words.append(0)
        return value
    real = isinstance(value, float | np.floating)
    words.append(float(value) if real else int(value))
    return "float" if real else "int"


def _link(code: bytes, words: list[Any]) -> Any:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    parameters = [ctypes.c_double if isinstance(word, float) else ctypes.c_int64 for word in words]
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *parameters)
    return prototype(engine.get_function_address("kernel"))


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple().create_target_machine(*_processor(), opt=3, jit=True)


@cache
def _processor() -> tuple[str, str]:
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def _machine_code(function: FunctionType, kinds: Kind, words: int) -> bytes:
    name = f"{function.__name__}-{digest((function.__code__.co_filename, sys.version, kinds, _processor()))}.kernel"
    stamp = digest((_toolchain(), list(_definition(function)))).encode()
    for folder in _folders():
        with suppress(OSError, zlib.error):  # zlib's checksum keeps a damaged file from being run
            if (kept := zlib.decompress((folder / name).read_bytes())).startswith(stamp):
                return kept.removeprefix(stamp)

    from rsclassify.kernels.compiling import compile_kernel

    code = compile_kernel(function, kinds, words, target_machine())
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (partial := folder / f"{name}.{secrets.token_hex(4)}").write_bytes(zlib.compress(stamp + code))
            partial.replace(folder / name)
            break
    return code


def _definition(function: FunctionType) -> Iterator[object]:
    """The code as it was imported, which its file may have outgrown, with the functions and constants that it names."""
    code = function.__code__
    yield code.co_code, code.co_consts, code.co_names
    for value in map(function.__globals__.get, code.co_names):
        if not isinstance(value, FunctionType):
            yield value
        elif value is not function:
            yield from _definition(value)


@cache
def _toolchain() -> str:
    return digest((__version__, binding.llvm_version_info, [path.read_bytes() for path in sorted(_HERE.glob("*.py"))]))


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("RSCLASSIFY_CACHE"):
        yield Path(chosen)
    else:
        yield _HERE / "__pycache__"
        from platformdirs import user_cache_path

        yield user_cache_path("rsclassify")
