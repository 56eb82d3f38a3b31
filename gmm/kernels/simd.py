"""A vector of floats as a Numba value, so that kernels can state their register tiles.

LLVM splits a vector over as many registers as the processor needs. Each lane is computed alike, so
a row's result does not depend on its neighbours.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_AVX512 = binding.get_host_cpu_features().get("avx512f", False)
NARROW = 8 if _AVX512 else 4  # one register
WIDE = 32 if _AVX512 else 8  # four accumulators of this width fill half the registers

NORMAL_PEAK = (2 * math.pi) ** -0.5  # the standard normal density at 0
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        self.ir = ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.ir)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))


def _spread(builder: Any, value: Any, lanes: Lanes) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(lanes.ir(ir.Undefined), value, _I32(0))
    return _shuffle(builder, first, [0] * lanes.width)


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    signature = ir.FunctionType(vector, [vector] * len(values))
    name = f"llvm.{name}.v{vector.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _lanewise(arity: int, emit: Callable[..., Any], *names: Any) -> Any:
    """Define an operation on vectors; a float among the operands is spread over the lanes."""

    def infer(*operands: Any) -> Lanes | None:
        return next((kind for kind in operands if isinstance(kind, Lanes)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, v, signature.return_type) for v in values))

    def stub(*operands: Any) -> Any:
        raise NotImplementedError("only compiled code can use vectors")

    typer = [lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c)]
    for name in names or [stub]:
        type_callable(name)(lambda context: typer[arity - 1])
        for position in range(arity):
            lower_builtin(
                name, *[types.Float] * position, Lanes, *[types.Any] * (arity - position - 1)
            )(lower)
    return stub


def _horner(builder: Any, x: Any, coefficients: list[float]) -> Any:
    result = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _llvm(builder, "fmuladd", result, x, x.type(coefficient))
    return result


def _exp(builder: Any, x: Any) -> Any:
    """e^x for x <= 700, as 2^n times a series in the remainder; 0 below -700."""
    number, bits = x.type, ir.VectorType(_I64, x.type.count)
    rounder = number(1.5 * 2**52)  # adding it leaves the nearest integer in the low bits
    shifted = _llvm(builder, "fmuladd", x, number(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    rest = _llvm(builder, "fmuladd", n, number(-_LN2_HIGH), x)
    rest = _llvm(builder, "fmuladd", n, number(-_LN2_LOW), rest)
    series = _horner(builder, rest, [1 / math.factorial(i) for i in range(13)])
    exponent = builder.shl(builder.bitcast(shifted, bits), bits(52))
    result = builder.bitcast(builder.add(builder.bitcast(series, bits), exponent), number)
    return builder.select(builder.fcmp_ordered(">", x, number(-700.0)), result, number(0.0))


def _log(builder: Any, x: Any) -> Any:
    """log x for x > 0: with x = 2^n m and m near 1, n log 2 + 2 artanh((m - 1) / (m + 1))."""
    number, bits = x.type, ir.VectorType(_I64, x.type.count)
    raw = builder.bitcast(x, bits)
    n = builder.ashr(builder.sub(raw, builder.bitcast(number(0.5**0.5), bits)), bits(52))
    m = builder.bitcast(builder.sub(raw, builder.shl(n, bits(52))), number)
    s = builder.fdiv(builder.fsub(m, number(1.0)), builder.fadd(m, number(1.0)))
    series = _horner(builder, builder.fmul(s, s), [2 / i for i in range(1, 21, 2)])
    n = builder.sitofp(builder.trunc(n, ir.VectorType(_I32, number.count)), number)
    return _llvm(builder, "fmuladd", n, number(math.log(2)), builder.fmul(s, series))


def _mills_ratio(builder: Any, z: Any) -> Any:
    """The normal tail past |z| over the density at z, to 1e-12.

    Times |z| + 5 it is smooth in (|z| - 5) / (|z| + 5), so a Chebyshev interpolant converges fast.
    """

    def smooth(u: Any) -> Any:
        size = 5 * (1 + u) / (1 - u)
        return (size + 5) * scipy.special.erfcx(size / 2**0.5) * (math.pi / 2) ** 0.5

    series = np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(smooth, 16))
    t = builder.fdiv(z.type(1.0), builder.fadd(_llvm(builder, "fabs", z), z.type(5.0)))
    u = _llvm(builder, "fmuladd", t, z.type(-10.0), z.type(1.0))
    return builder.fmul(_horner(builder, u, series.tolist()), t)


_lanewise(2, ir.IRBuilder.fadd, operator.add, operator.iadd)
_lanewise(2, ir.IRBuilder.fsub, operator.sub)
_lanewise(2, ir.IRBuilder.fmul, operator.mul)
_lanewise(2, ir.IRBuilder.fdiv, operator.truediv)
exp = _lanewise(1, _exp)
log = _lanewise(1, _log)
mills_ratio = _lanewise(1, _mills_ratio)
sqrt = _lanewise(1, lambda builder, x: _llvm(builder, "sqrt", x))
absolute = _lanewise(1, lambda builder, x: _llvm(builder, "fabs", x))
fma = _lanewise(3, lambda builder, a, b, c: _llvm(builder, "fmuladd", a, b, c))
larger = _lanewise(2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
exceeds = _lanewise(
    2, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type)
)
if_positive = _lanewise(
    3, lambda builder, x, a, b: builder.select(builder.fcmp_ordered(">", x, x.type(0.0)), a, b)
)


def _item(context: Any, builder: Any, kind: Any, value: Any, index: Any) -> Any:
    array = context.make_array(kind)(context, builder, value)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> Any:
    index = cgutils.unpack_tuple(builder, values[1])
    item = _item(context, builder, signature.args[0], values[0], index)
    return builder.bitcast(item, lanes.ir.as_pointer())


def _of_width(lanes: Lanes) -> tuple[Any, Any]:
    def load(typing: Any, array: Any, index: Any) -> Any:
        return lanes(array, index), lambda context, builder, signature, values: builder.load(
            _address(context, builder, signature, values, lanes), align=8
        )

    def zeros(typing: Any) -> Any:
        return lanes(), lambda *_: lanes.ir(0.0)

    return intrinsic(load), intrinsic(zeros)


# load(array, (i, j)) reads the vector that starts at array[i, j].
load, zeros = _of_width(Lanes(NARROW))
load_wide, zeros_wide = _of_width(Lanes(WIDE))


def _store(typing: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=8)

    return types.void(array, index, lanes), emit


def _gather(typing: Any, array: Any, line: Any, indices: Any, start: Any) -> Any:
    """The vector array[line, indices[start : start + NARROW]]."""
    lanes = Lanes(NARROW)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = lanes.ir(ir.Undefined)
        for lane in range(NARROW):
            at = _item(context, builder, indices, values[2], [builder.add(values[3], _I64(lane))])
            item = _item(context, builder, array, values[0], [values[1], builder.load(at)])
            vector = builder.insert_element(vector, builder.load(item), _I32(lane))
        return vector

    return lanes(array, line, indices, start), emit


def _total(typing: Any, lanes: Lanes) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        while half := vector.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = builder.fadd(_shuffle(builder, vector, low), _shuffle(builder, vector, high))
        return builder.extract_element(vector, _I32(0))

    return types.float64(lanes), emit


def _any_exceeds(typing: Any, a: Lanes, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.fcmp_ordered(">", values[0], _spread(builder, values[1], a))
        mask = builder.bitcast(above, ir.IntType(a.width))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(a, b), emit


store = intrinsic(_store)
any_exceeds = intrinsic(_any_exceeds)
gather = intrinsic(_gather)
total = intrinsic(_total)
