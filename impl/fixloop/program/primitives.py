"""The primitives of a program, and what makes a node well formed (clauses PROGRAM-1 to 13)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fixloop.errors import InputError, unknown

Shape = tuple[int, int]
SCALAR: Shape = (1, 1)
RELATIONS = ("less", "at_most", "equal")
FUNCTIONS = {"floor": 1, "exp": 1, "log": 1, "tanh": 1, "power": 2}  # with their operand counts
MAX_SHIFT = 1100


class Node(NamedTuple):
    op: str
    operands: tuple[int, ...]
    shape: Shape
    options: Mapping[str, Any]


def broadcast(*shapes: Shape) -> Shape:
    rows, columns = (max(sizes) for sizes in zip(*shapes, strict=True))
    if any(r not in (1, rows) or c not in (1, columns) for r, c in shapes):
        sizes = " and ".join(f"{r} × {c}" for r, c in shapes)
        raise InputError(f"tensors of the shapes {sizes} do not fit together")
    return rows, columns


def _elementwise(options: Mapping[str, Any], *shapes: Shape) -> Shape:
    return broadcast(*shapes)


def _product(options: Mapping[str, Any], left: Shape, right: Shape, *others: Shape) -> Shape:
    if left[1] != right[0]:
        raise InputError(
            f"a {left[0]} × {left[1]} tensor cannot multiply a {right[0]} × {right[1]} one: the "
            "first needs as many columns as the second has rows; is a .T missing?"
        )
    if options["order"] is not None and sorted(options["order"]) != list(range(left[1])):
        raise InputError(f"order must list each of 0 to {left[1] - 1} once")
    shape = left[0], right[1]
    if broadcast(shape, *others) != shape:
        raise InputError(f"start and where must fit the {shape[0]} × {shape[1]} result")
    return shape


def _sum(options: Mapping[str, Any], values: Shape, start: Shape) -> Shape:
    if start != SCALAR:
        raise InputError("a sum starts from a single value")
    return SCALAR


def _lookup(options: Mapping[str, Any], table: Shape, index: Shape) -> Shape:
    if table[0] != 1:
        raise InputError("a table is a single row")
    return index


def _take(options: Mapping[str, Any], values: Shape) -> Shape:
    if not options["columns"] or not all(0 <= it < values[1] for it in options["columns"]):
        raise InputError(f"columns must list at least one of 0 to {values[1] - 1}")
    return values[0], len(options["columns"])


class Primitive(NamedTuple):
    operand_counts: tuple[int, ...]
    options: tuple[str, ...] = ()
    shape: Callable[..., Shape] | None = _elementwise  # None if the node chooses it


PRIMITIVES = {
    "input": Primitive((0,), ("name",), None),
    "step": Primitive((0,), (), None),
    "constant": Primitive((0,), ("values", "floating"), None),
    "lsb": Primitive((0,), ("word",), None),
    "state": Primitive((0,), ("word", "next", "name", "layer", "group", "start"), None),
    "add": Primitive((2,)),
    "subtract": Primitive((2,)),
    "multiply": Primitive((2,)),
    "negate": Primitive((1,)),
    "absolute": Primitive((1,)),
    "cast": Primitive((1,), ("word",)),
    "mac": Primitive((4,), ("word", "fused", "order"), _product),
    "sum": Primitive((2,), ("word",), _sum),
    "maximum": Primitive((1,), ("by_row",), lambda o, shape: (shape[0] if o["by_row"] else 1, 1)),
    "compare": Primitive((2,), ("relation",)),
    "select": Primitive((3,)),
    "lookup": Primitive((2,), (), _lookup),
    "leading_one": Primitive((1,), ("zero",)),
    "shift": Primitive((2,), ("least", "most")),
    "divide": Primitive((2,), ("word",)),
    "square_root": Primitive((1,), ("word",)),
    "random": Primitive((0,), ("stream", "bits"), None),
    "transpose": Primitive((1,), (), lambda options, shape: (shape[1], shape[0])),
    "take": Primitive((1,), ("columns",), _take),
    "spread": Primitive((1,), (), None),
    "function": Primitive((1, 2), ("name",)),
    "singular_value": Primitive((1,), (), lambda options, shape: SCALAR),
}
# The primitives whose result has the format of their word.
CASTING = ("cast", "mac", "sum", "divide", "square_root")


def checked_node(
    op: str,
    operands: Sequence[int],
    options: Mapping[str, Any],
    shape: Shape | None,
    earlier: Sequence[Node],
) -> Node:
    """A node to follow `earlier`. Machine code checks no index, so every node passes here."""
    if op not in PRIMITIVES:
        raise InputError(unknown("primitive", op, PRIMITIVES))
    primitive = PRIMITIVES[op]
    if options.keys() != set(primitive.options):
        raise InputError(f"{op} takes the options {primitive.options}, not {tuple(options)}")
    in_range = all(0 <= operand < len(earlier) for operand in operands)
    if len(operands) not in primitive.operand_counts or not in_range:
        raise InputError(f"{op} takes {primitive.operand_counts[0]} earlier nodes")
    shapes = [earlier[operand].shape for operand in operands]
    found = primitive.shape(options, *shapes) if primitive.shape else shape
    if found is None or min(found) < 1 or shape not in (None, found):
        raise InputError(f"{op} cannot have the shape {shape}")
    node = Node(op, tuple(operands), found, options)
    if not _is_consistent(node, shapes):
        raise InputError(
            f"{op} cannot have the shape {found} and the options {dict(options)!r:.80}"
        )
    return node


def _is_consistent(node: Node, shapes: Sequence[Shape]) -> bool:
    options = node.options
    match node.op:
        case "step" | "lsb":
            return node.shape == SCALAR
        case "constant":
            return len(options["values"]) == node.shape[0] * node.shape[1]
        case "compare":
            return options["relation"] in RELATIONS
        case "function":
            return FUNCTIONS.get(options["name"]) == len(shapes)
        case "leading_one":
            return isinstance(options["zero"], int) and abs(options["zero"]) <= MAX_SHIFT
        case "shift":
            ends = options["least"], options["most"]
            whole = all(isinstance(end, int) for end in ends)
            return whole and -MAX_SHIFT <= ends[0] <= ends[1] <= MAX_SHIFT
        case "random":
            return options["bits"] in range(1, 33) and isinstance(options["stream"], int)
        case "spread":
            return broadcast(node.shape, *shapes) == node.shape
    return True
