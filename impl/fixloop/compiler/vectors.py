"""The LLVM side of `lanes`. LLVM splits these vectors to suit whatever processor it runs on."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import VarArg
from numba.extending import lower_builtin, models, register_model, type_callable

Function = TypeVar("Function", bound=Callable[..., Any])

LANES = 8
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VALUES = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(_INT64, LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):
    pass


_lanes, _mask = _Vector("lanes"), _Vector("mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _VALUES if kind == _lanes else _FLAGS)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    vector = ir.VectorType(value.type, LANES)(None)
    return _shuffle(builder, builder.insert_element(vector, value, _INT32(0)), [0] * LANES)


def _math(name: str) -> Callable[..., Any]:
    return lambda b, *values: _call(b, f"llvm.{name}.v8f64", _VALUES, *values)


def _across_lanes(combine: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(b: Any, vector: Any) -> Any:
        for half in (4, 2, 1):
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = combine(b, _shuffle(b, vector, low), _shuffle(b, vector, high))
        return b.extract_element(vector, _INT32(0))

    return reduce


def _larger_bits(b: Any, left: Any, right: Any) -> Any:
    """Non-negative floats order like their bit patterns, with NaN last."""
    bits = ir.VectorType(_INT64, left.type.count)
    larger = b.icmp_signed(">", b.bitcast(left, bits), b.bitcast(right, bits))
    return b.select(larger, left, right)


def _larger(b: Any, left: Any, right: Any) -> Any:
    return b.select(b.fcmp_ordered(">", left, right), left, right)


def _load(b: Any, data: Any, start: Any, mask: Any) -> Any:
    place = b.bitcast(b.gep(data, [start]), _VALUES.as_pointer())
    return _call(b, "llvm.masked.load.v8f64.p0", _VALUES, place, _INT32(8), mask, _VALUES(None))


def _store(b: Any, data: Any, start: Any, mask: Any, values: Any) -> None:
    place = b.bitcast(b.gep(data, [start]), _VALUES.as_pointer())
    _call(b, "llvm.masked.store.v8f64.p0", ir.VoidType(), values, place, _INT32(8), mask)


def _store_packed(b: Any, data: Any, start: Any, mask: Any, values: Any) -> None:
    _call(b, "llvm.masked.compressstore.v8f64", ir.VoidType(), values, b.gep(data, [start]), mask)


_PRIMITIVES: dict[str, tuple[Any, Callable[..., Any]]] = {
    "spread": (_lanes, lambda b, value: value),
    "spread_at": (_lanes, lambda b, data, index: _spread(b, b.load(b.gep(data, [index])))),
    "first": (_mask, lambda b, n: b.icmp_signed("<", _BITS(list(range(LANES))), _spread(b, n))),
    "load": (_lanes, _load),
    "store": (types.none, _store),
    "store_packed": (types.none, _store_packed),
    "where": (_lanes, lambda b, mask, yes, no: b.select(mask, yes, no)),
    "floor": (_lanes, _math("floor")),
    "ceil": (_lanes, _math("ceil")),
    "rint": (_lanes, _math("rint")),
    "fmod": (_lanes, lambda b, values, modulus: b.frem(values, modulus)),
    "multiply_add": (_lanes, _math("fmuladd")),
    "product_error": (_lanes, lambda b, x, y: _math("fma")(b, x, y, b.fneg(b.fmul(x, y)))),
    "widen": (_lanes, lambda b, peak, values: _larger_bits(b, peak, _math("fabs")(b, values))),
    "widest": (types.float64, _across_lanes(_larger_bits)),
    "count": (types.int64, lambda b, m: b.ctpop(b.zext(b.bitcast(m, ir.IntType(LANES)), _INT64))),
    "total": (types.float64, _across_lanes(ir.IRBuilder.fadd)),
    "greatest": (types.float64, _across_lanes(_larger)),
}


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Hand `emit` arrays as data pointers and floats as vectors."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            operands.append(_spread(builder, value) if kind == types.float64 else value)
        result = emit(builder, *operands)
        return context.get_dummy_value() if result is None else result

    return lower


def _declare(function: Any, arity: int, result_for: Callable[..., Any]) -> None:
    # Numba reads the typer's signature, so it cannot take *arguments.
    typer = {
        1: lambda a: result_for(a),
        2: lambda a, b: result_for(a, b),
        3: lambda a, b, c: result_for(a, b, c),
        4: lambda a, b, c, d: result_for(a, b, c, d),
    }[arity]
    type_callable(function)(lambda context: typer)


def primitive(function: Function) -> Function:
    """Let kernels call `function`, as the LLVM operation of the same name."""
    result, emit = _PRIMITIVES[function.__name__]
    _declare(function, function.__code__.co_argcount, lambda *kinds: result)
    lower_builtin(function, VarArg(types.Any))(_lowering(emit))
    return function


def _overload(function: Any, result: Any, emit: Any, accepted: list[tuple[Any, ...]]) -> None:
    _declare(function, len(accepted[0]), lambda *kinds: result if kinds in accepted else None)
    for kinds in accepted:
        lower_builtin(function, *kinds)(_lowering(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda b, left, right: b.fcmp_ordered(symbol, left, right)


_MIXED = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _overload(getattr(operator, _name), _lanes, getattr(ir.IRBuilder, _instruction), _MIXED)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _overload(getattr(operator, _name), _mask, _comparison(_symbol), _MIXED)
_overload(operator.and_, _mask, ir.IRBuilder.and_, [(_mask, _mask)])
_overload(operator.or_, _mask, ir.IRBuilder.or_, [(_mask, _mask)])
_overload(operator.neg, _lanes, ir.IRBuilder.fneg, [(_lanes,)])
_overload(abs, _lanes, _math("fabs"), [(_lanes,)])
