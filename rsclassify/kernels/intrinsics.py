"""The operations of `lanes.py`, as LLVM vector instructions."""

import math
import operator
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rsclassify.kernels.lanes import LANES


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


class Rows(types.Opaque):
    """A `range` that the compiler knows."""

    def __init__(self, rows: range) -> None:
        self.rows = rows
        super().__init__(f"Rows({rows})")


register_model(Rows)(models.OpaqueModel)


def _spread(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _convert(context: Any, builder: Any, value: Any, source: Any, dtype: Any) -> Any:
    """A scalar or lanes, as lanes of `dtype`."""
    if not isinstance(source, Lanes):
        return _spread(builder, context.cast(builder, value, source, dtype))
    if source.dtype == dtype:
        return value
    if isinstance(source.dtype, types.Integer):
        cast = builder.sitofp if source.dtype.signed else builder.uitofp
    elif isinstance(dtype, types.Integer):
        cast = builder.fptosi if dtype.signed else builder.fptoui
    else:
        cast = builder.fpext if dtype.bitwidth > source.dtype.bitwidth else builder.fptrunc
    return cast(value, context.get_value_type(Lanes(dtype)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(Lanes(array.dtype)).as_pointer())


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    vector = operands[0].type
    suffix = f"v{LANES}f{32 if isinstance(vector.element, ir.FloatType) else 64}"
    kind = ir.FunctionType(vector, [vector] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), operands)


def _lanewise(emit: Callable[..., Any], *operands: Any, result: Any = None) -> Any:
    """The typing and code of an operation whose operands all take the type of the first lanes among them."""
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, value, kind, lanes.dtype) for value, kind in pairs))

    return (result or lanes)(*operands), generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return (Lanes(array.dtype)(array, index), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        converted = _convert(context, builder, arguments[2], value, array.dtype)
        if isinstance(array.dtype, types.Float):
            # Or LLVM would make a masked store of a value that is partly unchanged, which AMD's processors are slow at.
            converted = _llvm(builder, "arithmetic.fence", converted)
        builder.store(converted, _address(context, builder, signature, arguments), align=1)

    return (types.void(array, index, value), generate) if array.layout == "C" else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flag, address = ir.IntType(32), _address(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), flag(0), flag(2), flag(1)])  # to read data

    return types.void(array, index), generate


@intrinsic
def like(_: Any, model: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert(context, builder, arguments[1], value, model.dtype)

    return Lanes(model.dtype)(model, value), generate


@intrinsic
def is_single(_: Any, array: Any) -> Any:
    return types.boolean(array), lambda *_: ir.IntType(1)(array.dtype == types.float32)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise(lambda builder, *values: _llvm(builder, "fmuladd", *values), a, b, c)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _llvm(builder, "sqrt", x), a)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    typed, _ = _lanewise(lambda *_: None, a, b)
    lanes = typed.return_type

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = (_convert(context, builder, arguments[i], signature.args[i], lanes.dtype) for i in (1, 2))
        return builder.select(arguments[0], *chosen)

    return lanes(mask, a, b), generate


@intrinsic
def anywhere(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(arguments[0], bits), bits(0))

    return types.boolean(mask), generate


@intrinsic
def summed(_: Any, a: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        while half := value.type.count // 2:
            places = (ir.Constant(ir.VectorType(ir.IntType(32), half), list(range(i, i + half))) for i in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, each) for each in places))
        return builder.extract_element(value, ir.IntType(32)(0))

    return a.dtype(a), generate


@intrinsic
def exp(_: Any, a: Any) -> Any:
    mantissa, bias, terms = (23, 127, 8) if a.dtype == types.float32 else (52, 1023, 13)

    def emit(builder: Any, x: Any) -> Any:
        real, whole = x.type, ir.VectorType(ir.IntType(a.dtype.bitwidth), LANES)
        # exp(x) = 2^n exp(r), with r small enough for a short Taylor series.
        representable = builder.fcmp_ordered(">", x, real((2 - bias) * math.log(2)))
        x = builder.select(representable, x, real(0.0))
        n = _llvm(builder, "rint", builder.fmul(x, real(1 / math.log(2))))
        r = _llvm(builder, "fmuladd", n, real(-math.log(2)), x)
        series = _series(builder, r, [1 / math.factorial(power) for power in range(terms)])
        power_of_two = builder.shl(builder.add(builder.fptosi(n, whole), whole(bias)), whole(mantissa))
        return builder.select(representable, builder.fmul(series, builder.bitcast(power_of_two, real)), real(0.0))

    return _lanewise(emit, a)


@intrinsic
def log(_: Any, a: Any) -> Any:
    mantissa, bias, terms = (23, 127, 5) if a.dtype == types.float32 else (52, 1023, 11)

    def emit(builder: Any, x: Any) -> Any:
        real, whole = x.type, ir.VectorType(ir.IntType(a.dtype.bitwidth), LANES)
        # log(2^n m) = n log(2) + 2 atanh((m - 1) / (m + 1)), with m within a factor of root 2 of 1.
        bits = builder.bitcast(x, whole)
        n = builder.ashr(builder.sub(bits, builder.bitcast(real(math.sqrt(0.5)), whole)), whole(mantissa))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, whole(mantissa))), real)
        s = builder.fdiv(builder.fsub(m, real(1.0)), builder.fadd(m, real(1.0)))
        rest = builder.fmul(s, _series(builder, builder.fmul(s, s), [2 / (2 * i + 1) for i in range(terms)]))
        n = builder.sitofp(builder.trunc(n, ir.VectorType(ir.IntType(32), LANES)), real)
        normal = builder.fcmp_ordered(">=", x, real(2.0 ** (1 - bias)))
        return builder.select(normal, _llvm(builder, "fmuladd", n, real(math.log(2)), rest), real(-math.inf))

    return _lanewise(emit, a)


def _series(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _llvm(builder, "fmuladd", total, x, x.type(coefficient))
    return total


@intrinsic
def squares(_: Any, strip: Any, terms: Any, start: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = context.get_value_type(signature.return_type), ir.IntType(64)
        bands = builder.bitcast(context.make_array(strip)(context, builder, arguments[0]).data, vector.as_pointer())
        first = builder.gep(context.make_array(terms)(context, builder, arguments[1]).data, [arguments[2]])

        def term(row: int, place: int) -> Any:
            return _spread(builder, builder.load(builder.gep(first, [index(row * (row + 3) // 2 + place)])))

        total, groups = vector(-0.0), -(-len(rows.rows) // 4)  # four sums fill the registers
        for group in np.array_split(rows.rows, groups) if groups else ():
            sums = {row: term(row, row + 1) for row in group.tolist()}
            for band in range(max(sums) + 1):
                x = builder.load(builder.gep(bands, [index(band)]), align=1)
                sums |= {r: _llvm(builder, "fmuladd", x, term(r, band), sums[r]) for r in sums if band <= r}
            for value in sums.values():
                total = _llvm(builder, "fmuladd", value, value, total)
        return total

    return Lanes(strip.dtype)(strip, terms, types.intp, rows), generate


@intrinsic
def unweave(_: Any, source: Any, sums: Any, out: Any, places: Any, shift: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        eight, index = ir.VectorType(context.get_value_type(out.dtype), 8), ir.IntType(64)

        def address(kind: Any, array: Any, position: Any, of: Any = eight) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [position]), of.as_pointer())

        pixels, start, step = cgutils.unpack_tuple(builder, arguments[0])
        starts = [builder.add(start, builder.mul(step, index(pixel))) for pixel in range(8)]
        rows = [builder.load(address(source[0], pixels, position), align=1) for position in starts]
        if sums != types.none:
            carried = address(sums, arguments[1], index(0))
            rows = list(accumulate(rows, builder.add, initial=builder.load(carried, align=1)))[1:]
            builder.store(rows[-1], carried, align=1)
        # Three perfect shuffles transpose a square of eight.
        halves = [ir.VectorType(ir.IntType(32), 8)([half + i // 2 + i % 2 * 8 for i in range(8)]) for half in (0, 4)]
        for _ in range(3):
            rows = [builder.shuffle_vector(rows[i], rows[i + 4], half) for i in range(4) for half in halves]
        for band, row in enumerate(rows):
            place = builder.load(address(places, arguments[3], index(band), index))
            with builder.if_then(builder.icmp_signed(">=", place, index(0))):
                builder.store(row, address(out, arguments[2], builder.add(place, arguments[4])), align=1)

    return types.void(source, sums, out, places, shift), generate


def _define(operations: tuple[Any, ...], emit: Callable[..., Any], result: Any = None) -> None:
    def typed(a: Any, b: Any) -> Any:
        return _lanewise(emit, a, b, result=result)[0] if isinstance(a, Lanes) or isinstance(b, Lanes) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _lanewise(emit, *signature.args)[1](context, builder, signature, arguments)

    for operation in operations:
        type_callable(operation)(lambda _: typed)
        for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(operation, *operands)(generate)


def _compare(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_define((operator.add, operator.iadd), ir.IRBuilder.fadd)
_define((operator.sub, operator.isub), ir.IRBuilder.fsub)
_define((operator.mul, operator.imul), ir.IRBuilder.fmul)
_define((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
for _symbol, _operation in _COMPARISONS.items():
    _define((_operation,), _compare(_symbol), Lanes(types.boolean))
