"""The part of a design's program that matters to a check, with its settings and ports."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fixloop.engine.work import size_of
from fixloop.firmware.checking.view import View
from fixloop.firmware.codes import port_formats
from fixloop.firmware.hardware.ports import LEARNING_MARKS
from fixloop.firmware.job import Job
from fixloop.firmware.stand_ins import source_of, with_spare_biases
from fixloop.firmware.trace import NO_NODE
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import quantize
from fixloop.program.primitives import CASTING, Node


class Model:
    def __init__(self, design: Job, view: View) -> None:
        loop, whole = design.loop, with_spare_biases(design.loop.program)
        self.design, self.view, self.formats = design, view, loop.formats
        places = [it for it in view.places if source_of(loop, it).entry.node != NO_NODE]
        places = [it for it in places if it in whole.by_place]
        roots = [whole.by_place[it].node for it in places]
        roots += (at for key in LEARNING_MARKS for at in whole.marks[key])
        named = whole.keeping(whole.needed_by(roots))
        self.tensors = named.tensors
        self.traced = {it: named.by_place[it].node for it in places}
        self.program = replace(named, tensors=(), counted=())
        self.theta = named.marks["theta"]
        self.ports = dict(zip("xy", port_formats(loop), strict=True))

    def format_of(self, node: int) -> Format:
        return self.program.format_of(node, self.formats)

    @cached_property
    def inputs(self) -> dict[str, int]:
        """The nodes of "x" and "y"."""
        nodes = enumerate(self.program.nodes)
        inputs = {node.options["name"]: at for at, node in nodes if node.op == "input"}
        return {name: inputs[name] for name in "xy"}

    @cached_property
    def starting(self) -> dict[int, Floats]:
        """The value of each setting, and of each state that is not part of θ."""
        loop, nodes = self.design.loop, self.program.nodes
        numbers = loop.controller.as_inputs
        values = {at: (numbers | loop.numbers)[name] for name, at in self.program.settings.items()}
        for at in set(self.program.states) - set(self.theta):
            values[at] = quantize(np.array([nodes[at].options["start"]]), self.format_of(at))
        return {at: np.full(nodes[at].shape, value, float) for at, value in values.items()}

    @cached_property
    def casts_to_trace(self) -> dict[int, int]:
        """For each node that a traced tensor depends on, the fewest casts on the way there."""
        return self._distances((*CASTING, "state"))

    @property
    def has_memory(self) -> bool:
        """Whether there is any state besides θ."""
        return len(self.program.states) > len(self.theta)

    def following(self, node: int) -> set[int]:
        """It and the nodes that depend on it, in the same step or a later one."""
        found, count = {node}, 0
        while count < (count := len(found)):
            found.update(at for at, it in enumerate(self.program.nodes) if found & {*_sources(it)})
        return found

    @cached_property
    def latency(self) -> int:
        """The most steps that any node needs to reach a traced tensor."""
        return max(self._distances(("state",)).values(), default=0)

    @cached_property
    def work(self) -> int:
        """About how many values one step computes."""
        nodes = self.program.nodes
        return sum(
            size_of(self.program, at)
            * (2 * nodes[it.operands[0]].shape[1] if it.op == "mac" else 1)
            for at, it in enumerate(nodes)
            if it.op != "constant"
        )

    def _distances(self, counted: tuple[str, ...]) -> dict[int, int]:
        found = dict.fromkeys(self.traced.values(), 0)
        pending = list(found)
        while pending:
            node = self.program.nodes[at := pending.pop(0)]
            distance = found[at] + (node.op in counted)
            for source in _sources(node):
                if distance < found.get(source, distance + 1):
                    found[source] = distance
                    pending.append(source)
        return found


def _sources(node: Node) -> tuple[int, ...]:
    return (node.options["next"],) if node.op == "state" else node.operands
