"""From a Python function to machine code that needs no numba to run."""

from functools import cache
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding
from numba import types

from rsclassify.errors import OptionError
from rsclassify.kernels import intrinsics, lanes

_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "forceinline": True,
}


def compile_kernel(function: FunctionType, kinds: Any, words: int, machine: Any) -> bytes:
    """An object file whose function `kernel` takes arguments of these kinds, which come to so many `words`."""
    if numba.config.DISABLE_JIT:
        raise OptionError("rsclassify has a kernel to compile, and NUMBA_DISABLE_JIT forbids that. Unset it.")
    compiled, signature = _jitted(function), tuple(_typed(kinds))
    compiled.compile(signature)
    module = binding.parse_assembly(compiled.inspect_llvm(signature))
    entry = module.get_function(compiled.overloads[signature].fndesc.mangled_name)
    needed = [each.name for each in module.functions if each.is_declaration and each.name.startswith(("numba", "NRT"))]
    if needed or len(list(entry.arguments)) != words + 2:
        raise RuntimeError(f"{function.__name__} cannot run apart from numba {numba.__version__}. It calls {needed}.")
    entry.name = "kernel"
    return machine.emit_object(module)


@cache
def _jitted(function: FunctionType) -> Any:
    """With the same done to the functions that it calls."""
    if function.__module__ == lanes.__name__ and hasattr(intrinsics, function.__name__):
        return getattr(intrinsics, function.__name__)
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    called = {name: _jitted(value) for name, value in named.items() if isinstance(value, FunctionType)}
    return numba.njit(**_OPTIONS)(FunctionType(function.__code__, function.__globals__ | called))


def _typed(kind: Any) -> Any:
    match kind:
        case range():
            return intrinsics.Rows(kind)
        case "tuple", *items:
            return types.Tuple([_typed(item) for item in items])
        case dtype, dimensions, layout:
            return types.Array(numba.from_dtype(dtype), dimensions, layout)
    return types.float64 if kind == "float" else types.int64
