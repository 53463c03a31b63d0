"""The NumPy evaluator: the readable definition of what a program computes.

Each method is a primitive, and follows its clause in program.md.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import FLOAT, Format
from fixloop.program import exact, functions, ranges
from fixloop.program.exact import Value, VoidStep, binary64, combine, each, finite, fractions
from fixloop.program.primitives import Node
from fixloop.program.program import Program

_PRODUCTS_AT_ONCE = 1 << 14
_RELATIONS = {"less": operator.lt, "at_most": operator.le, "equal": operator.eq}


class Evaluation:
    """One step. `given` holds the value of every state and input, by its node's number."""

    def __init__(
        self,
        program: Program,
        formats: Sequence[Format],
        given: Mapping[int, Floats],
        step: int = 0,
        seed: int = 0,
    ) -> None:
        self._program, self._formats, self._given = program, formats, given
        self._step_number, self._seed = step, seed
        self._values: dict[int, Value] = {}
        self._at = 0
        self.overflows = [0] * len(program.nodes)

    @np.errstate(all="ignore")
    def run(self, nodes: Iterable[int] | None = None) -> "Evaluation":
        """Evaluate these nodes, or all, in order. Raises VoidStep."""
        program, values = self._program, self._values
        for self._at in range(len(program.nodes)) if nodes is None else nodes:
            node = program.nodes[self._at]
            primitive = getattr(self, f"_{node.op}")
            values[self._at] = primitive(node, *(values[operand] for operand in node.operands))
        for tensor in program.tensors:
            if tensor.node in values and values[tensor.node].floating:
                finite(values[tensor.node].array)
        return self

    def __getitem__(self, node: int) -> Floats:
        return binary64(self._values[node])

    def value(self, node: int) -> Value:
        """Exact, and with its kind."""
        return self._values[node]

    def _input(self, node: Node) -> Value:
        return Value(self._given[self._at], True)

    def _state(self, node: Node) -> Value:
        format = self._format(node)
        return Value(self._given[self._at], format.is_float, ranges.of_format(format))

    def _step(self, node: Node) -> Value:
        return self._fixed(node, np.full((1, 1), self._step_number))

    def _constant(self, node: Node) -> Value:
        values = node.options["values"]
        array = np.array(values).reshape(node.shape)
        return Value(array, node.options["floating"], ranges.of_constant(values))

    def _lsb(self, node: Node) -> Value:
        return Value(np.full((1, 1), self._format(node).lsb), True)

    def _add(self, node: Node, first: Value, second: Value) -> Value:
        return combine(node.op, first, second)

    _subtract = _multiply = _add

    def _negate(self, node: Node, value: Value) -> Value:
        return _rearranged(value, -value.array)

    def _absolute(self, node: Node, value: Value) -> Value:
        return _rearranged(value, abs(value.array))

    def _cast(self, node: Node, value: Value) -> Value:
        result, overflowed = exact.cast(value, self._format(node))
        if overflowed is not None:
            self.overflows[self._at] += int(np.count_nonzero(overflowed))
        return result

    def _mac(self, node: Node, left: Value, right: Value, start: Value, wanted: Value) -> Value:
        mask = np.broadcast_to(wanted.array != 0, node.shape)
        total = self._cast(node, _masked(start, mask))
        order = list(node.options["order"] or range(left.array.shape[1]))
        most = 1 if node.options["fused"] else max(_PRODUCTS_AT_ONCE // mask.size, 1)
        for some in (order[at : at + most] for at in range(0, len(order), most)):
            columns = _masked(_rearranged(left, left.array.T[some, :, None]), mask)
            rows = _masked(_rearranged(right, right.array[some, None]), mask)
            products = combine("multiply", columns, rows)
            if node.options["fused"]:
                total = self._cast(node, combine("add", total, products))
                total = _rearranged(total, total.array[0])
            else:
                total = self._added_in_order(node, total, self._cast(node, products))
        return total

    def _added_in_order(self, node: Node, total: Value, terms: Value) -> Value:
        """Of a stack of terms in the total's format. Most often, no cast changes a partial sum."""
        sums = np.concatenate([total.array[None], terms.array]).cumsum(axis=0)
        if np.array_equal(cast_floats(sums, self._format(node))[0], sums):
            return _rearranged(total, sums[-1])
        for term in terms.array:
            total = self._cast(node, combine("add", total, _rearranged(terms, term)))
        return total

    def _sum(self, node: Node, values: Value, start: Value) -> Value:
        total = self._cast(node, start)
        if self._format(node) == FLOAT:  # np.cumsum adds in order, as the loop below would
            return Value(np.cumsum(np.append(total.array, binary64(values)))[-1:, None], True)
        for element in values.array.reshape(-1, 1, 1):
            total = self._cast(node, combine("add", total, _rearranged(values, element)))
        return total

    def _maximum(self, node: Node, values: Value) -> Value:
        array = values.array
        array = np.where(np.isnan(array), -np.inf, array) if values.floating else array
        return _rearranged(values, array.max(1 if node.options["by_row"] else None, keepdims=True))

    def _compare(self, node: Node, first: Value, second: Value) -> Value:
        return self._fixed(node, _RELATIONS[node.options["relation"]](*exact.alike(first, second)))

    def _select(self, node: Node, condition: Value, yes: Value, no: Value) -> Value:
        chosen = np.where(condition.array != 0, *exact.alike(yes, no))
        return _holding(chosen, yes.floating or no.floating, ranges.of_either(yes.range, no.range))

    def _lookup(self, node: Node, table: Value, index: Value) -> Value:
        places = _whole(index, 0, table.array.size - 1)
        return _rearranged(table, table.array[0, places])

    def _leading_one(self, node: Node, value: Value) -> Value:
        def position(number: Fraction) -> int:  # the denominator is a power of two
            return number.numerator.bit_length() - number.denominator.bit_length()

        array = finite(value.array)
        found = each(position, array) if array.dtype == object else np.frexp(array)[1] - 1
        return self._fixed(node, np.where(array != 0, found, node.options["zero"]))

    def _shift(self, node: Node, value: Value, amount: Value) -> Value:
        places = _whole(amount, node.options["least"], node.options["most"])
        if value.floating:
            return Value(np.ldexp(value.array, places), True)
        known = ranges.of_exact("shift", node.options, [value.range])
        if value.array.dtype != object and value.range.fits_binary64 and abs(places).max() < 100:
            return Value(np.ldexp(value.array, places), False, known)
        factors = each(lambda place: Fraction(2) ** int(place), places)
        return Value(fractions(value.array) * factors, False, known)

    def _divide(self, node: Node, dividend: Value, divisor: Value) -> Value:
        if self._format(node).is_float:
            below = binary64(divisor)
            quotient = np.where(below == 0, np.nan, binary64(dividend) / below)
            return self._cast(node, Value(quotient, True))
        if not divisor.array.all():
            raise VoidStep
        if not dividend.floating and _is_power_of_two(divisor):  # the same, without Fractions
            inverse = 1 / divisor.array
            factor = Value(inverse, False, ranges.of_constant([inverse.item()]))
            return self._cast(node, combine("multiply", dividend, factor))
        return self._cast(node, Value(exact.unrounded(dividend) / fractions(divisor.array), False))

    def _square_root(self, node: Node, value: Value) -> Value:
        format = self._format(node)
        if format.is_float:
            return self._cast(node, Value(np.sqrt(binary64(value)), True))
        roots = each(lambda square: exact.exact_root(square, format), fractions(value.array))
        return self._cast(node, Value(roots, False))

    def _random(self, node: Node) -> Value:
        (rows, columns), stream, bits = node.shape, node.options["stream"], node.options["bits"]
        words = functions.random_bits(self._seed, stream, self._step_number, rows * columns, bits)
        return self._fixed(node, words.reshape(node.shape))

    def _transpose(self, node: Node, value: Value) -> Value:
        return _rearranged(value, value.array.T)

    def _take(self, node: Node, value: Value) -> Value:
        return _rearranged(value, value.array[:, node.options["columns"]])

    def _spread(self, node: Node, value: Value) -> Value:
        return _rearranged(value, np.broadcast_to(value.array, node.shape))

    def _function(self, node: Node, *operands: Value) -> Value:
        return Value(functions.apply(node.options["name"], *map(binary64, operands)), True)

    def _singular_value(self, node: Node, matrix: Value) -> Value:
        return Value(np.full((1, 1), functions.singular_value(binary64(matrix))), True)

    def _format(self, node: Node) -> Format:
        format: Format = self._formats[node.options["word"]]
        return format

    def _fixed(self, node: Node, array: Any) -> Value:
        return Value(array.astype(float), False, ranges.of_exact(node.op, node.options, ()))


def _rearranged(value: Value, array: np.ndarray) -> Value:
    """Elements of `value` or their negatives, so its kind, grid and bound still hold."""
    return Value(array, value.floating, value.range)


def _holding(array: np.ndarray, floating: bool, known: ranges.Range) -> Value:
    return Value(array, floating, ranges.ANYTHING if floating else known)


def _masked(value: Value, mask: np.ndarray) -> Value:
    """Zero outside the mask, and of the mask's shape."""
    zero: Any = Fraction(0) if value.array.dtype == object else 0.0
    masked = _rearranged(value, np.where(mask, value.array, zero))
    if value.unrounded is None:
        return masked
    function, *operands = value.unrounded
    left, right = (np.where(mask, operand, 0.0) for operand in operands)
    return masked._replace(unrounded=(function, left, right))


def _whole(value: Value, least: int, most: int) -> np.ndarray:
    return np.array(np.floor(finite(value.array).clip(least, most)), np.int64)


def _is_power_of_two(value: Value) -> bool:
    array = value.array
    single = array.size == 1 and array.dtype != object
    return single and abs(np.frexp(array)[0].item()) == 0.5 and 1e-60 < abs(array.item()) < 1e60
