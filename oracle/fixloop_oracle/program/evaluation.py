"""One step of a program: the table of primitives, the walk over the nodes, and PROGRAM-14."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from fixloop_oracle import formats as spellings
from fixloop_oracle.arithmetic import NonFinite, Refusal
from fixloop_oracle.formats import Format, Quantizer
from fixloop_oracle.program import casts, elements, functions, operations, sources, sums, views
from fixloop_oracle.program.elements import Elements, Number
from fixloop_oracle.program.sources import Given, Rows

Node: TypeAlias = Mapping[str, Any]
Values: TypeAlias = list[list[Number]]
Formula: TypeAlias = Callable[..., Any]

STRUCTURE = ("op", "operands", "shape")
STATE_DESCRIPTIONS = ("name", "group", "start", "layer")


class Evaluation(NamedTuple):
    values: list[Values]  # for each node
    overflows: list[int]  # for each node
    state: dict[int, Values]  # for the next step, by node


def from_given(formula: Formula, given: Given, operands: list[Elements]) -> Any:
    return formula(given, *operands)


def by_element(formula: Formula, given: Given, operands: list[Elements]) -> Any:
    return views.each(formula, given.shape, *operands)


def by_matrix(formula: Formula, given: Given, operands: list[Elements]) -> Any:
    return formula(*operands)


def with_shape(formula: Formula, given: Given, operands: list[Elements]) -> Any:
    return formula(given.shape, *operands)


class Primitive(NamedTuple):
    formula: Formula
    apply: Callable[[Formula, Given, list[Elements]], Elements]
    operand_counts: tuple[int, ...]
    options: tuple[str, ...] = ()


def primitives() -> dict[str, Primitive]:
    """Built on each call, so that it sees a function that was replaced."""
    return {
        "input": Primitive(sources.named_input, from_given, (0,), ("name",)),
        "step": Primitive(sources.step, from_given, (0,)),
        "constant": Primitive(sources.constant, from_given, (0,), ("values", "floating")),
        "lsb": Primitive(sources.lsb, from_given, (0,), ("word",)),
        "state": Primitive(sources.state, from_given, (0,), ("word", "next")),
        "random": Primitive(sources.random, from_given, (0,), ("stream", "bits")),
        "add": Primitive(operations.add, by_element, (2,)),
        "subtract": Primitive(operations.subtract, by_element, (2,)),
        "multiply": Primitive(operations.multiply, by_element, (2,)),
        "negate": Primitive(operations.negate, by_element, (1,)),
        "absolute": Primitive(operations.absolute, by_element, (1,)),
        "compare": Primitive(operations.compare, by_element, (2,), ("relation",)),
        "select": Primitive(operations.select, by_element, (3,)),
        "leading_one": Primitive(operations.leading_one, by_element, (1,), ("zero",)),
        "shift": Primitive(operations.shift, by_element, (2,), ("least", "most")),
        "cast": Primitive(casts.cast, by_element, (1,), ("word",)),
        "divide": Primitive(casts.divide, by_element, (2,), ("word",)),
        "square_root": Primitive(casts.square_root, by_element, (1,), ("word",)),
        "mac": Primitive(sums.mac, with_shape, (4,), ("word", "fused", "order")),
        "sum": Primitive(sums.total, by_matrix, (2,), ("word",)),
        "maximum": Primitive(sums.maximum, by_matrix, (1,), ("by_row",)),
        "lookup": Primitive(views.lookup, by_matrix, (2,)),
        "transpose": Primitive(views.transpose, by_matrix, (1,)),
        "take": Primitive(views.take, by_matrix, (1,), ("columns",)),
        "spread": Primitive(views.spread, by_matrix, (1,)),
        "function": Primitive(functions.function, with_shape, (1, 2), ("name",)),
        "singular_value": Primitive(functions.singular_value, by_matrix, (1,)),
    }


def check(number: int, node: Node, table: dict[str, Primitive], word_count: int) -> None:
    op, operands = node["op"], node.get("operands", [])
    if op not in table:
        raise Refusal(f"node {number}: unknown primitive {op!r}")
    ignored = STRUCTURE + (STATE_DESCRIPTIONS if op == "state" else ())
    if strays := set(node) - set(ignored) - set(table[op].options):
        raise Refusal(f"node {number}: {op} has no option {min(strays)!r}")
    if missing := set(table[op].options) - set(node):
        raise Refusal(f"node {number}: {op} needs the option {min(missing)!r}")
    if len(operands) not in table[op].operand_counts:
        raise Refusal(f"node {number}: {op} does not take {len(operands)} operands")
    if not all(0 <= operand < number for operand in operands):
        raise Refusal(f"node {number}: operands must be earlier nodes")
    if "word" in node and not 0 <= node["word"] < word_count:
        raise Refusal(f"node {number}: there is no word {node['word']}")


def evaluate(
    node: Node, primitive: Primitive, given: Given, earlier: list[Elements], words: list[Format]
) -> tuple[Elements, int]:
    """A node's elements, and how many of its casts overflow."""
    options = {name: node[name] for name in primitive.options}
    if "word" in options:
        options["word"] = Quantizer(words[options["word"]])
    operands = [earlier[operand] for operand in node.get("operands", [])]
    result = primitive.apply(partial(primitive.formula, **options), given, operands)
    return views.repeat(result, given.shape), options["word"].overflows if "word" in options else 0


def tensors_are_finite(tensors: Sequence[Mapping[str, Any]], values: list[Values]) -> bool:
    """PROGRAM-14."""
    rows = (row for tensor in tensors for row in values[tensor["node"]])
    return all(elements.is_finite(value) for row in rows for value in row)


def next_state(nodes: Sequence[Node], values: list[Values]) -> dict[int, Values]:
    """PROGRAM-2."""
    return {
        number: [list(row) for row in values[node["next"]]]
        for number, node in enumerate(nodes)
        if node["op"] == "state"
    }


def take_step(
    program: Mapping[str, Any],
    formats: Sequence[str],
    state: Mapping[int, Rows],
    inputs: Mapping[str, Rows],
    step: int = 0,
    seed: int = 0,
) -> Evaluation | None:
    """None for a void step."""
    nodes, table = program["nodes"], primitives()
    words = [spellings.parse_format(text) for text in formats]
    for number, node in enumerate(nodes):
        check(number, node, table, len(words))
    results: list[Elements] = []
    overflows = []
    for number, node in enumerate(nodes):
        given = Given(tuple(node["shape"]), state.get(number), inputs, step, seed)
        try:
            result, count = evaluate(node, table[node["op"]], given, results, words)
        except NonFinite:
            return None
        except Refusal as refusal:
            raise Refusal(f"node {number}: {refusal}") from None
        results.append(result)
        overflows.append(count)
    values = [[[element.value for element in row] for row in result] for result in results]
    if not tensors_are_finite(program["tensors"], values):
        return None
    return Evaluation(values, overflows, next_state(nodes, values))
