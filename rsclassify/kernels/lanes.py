"""Explicit SIMD for kernels: a value that holds one number for each of LANES neighbouring pixels.

LLVM's auto-vectoriser keeps sums in registers only when the band count is a compile-time constant, which costs
seconds of compiling for each count. Kernels written on these values compile once, quickly, for any count (unless
they use `squares`), and each lane's result is independent of its neighbours, so a pixel scores the same in any window.

`+ - * /` and `< <= > >= ==` work lane by lane, between lanes or with a scalar. The functions here say in NumPy what
`intrinsics.py` compiles them to. In a kernel, operands take the type of the first lanes, and no bounds are checked.
"""

from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features

# Two vector registers of float32. More would make the kernels that give up on a class partway too coarse.
LANES = 32 if get_host_cpu_features().get("avx512f") else 16


def padded(count: int) -> int:
    """The least whole number of strips that holds `count` pixels, in pixels."""
    return -(-count // LANES) * LANES


def load(array: Any, index: Any) -> Any:
    """From a flat position of a C-contiguous array."""
    return array.ravel()[int(index) + np.arange(LANES)]


def store(array: Any, index: Any, value: Any) -> None:
    array.ravel()[int(index) + np.arange(LANES)] = value


def prefetch(array: Any, index: Any) -> None:
    """A hint that changes nothing: this flat position, which may lie past the end, will soon be loaded."""


def like(model: Any, value: Any) -> Any:
    """A scalar or lanes, as lanes of the element type of `model`, which is an array or lanes."""
    return np.full(LANES, value, model.dtype)


def is_single(array: Any) -> bool:
    """A constant to the compiler, so that the branch not taken costs nothing."""
    return array.dtype == np.float32


def fma(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


def where(mask: Any, a: Any, b: Any) -> Any:
    return np.where(mask, a, b)


def maximum(a: Any, b: Any) -> Any:
    return np.where(a > b, a, b)


def minimum(a: Any, b: Any) -> Any:
    return np.where(a < b, a, b)


def sqrt(a: Any) -> Any:
    return np.sqrt(a)


def exp(a: Any) -> Any:
    """For a <= 0. In a kernel it is exactly 0 where it would be subnormal."""
    return np.exp(a)


def log(a: Any) -> Any:
    """For a >= 0. In a kernel a subnormal counts as 0."""
    return np.log(a)


def anywhere(mask: Any) -> bool:
    return mask.any()


def summed(a: Any) -> Any:
    return a.sum()


def squares(strip: Any, terms: Any, start: Any, rows: range) -> Any:
    """The sum of the squares of some rows of a triangular map of the strip's bands, without a loop.

    The terms begin at a flat position. Row r has r + 1 weights, and then its shift.
    """
    total = like(strip, 0)
    for row in rows:
        *weights, shift = terms.ravel()[int(start) + row * (row + 3) // 2 + np.arange(row + 2)]
        total += (np.dot(weights, strip[: row + 1]) + shift) ** 2
    return total


def unweave(source: Any, sums: Any, out: Any, places: Any, shift: int) -> None:
    """Turn eight bands of eight pixels from pixel order into band order. With `sums`, add integers up on the way.

    `source` is an array, the flat position to start at, and the step from one pixel to the next.
    """
    (pixels, start, step), wanted = source, places[:8] >= 0
    for pixel in range(8):
        values = pixels.ravel()[start + pixel * step + np.arange(8)]
        if sums is not None:
            values = sums[:8] = sums[:8] + values
        out.ravel()[places[:8][wanted] + shift + pixel] = values[wanted]
