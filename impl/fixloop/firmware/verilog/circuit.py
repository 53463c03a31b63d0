"""A design as registers and wires: all that the templates of the learner and its bench need."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fixloop.engine.learner import MAX_STEPS
from fixloop.firmware.hardware.design import Design
from fixloop.firmware.verilog.algorithms import WORD
from fixloop.firmware.verilog.netlist import Netlist, Section
from fixloop.firmware.verilog.primitives import Matrix, Primitives, matrix
from fixloop.firmware.verilog.signals import Signal, any_of, constant
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.program import NamedTensor, Place, Program


class Port(NamedTuple):
    format: Format
    size: int

    @property
    def width(self) -> int:
        return self.size * self.format.width


class Register(NamedTuple):
    signal: Signal
    start: int
    next: str


class State(NamedTuple):
    stem: str
    format: Format
    shape: tuple[int, int]
    registers: list[Register]


class Circuit:
    """`traced` gives the format of each named tensor, and `theta` the weights after a reset."""

    def __init__(self, design: Design, traced: Mapping[Place, Format], theta: Floats) -> None:
        self._design, self._program, self._traced = design, design.program, traced
        self._net, self._values = Netlist(), list[Matrix]()
        self._stems: dict[int | Place, str] = {}
        self.tensors: dict[Place, list[str]] = {}  # the names of each one's elements
        self.step = Signal(0, _last_distinct_step(self._program), 0, "steps_done")
        self.random_step = Signal(0, WORD - 1, 0, "random_step")
        self.ops = {node.op for node in self._program.nodes}
        self.batch = self._program.nodes[design.ports["x"]].shape[0]
        self.x, self.y = (self._port(design.ports[name]) for name in "xy")
        self.voids = self._build()
        self.theta = list(self._theta(theta))
        self.states = [*self.theta, *self._other_states()]
        self.output, self.predictions = self._output()
        nexts = [it.next for state in self.states for it in state.registers]
        self.wires = self._net.finish([*nexts, *self.predictions, *self.voids])
        self.functions, self.spelled = self._net.functions, self._net.spelled

    def _port(self, node: int) -> Port:
        return Port(self._design.types[node], self._program.nodes[node].shape[1])

    def _build(self) -> list[str]:
        """Make the wires of every node, and return the conditions that make a step void."""
        design, net = self._design, self._net
        primitives = Primitives(net, design.formats, design.seed, self.step, self.random_step)
        waiting = sorted(self._program.tensors, key=lambda it: it.node, reverse=True)
        last = Section(self._stem(len(self._program.nodes), "states", None), "The next states")
        for at, node in enumerate(self._program.nodes):
            net.section = self._section(waiting[-1]) if waiting else last
            if node.op in ("input", "state"):
                self._values.append(self._samples(at) if node.op == "input" else self._stored(at))
            else:
                operands = [self._values[it] for it in node.operands]
                self._values.append(primitives.apply(node, operands))
            while waiting and waiting[-1].node == at:
                self._name(waiting.pop())
        return list(dict.fromkeys(it.text() for it in primitives.voids if not it.is_zero))

    def _samples(self, at: int) -> Matrix:
        node, format = self._program.nodes[at], self._design.types[at]
        ends = range(0, math.prod(node.shape) * format.width, format.width)
        fields = (f"batch_{node.options['name']}[{end} +: {format.width}]" for end in ends)
        whole = any_of(format)
        wires = (self._net.wire(it, whole.low, whole.high, whole.exponent) for it in fields)
        return matrix(wires, node.shape)

    def _stored(self, at: int) -> Matrix:
        node = self._program.nodes[at]
        if self._stands_still(at):
            return np.broadcast_to(matrix([constant(self._design.start(at))]), node.shape)
        names = self._element_names(self._state_stem(at), at)
        return matrix((any_of(self._design.types[at], name) for name in names), node.shape)

    def _stands_still(self, at: int) -> bool:
        loaded = at in self._program.marks["theta"]
        return self._program.nodes[at].options["next"] == at and not loaded

    def _section(self, tensor: NamedTensor) -> Section:
        rows, columns = self._program.nodes[tensor.node].shape
        about = f"{rows} x {columns} of {self._traced[tensor.place]}, from {tensor.origin}"
        return Section(self._stem(tensor.place, *tensor.place), f"{tensor.place}: {about}")

    def _name(self, tensor: NamedTensor) -> None:
        self._net.section = section = self._section(tensor)
        names = self.tensors[tensor.place] = self._element_names(section.stem, tensor.node)
        exponent = any_of(self._traced[tensor.place]).exponent
        for signal, name in zip(self._values[tensor.node].flat, names, strict=True):
            self._net.name(signal, exponent, name)

    def _element_names(self, stem: str, at: int) -> list[str]:
        return [f"{stem}_{i}_{j}" for i, j in np.ndindex(*self._program.nodes[at].shape)]

    def _state_stem(self, at: int) -> str:
        options = self._program.nodes[at].options
        return self._stem(at, f"stored_{options['name']}", options["layer"])

    def _stem(self, owner: int | Place, name: str, layer: int | None) -> str:
        """An identifier that no other tensor or state has."""
        if owner not in self._stems:
            stem = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)  # it may come from a file
            stem += "" if layer is None else f"_l{layer}"
            taken = set(self._stems.values())
            numbered = (f"{stem}_v{number}" for number in range(2, len(taken) + 2))
            self._stems[owner] = next(it for it in (stem, *numbered) if it not in taken)
        return self._stems[owner]

    def _theta(self, theta: Floats) -> Iterator[State]:
        for at in self._program.marks["theta"]:
            own, theta = np.split(theta, [self._values[at].size])
            yield self._state(at, own)

    def _other_states(self) -> Iterator[State]:
        for at in self._program.states:
            if at not in self._program.marks["theta"] and not self._stands_still(at):
                yield self._state(at, np.full(self._values[at].size, self._design.start(at)))

    def _state(self, at: int, starts: Floats) -> State:
        node, format = self._program.nodes[at], self._design.types[at]
        stored, following = self._values[at], self._values[node.options["next"]]
        registers = [
            Register(now, int(start / format.lsb), new.text(now.exponent))
            for now, start, new in zip(stored.flat, starts, following.flat, strict=True)
        ]
        return State(self._state_stem(at), format, node.shape, registers)

    def _output(self) -> tuple[Port, list[str]]:
        (at,) = self._program.marks["output"]
        format, signals = self._design.types[at], self._values[at]
        return Port(format, signals.size), [it.text(any_of(format).exponent) for it in signals.flat]


def _last_distinct_step(program: Program) -> int:
    """Where the step counter may stop. If it only meets constants, that is just past them."""
    steps = {at for at, node in enumerate(program.nodes) if node.op == "step"}
    last = 1 if steps.isdisjoint(program.listed_nodes) else MAX_STEPS
    for node in (it for it in program.nodes if steps.intersection(it.operands)):
        constants = [program.nodes[it].options.get("values") for it in node.operands]
        if node.op != "compare" or not any(constants):
            return MAX_STEPS
        last = max(last, *(math.floor(max(values)) + 1 for values in constants if values))
    return min(last, MAX_STEPS)
