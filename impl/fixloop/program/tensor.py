"""A tensor while a step is traced: it holds no numbers, and each operation on it adds a node."""

from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from fixloop.errors import InputError
from fixloop.program import ranges
from fixloop.program.primitives import Node, Shape, checked_node
from fixloop.program.program import BINARY64, Word

Operand: TypeAlias = "Tensor | float | Sequence[float] | Sequence[Sequence[float]] | np.ndarray"
MAX_NODES = 100_000
MAX_VALUES = 50_000_000  # in one tensor
UNREADABLE = (
    "a tensor has no value while the step is traced, so math and NumPy cannot read it: "
    "use the operations of t"
)
_FIXED_CONSTANT_BITS = 32


class Graph:
    """The nodes so far. A node that is asked for twice is made once, unless it is `distinct`."""

    def __init__(self, nodes: Sequence[Node] = (), words: Sequence[Word] = ()) -> None:
        self.nodes = list(nodes)
        self.words = {word: number for number, word in enumerate(words)}
        self._made: dict[Any, int] = {}

    def add(
        self,
        op: str,
        *operands: Operand,
        shape: Shape | None = None,
        distinct: bool = False,
        **options: Any,
    ) -> "Tensor":
        numbers = tuple(self.tensor(operand).node for operand in operands)
        key = op, numbers, shape, tuple(options.items())
        if distinct or key not in self._made:
            if len(self.nodes) >= MAX_NODES:
                raise InputError(
                    f"the step has over {MAX_NODES:,} operations; work on whole tensors, not in a "
                    "loop over their elements"
                )
            node = checked_node(op, numbers, options, shape, self.nodes)
            if node.shape[0] * node.shape[1] > MAX_VALUES:
                raise InputError(f"a tensor has over {MAX_VALUES:,} elements")
            self.nodes.append(node)
            if distinct:
                return Tensor(self, len(self.nodes) - 1)
            self._made[key] = len(self.nodes) - 1
        return Tensor(self, self._made[key])

    def word(self, word: Word) -> int:
        return self.words.setdefault(word, len(self.words))

    def tensor(self, value: Operand) -> "Tensor":
        if isinstance(value, Tensor):
            if value.graph is not self:
                raise InputError("this tensor is from another tracing of the step")
            return value
        if callable(value):
            raise InputError(f"{getattr(value, '__name__', value)}() is a function; call it")
        values = np.atleast_2d(value)
        if values.dtype.kind not in "biuf" or values.ndim != 2 or not values.size:
            raise InputError(
                f"expected a tensor, a number or a table of numbers, not {value!r:.60}"
            )
        numbers = tuple(values.astype(float).ravel().tolist())
        rows, columns = values.shape
        floating = not _is_short(numbers)
        return self.add("constant", shape=(rows, columns), values=numbers, floating=floating)


def _is_short(numbers: Sequence[float]) -> bool:
    """Whether a short fixed-point word holds them all, as it does 3 and 0.75 but not 0.1."""
    grid, bound, _ = ranges.of_constant(numbers)
    return bound <= grid * 2.0**_FIXED_CONSTANT_BITS and grid > 2.0**-200 and bound < 2.0**200


class Tensor:
    """A matrix of the step. `+`, `-` and `*` work element by element, and are exact in fixed point.

    Comparisons give 0 or 1, and `&`, `|` and `~` combine those. `/` divides in binary64.
    """

    __array_ufunc__ = None  # makes a NumPy array on the left defer to the methods here

    def __init__(self, graph: Graph, node: int) -> None:
        self.graph, self.node = graph, node

    @property
    def shape(self) -> Shape:
        return self.graph.nodes[self.node].shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def T(self) -> "Tensor":
        return self.graph.add("transpose", self)

    def __getitem__(self, key: Any) -> "Tensor":
        """Rows and columns by number, slice or list. The result is always a matrix."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return self._columns(columns).T._columns(rows).T

    def _columns(self, key: Any) -> "Tensor":
        every = np.arange(self.shape[1])
        columns = tuple(np.atleast_1d(every[key]).tolist())
        return self if columns == tuple(every) else self.graph.add("take", self, columns=columns)

    def __add__(self, other: Operand) -> "Tensor":
        return self.graph.add("add", self, other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.graph.add("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Tensor":
        return self.graph.add("subtract", other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.graph.add("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.graph.add("divide", self, other, word=self.graph.word(BINARY64))

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return self.graph.tensor(other) / self

    def __pow__(self, exponent: int) -> "Tensor":
        if not isinstance(exponent, int) or exponent != 2:
            raise InputError("** only squares; multiply, or use t.function('power', a, b)")
        return self * self

    def __neg__(self) -> "Tensor":
        return self.graph.add("negate", self)

    def __abs__(self) -> "Tensor":
        return self.graph.add("absolute", self)

    def __lt__(self, other: Operand) -> "Tensor":
        return self.graph.add("compare", self, other, relation="less")

    def __le__(self, other: Operand) -> "Tensor":
        return self.graph.add("compare", self, other, relation="at_most")

    def __gt__(self, other: Operand) -> "Tensor":
        return self.graph.add("compare", other, self, relation="less")

    def __ge__(self, other: Operand) -> "Tensor":
        return self.graph.add("compare", other, self, relation="at_most")

    def __eq__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return self.graph.add("compare", self, other, relation="equal")

    def __ne__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return ~(self == other)

    def __and__(self, other: Operand) -> "Tensor":
        return self.graph.add("select", self, other, 0)

    def __or__(self, other: Operand) -> "Tensor":
        return self.graph.add("select", self, 1, other)

    def __invert__(self) -> "Tensor":
        return self.graph.add("select", self, 0, 1)

    def __matmul__(self, other: Operand) -> NoReturn:
        raise InputError("a matrix product needs a format for its sums: use mac(role, left, right)")

    def __rshift__(self, other: Operand) -> NoReturn:
        raise InputError(
            "multiply by a power of two or use t.shift, which are exact, and then cast: "
            "with rounding='AP_TRN' where the shift drops bits"
        )

    __lshift__ = __rshift__

    def __setitem__(self, key: Any, value: Operand) -> NoReturn:
        raise InputError("a tensor never changes: give t.assign a whole one, built with t.select")

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a tensor has no value while the step is traced, so `if`, `and`, `min` and `max` "
            "cannot test it: use t.select(condition, a, b), t.smaller or t.larger"
        )

    def __float__(self) -> NoReturn:
        raise InputError(UNREADABLE)

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self.__float__()

    def __repr__(self) -> str:
        return f"<Tensor {self.shape[0]} × {self.shape[1]}>"
