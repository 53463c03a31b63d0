"""One part of a design as C++: the learner, or the monitors that the bench runs beside it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from fixloop.firmware.cpp.constants import Constants, dimensions, number
from fixloop.firmware.cpp.elements import Elements, subscripted
from fixloop.firmware.cpp.names import Names, comment
from fixloop.firmware.cpp.statements import REDUCTIONS, Lines, Statements, assignment, each_element
from fixloop.firmware.cpp.typedefs import Typedefs
from fixloop.firmware.hardware.design import Design
from fixloop.program.primitives import CASTING, Node

_VIEWS = ("transpose", "take", "spread")
_SOURCES = ("input", "step", "constant", "state")
_MOST_NESTING = 4  # operations in one expression
_MOST_ON_STACK = 1024  # elements


class Part:
    """The lines that compute `roots`, keep them as members, and move the part's registers on.

    `given` names the arrays of another part, and `owner` the struct that holds the registers.
    The `loaded` states are declared and started elsewhere.
    """

    def __init__(
        self,
        design: Design,
        typedefs: Typedefs,
        constants: Constants,
        roots: Iterable[int],
        owner: str = "state",
        given: Mapping[int, str] | None = None,
        loaded: Iterable[int] = (),
    ) -> None:
        self._design, self._nodes, self._typedefs = design, design.program.nodes, typedefs
        self._owner, self._names, self._register_names = owner, Names(), Names()
        counter = self._register_names.new("step_number")
        self._elements = Elements(design, typedefs, constants, f"{owner}.{counter}")
        self._elements.arrays |= given or {}
        self._statements = Statements(design, self._elements, constants)
        self.registers: Lines = []
        self.members: Lines = []
        self.starting: Lines = []
        self.computing: Lines = []
        self.committing: Lines = []
        self.register_of: dict[int, str] = {}
        self.member_of: dict[int, str] = {}
        self._tensors = {it.node: it for it in reversed(design.program.tensors)}
        self._loaded = set(loaded)
        self._write(set(roots), counter)

    def declaration(self, at: int, name: str) -> str:
        return f"{self._typedefs.of_node(at)} {name}{dimensions(self._nodes[at].shape)};"

    def _write(self, roots: set[int], counter: str) -> None:
        own = self._own_nodes(roots | self._loaded)
        states = [at for at in own if self._nodes[at].op == "state"]
        moving = [at for at in states if self._nodes[at].options["next"] != at]
        for at in states:
            self._add_register(at)
        self._add_tensors(own, roots | {self._nodes[at].options["next"] for at in moving})
        for at in moving:
            shape, new = self._nodes[at].shape, self.member_of[self._nodes[at].options["next"]]
            register = f"{self._owner}.{self.register_of[at]}"
            self.committing += assignment(register, shape, subscripted(new, shape, "i", "j"))
        if any(self._nodes[at].op in ("step", "random") for at in own):
            self.registers.append(f"ap_ufixed<34,34> {counter};")
            self.starting.append(f"{self._owner}.{counter} = 0;")
            self.committing.append(f"{self._owner}.{counter} += 1;")

    def _own_nodes(self, roots: set[int]) -> list[int]:
        """All that the roots depend on, short of the given arrays."""
        own, pending = set(), list(roots)
        while pending:
            if (at := pending.pop()) not in own and at not in self._elements.arrays:
                own.add(at)
                node = self._nodes[at]
                pending += [node.options["next"]] if node.op == "state" else node.operands
        return sorted(own)

    def _add_register(self, at: int) -> None:
        node = self._nodes[at]
        stem = _stem(node.options["name"], node.options["layer"])
        if stem.startswith("previous") and (tensor := self._tensors.get(node.options["next"])):
            stem = f"previous_{_stem(tensor.name, tensor.layer)}"
        name = self.register_of[at] = self._register_names.new(stem)
        array = self._elements.arrays[at] = f"{self._owner}.{name}"
        if at not in self._loaded:
            self.registers.append(self.declaration(at, name))
            start = number(self._design.start(at), self._design.types[at])
            self.starting += assignment(array, node.shape, start)

    def _add_tensors(self, own: list[int], kept: set[int]) -> None:
        tensors = self._tensors
        for at in sorted(kept & tensors.keys()):
            self.member_of[at] = self._names.new(_stem(tensors[at].name, tensors[at].layer))
        readings, nesting = self._readings(own), Counter[int]()
        for at in sorted({*own, *kept}):
            node = self._nodes[at]
            depth = max((nesting[it] for it in node.operands), default=0) + (node.op not in _VIEWS)
            if at in kept or (node.op in CASTING and not self._design.types[at].is_float):
                title = f"{tensors[at].place}: {tensors[at].origin}" if at in tensors else None
                self._add_member(at, title)
            elif self._needs_array(at, readings[at], depth):
                self._add_local(at)
            elif node.op not in _SOURCES:
                nesting[at] = depth

    def _readings(self, own: list[int]) -> Counter[int]:
        """For each node, more than 1 if some element is read more than once."""
        readings = Counter[int]()
        for at in reversed(own):
            node = self._nodes[at]
            for operand in node.operands:
                spreads = self._nodes[operand].shape != node.shape and node.op != "sum"
                if node.op == "transpose":
                    readings[operand] += max(readings[at], 1)
                else:
                    readings[operand] += 1 + (spreads or node.op in ("mac", "lookup", *_VIEWS))
        return readings

    def _needs_array(self, at: int, readings: int, depth: int) -> bool:
        node = self._nodes[at]
        if node.op in REDUCTIONS or self._checks_operand(node):
            return True
        is_cheap = node.op in ("cast", "negate", "compare") and depth == 1
        if node.op in (*_SOURCES, *_VIEWS) or is_cheap:
            return False
        return readings > 1 or depth > _MOST_NESTING

    def _checks_operand(self, node: Node) -> bool:
        """Such a node may make the step void, even at an element that nothing reads."""
        checks = node.op in ("lookup", "shift", "leading_one")
        return checks and self._design.types[node.operands[-1]].is_float

    def _add_member(self, at: int, title: str | None) -> None:
        node = self._nodes[at]
        name = self.member_of[at] = self.member_of.get(at) or self._unnamed(at)
        self.members.append(self.declaration(at, name))
        self.computing += ["", comment(title)] if title else [""]
        self._fill(at, name)
        if title and self._design.types[at].is_float:
            check = f"checked({subscripted(name, node.shape, 'i', 'j')}, valid);"
            self.computing += each_element(node.shape, [check])

    def _add_local(self, at: int) -> None:
        node, name = self._nodes[at], self._unnamed(at)
        if "word" in node.options or self._design.types[at].is_float:
            type = self._typedefs.of_node(at)
        else:
            example = node.operands[0] if node.op == "maximum" else at
            type = f"TYPE_OF({self._elements.read(example, '0', '0').text})"
        storage = "static " if node.shape[0] * node.shape[1] > _MOST_ON_STACK else ""
        self.computing += ["", f"{storage}{type} {name}{dimensions(node.shape)};"]
        self._fill(at, name)

    def _fill(self, at: int, name: str) -> None:
        node = self._nodes[at]
        if node.op == "lookup" and self._checks_operand(node):
            index = self._elements.read(node.operands[1], "i", "j")
            self.computing += each_element(node.shape, [f"{index.finite};"])
        self.computing += self._statements.filling(at, name)
        self._elements.arrays[at] = name

    def _unnamed(self, at: int) -> str:
        return self._names.new(f"{self._nodes[at].op}_{at}")


def _stem(name: str, layer: int | None) -> str:
    return name.lower() if layer is None else f"{name.lower()}_{layer}"
