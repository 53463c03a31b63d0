"""A program: nodes, the words that they cast to, and the table of its named tensors."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from fixloop.formats.fixed import FLOAT, Format, parse_format
from fixloop.formats.precision import Precision, RoleSet
from fixloop.formats.roles import is_format
from fixloop.program.primitives import CASTING, Node, Shape


class Word(NamedTuple):
    """Where a node's format comes from: a role of a layer, or the text of a format."""

    role: str
    layer: int = 0
    rounding: str | None = None  # in place of the role's own

    def format(self, layers: list[dict[str, Format]]) -> Format:
        own = parse_format(self.role) if is_format(self.role) else layers[self.layer][self.role]
        return own if own.is_float or not self.rounding else replace(own, rounding=self.rounding)


BINARY64 = Word("float")


class Place(NamedTuple):
    """A tensor's name, with its layer unless it belongs to the whole network."""

    name: str
    layer: int | None = None

    def __str__(self) -> str:
        unique = self.layer is None or self.name in ("input", "target")
        return self.name if unique else f"{self.name}.{self.layer}"


class NamedTensor(NamedTuple):
    name: str
    layer: int | None
    node: int
    origin: str  # the clause that defines it, or the line of the user's datapath
    pressed: bool = True  # whether it counts toward its counter's rail pressure

    @property
    def place(self) -> Place:
        return Place(self.name, self.layer)


class Counted(NamedTuple):
    """A node whose overflows go to a counter of a layer."""

    node: int
    counter: str
    layer: int


@dataclass(frozen=True, eq=False)
class Program:
    nodes: tuple[Node, ...]
    words: tuple[Word, ...]
    roles: RoleSet = field(default_factory=RoleSet)
    tensors: tuple[NamedTensor, ...] = ()
    """Causes come before their effects."""
    counted: tuple[Counted, ...] = ()
    counters: tuple[str, ...] = ()
    marks: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Nodes with a meaning to whoever runs the program, such as its `output`."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """The settings that it was traced for, as plain JSON."""

    @cached_property
    def digest(self) -> str:
        """Equal for programs that compute, count and keep the same nodes."""
        kept = [tensor.node for tensor in self.tensors], self.marks
        return hashlib.sha256(repr((self.nodes, self.counted, kept)).encode()).hexdigest()

    @cached_property
    def by_place(self) -> dict[Place, NamedTensor]:
        return {tensor.place: tensor for tensor in self.tensors}

    @property
    def listed_nodes(self) -> list[int]:
        """Those that are named, counted or marked."""
        marked = [node for nodes in self.marks.values() for node in nodes]
        return [it.node for it in self.tensors] + [it.node for it in self.counted] + marked

    @cached_property
    def states(self) -> tuple[int, ...]:
        return tuple(at for at, node in enumerate(self.nodes) if node.op == "state")

    @cached_property
    def settings(self) -> dict[str, int]:
        """The inputs that are not rows of data, by name."""
        inputs = {n.options["name"]: at for at, n in enumerate(self.nodes) if n.op == "input"}
        return {name: node for name, node in inputs.items() if name not in ("x", "y")}

    @cached_property
    def slots(self) -> tuple[tuple[str, int], ...]:
        """Each counter of each layer that some node counts toward."""
        return tuple(dict.fromkeys((it.counter, it.layer) for it in self.counted))

    @cached_property
    def used_roles(self) -> list[str]:
        used = {self.words[n.options["word"]].role for n in self.nodes if "word" in n.options}
        return [role for role in self.roles.names if role in used]

    def formats(self, precision: Precision) -> tuple[Format, ...]:
        """The format of each word."""
        layers = [precision[layer] for layer in range(len(precision))]
        return tuple(word.format(layers) for word in self.words)

    def word_of(self, node: int) -> int | None:
        return word_of(self.nodes, node)

    def format_of(self, node: int, formats: tuple[Format, ...]) -> Format:
        """The format whose values the node holds; binary64 for a node that has no word."""
        word = self.word_of(node)
        return FLOAT if word is None else formats[word]

    def shape_of(self, tensor: NamedTensor) -> tuple[int, ...]:
        """As users see it: a bias, what goes with it and a value for each sample are flat."""
        shape: Shape = self.nodes[tensor.node].shape
        if tensor.layer is None and shape == (1, 1):
            return ()
        flat = "bias" in tensor.name.split("_") or tensor.name == "sample_loss"
        return (shape[0] * shape[1],) if flat else shape

    def needed_by(self, roots: Iterable[int], through_states: bool = True) -> list[int]:
        """These nodes and all that they depend on, in order."""
        needed, pending = set(), list(roots)
        while pending:
            if (at := pending.pop()) not in needed:
                needed.add(at)
                node = self.nodes[at]
                pending += node.operands
                if node.op == "state" and through_states:
                    pending.append(node.options["next"])
        return sorted(needed)

    def keeping(self, needed: list[int]) -> "Program":
        """Only these nodes, renumbered. A state whose next value is dropped stands still."""
        number = {old: new for new, old in enumerate(needed)}
        nodes = []
        for old in needed:
            op, operands, shape, options = self.nodes[old]
            if op == "state":
                options = {**options, "next": number.get(options["next"], number[old])}
            nodes.append(Node(op, tuple(number[it] for it in operands), shape, options))
        marks = {key: its for key, its in self.marks.items() if all(it in number for it in its)}
        return replace(
            self,
            nodes=tuple(nodes),
            tensors=tuple(
                t._replace(node=number[t.node]) for t in self.tensors if t.node in number
            ),
            counted=tuple(
                c._replace(node=number[c.node]) for c in self.counted if c.node in number
            ),
            marks={key: tuple(number[it] for it in its) for key, its in marks.items()},
        )


def word_of(nodes: "tuple[Node, ...] | list[Node]", at: int) -> int | None:
    """The word whose format is sure to hold all of a node's values, if there is one."""
    node = nodes[at]
    if node.op in CASTING or node.op == "state":
        return int(node.options["word"])
    if node.op in ("transpose", "take", "spread", "lookup", "maximum"):
        return word_of(nodes, node.operands[0])
    if node.op == "select":
        words = {word_of(nodes, it) for it in node.operands[1:] if not is_zero(nodes[it])}
        return words.pop() if len(words) == 1 else None
    return None


def is_zero(node: Node) -> bool:
    return (
        node.op == "constant" and not node.options["floating"] and not any(node.options["values"])
    )
