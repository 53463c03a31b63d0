"""One step of many cases at once. Every array has a last axis, with a *lane* for each case.

`Lanes` is exact, as its base class is. `RoughLanes` does all in binary64, which is many times
quicker for long words and for quotients, and good enough to steer a search.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fixloop.firmware.checking.faults import Faults
from fixloop.firmware.checking.model import Model
from fixloop.formats.arrays import Floats
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import FLOAT, Format
from fixloop.program import exact, functions, ranges
from fixloop.program.evaluation import Evaluation
from fixloop.program.exact import Value, binary64
from fixloop.program.primitives import Node


class Lanes(Evaluation):
    def __init__(self, model: Model, given: Mapping[int, Floats], step: int, faults: Faults):
        super().__init__(model.program, model.formats, given, step, model.design.loop.seed)
        self._faults = faults
        self._wanted: Any = True
        self.before_cast: dict[int, Floats] = {}
        """What the last fixed-point cast of each node was given."""
        self.indices: dict[int, np.ndarray] = {}
        """Those of each table lookup."""
        self.void = np.zeros(faults.lanes, bool)
        """The lanes whose step is void. They go on, with values of no meaning."""

    def _state(self, node: Node) -> Value:
        return super()._state(node)._replace(range=_with_faults(self._format(node)))

    def _step(self, node: Node) -> Value:
        return _in_all_lanes(super()._step(node))

    def _constant(self, node: Node) -> Value:
        return _in_all_lanes(super()._constant(node))

    def _lsb(self, node: Node) -> Value:
        return _in_all_lanes(super()._lsb(node))

    def _random(self, node: Node) -> Value:
        return _in_all_lanes(super()._random(node))

    def _add(self, node: Node, first: Value, second: Value) -> Value:
        return self._combine(node.op, first, second)

    _subtract = _multiply = _add

    def _combine(self, op: str, first: Value, second: Value) -> Value:
        return exact.combine(op, first, second)

    def _cast(self, node: Node, value: Value, parts: tuple[str, ...] = ()) -> Value:
        format = self._format(node)
        if format.is_float:
            return exact.cast(value, format)[0]
        given = self.before_cast[self._at] = exact.castable(self._finite(value), format)
        result = cast_floats(given, format)[0]
        result = self._faults.cast(self._at, parts, given, result, format.lsb, self._wanted)
        return Value(result, False, _with_faults(format))

    def _mac(self, node: Node, left: Value, right: Value, start: Value, wanted: Value) -> Value:
        def terms() -> Iterator[Value]:
            for k in node.options["order"] or range(left.array.shape[1]):
                column, row = (
                    _part(left, left.array[:, k, None]),
                    _part(right, right.array[None, k]),
                )
                product = self._combine("multiply", column, row)
                yield product if node.options["fused"] else self._cast(node, product, ("product",))

        mask = wanted.array != 0
        self._wanted = True if mask.all() else mask
        total = self._summed(node, self._spread(node, start), terms(), left.array.shape[1])
        self._wanted = True
        return total if mask.all() else _part(total, np.where(mask, total.array, 0.0))

    def _sum(self, node: Node, values: Value, start: Value) -> Value:
        elements = values.array.reshape(-1, 1, 1, values.array.shape[-1])
        return self._summed(node, start, (_part(values, it) for it in elements), len(elements))

    def _summed(self, node: Node, start: Value, terms: Iterator[Value], count: int) -> Value:
        total = self._cast(node, start, ("start",))
        for done, term in enumerate(terms, 1):
            parts = ("sum", "partial") if done < count else ("sum",)
            total = self._cast(node, self._combine("add", total, term), parts)
        return total

    def _maximum(self, node: Node, values: Value) -> Value:
        array = values.array
        array = np.where(np.isnan(array), -np.inf, array) if values.floating else array
        return _part(values, array.max(1 if node.options["by_row"] else (0, 1), keepdims=True))

    def _compare(self, node: Node, first: Value, second: Value) -> Value:
        result = super()._compare(node, first, second)
        return self._chosen(
            result,
            lambda: binary64(self._combine("subtract", first, second)),
            lambda: _part(result, 1 - result.array),
        )

    def _select(self, node: Node, condition: Value, yes: Value, no: Value) -> Value:
        select = super()._select
        return self._chosen(
            select(node, condition, yes, no),
            lambda: (condition.array != 0).astype(float),
            lambda: select(node, condition, no, yes),
        )

    def _lookup(self, node: Node, table: Value, index: Value) -> Value:
        whole = np.floor(self._finite(index).array.clip(-(2**40), 2**40)).astype(np.int64)
        self.indices[self._at] = whole
        lanes, entries = np.arange(table.array.shape[-1]), table.array.shape[1]
        result = _part(table, table.array[0, whole.clip(0, entries - 1), lanes])

        def one_off() -> Value:
            errors = self._faults.errors(self._at)
            known = ranges.of_constant(np.unique(errors).tolist())
            return self._combine("add", result, Value(errors[None, None], False, known))

        return self._chosen(result, lambda: whole.astype(float), one_off)

    def _leading_one(self, node: Node, value: Value) -> Value:
        result = super()._leading_one(node, self._finite(value))
        return self._chosen(
            result, lambda: abs(binary64(value)), lambda: _part(result, result.array - 1)
        )

    def _shift(self, node: Node, value: Value, amount: Value) -> Value:
        result = super()._shift(node, value, self._finite(amount))
        return self._chosen(
            result, lambda: np.floor(binary64(amount)), lambda: self._combine("add", result, result)
        )

    def _chosen(
        self, right: Value, deciding: Callable[[], Floats], mistaken: Callable[[], Value]
    ) -> Value:
        """The result of a node that chooses, or the mistaken one where a lane's fault acts."""
        if not self._faults.aims_at(self._at):
            return right
        wrong = mistaken()
        arrays = exact.alike(wrong, right)
        acts = self._faults.choice(self._at, deciding(), arrays[0] != arrays[1])
        known = ranges.of_either(right.range, wrong.range)
        return Value(np.where(acts, *arrays), right.floating, known)

    def _divide(self, node: Node, dividend: Value, divisor: Value) -> Value:
        if not self._format(node).is_float:
            dividend = self._finite(dividend)
            divisor = self._voiding(self._finite(divisor), divisor.array == 0)
        return super()._divide(node, dividend, divisor)

    def _square_root(self, node: Node, value: Value) -> Value:
        if not self._format(node).is_float:
            value = self._voiding(self._finite(value), value.array < 0)
        return super()._square_root(node, value)

    def _transpose(self, node: Node, value: Value) -> Value:
        return _part(value, value.array.swapaxes(0, 1))

    def _spread(self, node: Node, value: Value) -> Value:
        spread = np.broadcast_to(value.array, (*node.shape, value.array.shape[-1]))
        return value._replace(array=spread) if node.op == "mac" else _part(value, spread)

    def _singular_value(self, node: Node, matrix: Value) -> Value:
        matrices = np.moveaxis(binary64(matrix), -1, 0)
        return Value(np.array([[[functions.singular_value(it) for it in matrices]]]), True)

    def _finite(self, value: Value) -> Value:
        return self._voiding(value, ~np.isfinite(value.array)) if value.floating else value

    def _voiding(self, value: Value, bad: np.ndarray) -> Value:
        if not bad.any():
            return value
        self.void |= bad.any(axis=(0, 1))
        harmless = np.where(bad, 1, value.array)
        if value.unrounded is None:
            return _part(value, harmless)
        function, left, right = value.unrounded
        operands = np.where(bad, 1.0, left), np.where(bad, 1.0, right)
        return value._replace(array=harmless, unrounded=(function, *operands))


class RoughLanes(Lanes):
    def _combine(self, op: str, first: Value, second: Value) -> Value:
        result = exact.OPERATORS[op](first.array, second.array)
        return Value(result, first.floating or second.floating)

    def _sum(self, node: Node, values: Value, start: Value) -> Value:
        if self._format(node) != FLOAT:
            return super()._sum(node, values, start)
        return Value(start.array + values.array.sum(axis=(0, 1), keepdims=True), True)

    def _shift(self, node: Node, value: Value, amount: Value) -> Value:
        return super()._shift(node, value._replace(floating=True), amount)

    def _divide(self, node: Node, dividend: Value, divisor: Value) -> Value:
        below = np.where(divisor.array == 0, np.nan, divisor.array)
        return self._cast(node, Value(dividend.array / below, True))

    def _square_root(self, node: Node, value: Value) -> Value:
        return self._cast(node, Value(np.sqrt(value.array), True))

    def _function(self, node: Node, *operands: Value) -> Value:
        return Value(getattr(np, node.options["name"])(*(it.array for it in operands)), True)

    def _singular_value(self, node: Node, matrix: Value) -> Value:
        matrices = np.moveaxis(self._finite(matrix).array, -1, 0)
        return Value(np.linalg.svdvals(matrices)[None, None, :, 0], True)


def _part(value: Value, array: np.ndarray) -> Value:
    return Value(array, value.floating, value.range)


def _in_all_lanes(value: Value) -> Value:
    return _part(value, value.array[..., None])


def _with_faults(format: Format) -> ranges.Range:
    """A faulty cast may keep two more bits below the point, and one more above."""
    known = ranges.of_format(format)
    return ranges.Range(known.grid / 4, 2 * known.bound + 2 * known.grid)
