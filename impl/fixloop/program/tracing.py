"""Tracing: what a function calls to write a program, a node at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from fixloop.errors import InputError, unknown
from fixloop.formats.fixed import parse_format
from fixloop.formats.precision import RoleSet
from fixloop.formats.roles import NETWORK_ROLES, STANDARD_ROLES, Role, is_format
from fixloop.formats.spellings import ALL_ROUNDINGS
from fixloop.program.primitives import SCALAR, Shape, broadcast
from fixloop.program.program import BINARY64, Counted, NamedTensor, Place, Program, Word, word_of
from fixloop.program.tensor import Graph, Operand, Tensor

_KEYWORDS = ("name", "follows", "counter", "rounding", "traced", "pressed")


class Draft:
    """A program while it is written. `origin` says what defines the tensor being named."""

    def __init__(self, start: Program | None = None) -> None:
        start = start or Program((), ())
        self.graph = Graph(start.nodes, start.words)
        self.roles = {role.name: role for role in start.roles.own}
        self.tensors = dict(start.by_place)
        self.counted, self.counters = list(start.counted), dict.fromkeys(start.counters)
        self.marks, self.about = dict(start.marks), dict(start.about)
        self.origin: Callable[[], str] = lambda: ""
        self.assigned_by: dict[int, str] = {}
        """For each state, the origin of its last assignment."""

    def mark(self, key: str, tensors: Iterable[Operand]) -> None:
        self.marks[key] = tuple(self.graph.tensor(tensor).node for tensor in tensors)

    def finish(self) -> Program:
        """Without the nodes that nothing named, counted, marked or stored depends on."""
        words = tuple(self.graph.words)
        standard = any(it.role in STANDARD_ROLES and it.role not in self.roles for it in words)
        program = Program(
            tuple(self.graph.nodes),
            words,
            RoleSet(tuple(self.roles.values()), standard),
            tuple(self.tensors.values()),
            tuple(self.counted),
            tuple(self.counters),
            self.marks,
            self.about,
        )
        return program.keeping(program.needed_by([*program.listed_nodes, *program.states]))


class Tracer:
    """The operations of a step, for one layer or, if `layer` is None, for the whole network.

    Each operation that casts takes a role first, and these keywords:

    - `name`: what traces call the result. It defaults to the role, numbered if that is taken.
    - `follows`: the role or format that a new role takes its format from, as in `role`.
    - `counter`: where its overflows are counted; the role's name by default, or False for nowhere.
    - `rounding`: a mode to use in place of the role's own.
    - `traced`: False for a value that needs no name.
    """

    def __init__(self, draft: Draft, layer: int | None = None) -> None:
        self.draft, self.layer = draft, layer
        self._graph = draft.graph

    def role(
        self,
        name: str,
        follows: str,
        *,
        doubled: bool = False,
        integer_bits: int = 0,
        fraction_bits: int = 0,
        network: bool = False,
    ) -> None:
        """Declare a role. Unless `precision` names it, its format is that of `follows`.

        `doubled` gives it twice the bits, as a square needs, and the bit counts add to that.
        """
        roles = self.draft.roles
        if is_format(name) or not name.isascii() or name in ("preset", "layers"):
            raise InputError(f"{name!r} cannot be the name of a role")
        if is_format(follows):
            parse_format(follows)
        elif follows not in roles and follows not in STANDARD_ROLES:
            raise InputError(unknown("role", follows, [*roles, *STANDARD_ROLES]))
        network |= follows in NETWORK_ROLES or (follows in roles and roles[follows].network)
        role = Role(name, follows, doubled, integer_bits, fraction_bits, network)
        if roles.setdefault(name, role) != role:
            raise InputError(f"the role {name!r} is already declared, and differently")

    def constant(self, values: Operand) -> Tensor:
        return self._graph.tensor(values)

    def setting(self, name: str, shape: Shape = SCALAR) -> Tensor:
        """A binary64 number that is given when the program is run, such as `learning_rate`."""
        return self._graph.add("input", shape=shape, name=name)

    @property
    def step(self) -> Tensor:
        """The number of the step, from 0."""
        return self._graph.add("step", shape=SCALAR)

    def lsb(self, tensor: Tensor) -> Tensor:
        """The LSB of the format that `tensor` was cast to; 0 if that is floating."""
        word = word_of(self._graph.nodes, tensor.node)
        word = self._graph.word(BINARY64) if word is None else word
        return self._graph.add("lsb", shape=SCALAR, word=word)

    def cast(self, role: str, value: Operand, name: str | None = None, **keywords: Any) -> Tensor:
        return self._casting("cast", role, (value,), {}, name, **keywords)

    def mac(
        self,
        role: str,
        left: Operand,
        right: Operand,
        name: str | None = None,
        *,
        start: "Operand | None" = None,
        where: Operand = 1,
        fused: bool = False,
        order: Iterable[int] | None = None,
        **keywords: Any,
    ) -> Tensor:
        """The matrix product start + left·right, with every partial sum cast to `role`.

        Each product is cast too, unless `fused`. `order` lists the terms in the order that they
        are added. Outside `where`, the result is 0 and nothing is computed.
        """
        terms = None if order is None else tuple(map(int, order))
        options = {"fused": bool(fused), "order": terms}
        operands = left, right, 0 if start is None else start, where
        return self._casting("mac", role, operands, options, name, **keywords)

    def sum(
        self,
        role: str,
        values: Operand,
        name: str | None = None,
        start: Operand = 0,
        **keywords: Any,
    ) -> Tensor:
        """start plus every element in row order, with every partial sum cast to `role`."""
        return self._casting("sum", role, (values, start), {}, name, **keywords)

    def divide(
        self,
        role: str,
        dividend: Operand,
        divisor: Operand,
        name: str | None = None,
        **keywords: Any,
    ) -> Tensor:
        """The exact quotient, cast once."""
        return self._casting("divide", role, (dividend, divisor), {}, name, **keywords)

    def square_root(
        self, role: str, value: Operand, name: str | None = None, **keywords: Any
    ) -> Tensor:
        """The exact root, cast once."""
        return self._casting("square_root", role, (value,), {}, name, **keywords)

    def real(self, value: Operand) -> Tensor:
        """In binary64, as all arithmetic on the result then is."""
        return self._graph.add("cast", value, word=self._graph.word(BINARY64))

    def total(self, tensors: Iterable[Operand]) -> Tensor:
        """The sum in binary64 of all elements of all these, in order."""
        word, start = self._graph.word(BINARY64), self.constant(0)
        return reduce(lambda s, v: self._graph.add("sum", v, s, word=word), tensors, start)

    def root(self, value: Operand) -> Tensor:
        """The square root in binary64."""
        return self._graph.add("square_root", value, word=self._graph.word(BINARY64))

    def function(self, name: str, *operands: Operand) -> Tensor:
        """`floor`, `exp`, `log`, `tanh` or `power`, in binary64."""
        return self._graph.add("function", *operands, name=name)

    def singular_value(self, matrix: Operand) -> Tensor:
        return self._graph.add("singular_value", matrix)

    def select(self, condition: Operand, yes: Operand, no: Operand) -> Tensor:
        return self._graph.add("select", condition, yes, no)

    def larger(self, first: Operand, second: Operand) -> Tensor:
        return self.select(self.constant(second) > first, second, first)

    def smaller(self, first: Operand, second: Operand) -> Tensor:
        return self.select(self.constant(second) < first, second, first)

    def maximum(self, values: Operand, by_row: bool = False) -> Tensor:
        return self._graph.add("maximum", values, by_row=bool(by_row))

    def lookup(self, table: Operand, index: Operand) -> Tensor:
        """The entries of a row at the floor of each index, which is clamped to the table."""
        return self._graph.add("lookup", table, index)

    def leading_one(self, value: Operand, zero: int = 0) -> Tensor:
        """⌊log₂ |value|⌋, or `zero` where the value is 0."""
        return self._graph.add("leading_one", value, zero=zero)

    def shift(self, value: Operand, amount: Operand, least: int, most: int) -> Tensor:
        """value·2^amount, with the amount clamped to `least` … `most`."""
        return self._graph.add("shift", value, amount, least=least, most=most)

    def random(self, shape: Shape, bits: int) -> Tensor:
        """Whole numbers of this many random bits, new in every step and for every call."""
        stream = sum(node.op == "random" for node in self._graph.nodes)
        return self._graph.add("random", shape=tuple(shape), stream=stream, bits=bits)  # type: ignore[arg-type]

    def spread(self, value: Operand, shape: Shape) -> Tensor:
        """`value`, repeated to fill `shape`."""
        tensor = self.constant(value)
        return tensor if tensor.shape == shape else self._graph.add("spread", tensor, shape=shape)

    def state(
        self,
        role: str,
        shape: Shape = SCALAR,
        name: str | None = None,
        *,
        start: float = 0,
        follows: str | None = None,
        group: str = "datapath",
    ) -> Tensor:
        """A register, as it is at the start of the step. `assign` gives it its next value."""
        options = {"name": name or role, "layer": self.layer, "group": group, "start": float(start)}
        number = len(self._graph.nodes)
        word = self._word(role, follows)
        return self._graph.add(
            "state", shape=broadcast(shape), distinct=True, word=word, next=number, **options
        )

    def previous(self, tensor: Tensor, group: str = "datapath") -> Tensor:
        """What `tensor` was in the step before; zero at the first."""
        word = word_of(self._graph.nodes, tensor.node)
        if word is None:
            return self.previous(self.real(tensor), group)
        options: dict[str, Any] = {
            "name": "previous",
            "layer": self.layer,
            "group": group,
            "start": 0.0,
        }
        return self._graph.add("state", shape=tensor.shape, word=word, next=tensor.node, **options)

    def assign(self, register: Tensor, value: Operand, counter: str | bool = True) -> Tensor:
        """Give a register its next value, cast to its role, and return that."""
        nodes = self._graph.nodes
        if not isinstance(register, Tensor) or nodes[register.node].op != "state":
            raise InputError("only a parameter or a state can be assigned to")
        state, new = nodes[register.node], self.constant(value)
        if broadcast(new.shape, state.shape) != state.shape:
            raise InputError(f"{new!r} does not fit {state.options['name']}, a {register!r}")
        new, owner = self.spread(new, state.shape), Tracer(self.draft, state.options["layer"])
        if word_of(nodes, new.node) != state.options["word"]:
            role = list(self._graph.words)[state.options["word"]].role
            new = owner.cast(role, new, traced=False, counter=counter)
        nodes[register.node] = state._replace(options={**state.options, "next": new.node})
        self.draft.assigned_by[register.node] = self.draft.origin()
        return new

    def assigned(self, register: Tensor) -> Tensor:
        """The value that a register will hold in the next step, as things stand."""
        return Tensor(self._graph, self._graph.nodes[register.node].options["next"])

    def name(self, name: str, value: Operand, pressed: bool = True) -> Tensor:
        """Have a value traced and diffed. One that was not cast is rounded to binary64."""
        tensor, place = self.constant(value), Place(_checked_name(name), self.layer)
        if place in self.draft.tensors:
            raise InputError(f"there is already a tensor called {place}")
        if word_of(self._graph.nodes, tensor.node) is None:
            tensor = self.real(tensor)
        self.draft.tensors[place] = NamedTensor(*place, tensor.node, self.draft.origin(), pressed)
        return tensor

    def named(self, *names: str) -> Tensor | None:
        """The first of these tensors of this layer that the step has so far."""
        found = (self.draft.tensors.get(Place(name, self.layer)) for name in names)
        return next((Tensor(self._graph, it.node) for it in found if it), None)

    def tensor(self, *names: str) -> Tensor:
        """The same, where there must be one."""
        found = self.named(*names)
        if found is None:
            raise InputError(f"there is no tensor called {Place(names[-1], self.layer)} so far")
        return found

    def marked(self, key: str) -> Tensor:
        return Tensor(self._graph, self.draft.marks[key][0])

    def _word(self, role: str, follows: str | None = None, rounding: str | None = None) -> int:
        if not isinstance(role, str):
            raise InputError(f"the first argument is a role, such as 'weight', not {role!r:.60}")
        if rounding not in (None, *ALL_ROUNDINGS):
            raise InputError(unknown("rounding mode", rounding, ALL_ROUNDINGS))
        if is_format(role):
            parse_format(role)
            return self._graph.word(Word(role, 0, rounding))
        if follows:
            self.role(role, follows)
        known = [*self.draft.roles, *STANDARD_ROLES]
        if role not in known:
            raise InputError(f"{unknown('role', role, known)} (a new role needs follows=...)")
        return self._graph.word(Word(role, self.layer or 0, rounding))

    def _casting(
        self,
        op: str,
        role: str,
        operands: Sequence[Operand],
        options: dict[str, Any],
        name: str | None,
        *,
        follows: str | None = None,
        counter: str | bool = True,
        rounding: str | None = None,
        traced: bool = True,
        pressed: bool = True,
        **strays: Any,
    ) -> Tensor:
        for stray in strays:
            raise InputError(unknown("keyword", stray, _KEYWORDS))
        word = self._word(role, follows, rounding)
        result = self._graph.add(op, *operands, distinct=True, word=word, **options)
        label = "literal" if is_format(role) else role
        if counter and not (is_format(role) and parse_format(role).is_float):
            counter = _checked_name(label if counter is True else counter)
            self.draft.counters[counter] = None
            self.draft.counted.append(Counted(result.node, counter, self.layer or 0))
        if name or (traced and not is_format(role)):
            self.name(name or self._free_name(role), result, pressed)
        return result

    def _free_name(self, role: str) -> str:
        name, number = role, 1
        while Place(name, self.layer) in self.draft.tensors:
            number += 1
            name = f"{role}_{number}"
        return name


def _checked_name(name: object) -> str:
    """Names become words of traces, of C++ and of Verilog."""
    if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
        raise InputError(f"a name is one word of letters, digits and _, not {name!r:.60}")
    return name
