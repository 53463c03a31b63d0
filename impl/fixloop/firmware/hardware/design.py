"""The hardware view of a run: its program with the settings folded in and every node typed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.firmware.hardware.folding import folded
from fixloop.firmware.hardware.lowering import lowered
from fixloop.firmware.hardware.ports import LEARNING_MARKS, port_words, seeing_uncast_data
from fixloop.firmware.hardware.types import Interval, interval_of, type_of
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import cast_number
from fixloop.program.program import Program


@dataclass(frozen=True, eq=False)
class Design:
    """Its nodes follow program.md, with these differences.

    - The only `input` nodes are x and y. They have a `word`, and are fixed.
    - There is no `lsb`. A `constant` may have a `word`, and the `settings` that it came from.
    - A named node, and a state's `next`, has the `word` that it lies in, even if it casts nothing.
    - A fixed constant may be longer than a traced one.

    `program.tensors` are those that a bench traces. The states that `program.marks["theta"]` lists
    are loaded from weights.txt in that order, and `program.marks["output"]` is ŷ.
    """

    program: Program
    formats: tuple[Format, ...]  # of each word
    seed: int = 0

    @staticmethod
    def of_loop(loop: Loop) -> "Design":
        """For a loop whose controller has its defaults resolved, and that has no `obstacle`."""
        program, hidden = loop.program, seeing_uncast_data(loop)
        given = loop.controller.as_inputs | loop.numbers
        traced = replace(
            program,
            tensors=tuple(it for it in program.tensors if it.node not in hidden),
            marks={key: program.marks[key] for key in LEARNING_MARKS},
        )
        return Design.of_program(traced, loop.formats, given, port_words(loop), loop.seed)

    @staticmethod
    def of_program(
        program: Program,
        formats: Sequence[Format],
        settings: Mapping[str, object],
        ports: Mapping[str, int] | None = None,
        seed: int = 0,
    ) -> "Design":
        """An input has a word in `ports`, or else is a setting, which is 0 unless it is given.

        What the program's tensors and marks do not depend on is dropped.
        """
        program, ports = _with_words(_needed(program)), ports or {}
        inputs = {at: it for at, it in enumerate(program.nodes) if it.op == "input"}
        names = {at: node.options["name"] for at, node in inputs.items()}
        values: dict[int, Floats] = {
            at: np.full(inputs[at].shape, settings.get(name, 0), float)
            for at, name in names.items()
            if name not in ports
        }
        words = {at: ports[name] for at, name in names.items() if name in ports}
        program, formats = lowered(folded(program, formats, values), formats, words)
        return Design(_needed(program), formats, seed)

    @cached_property
    def types(self) -> tuple[Format, ...]:
        """Each node's word, or else the narrowest format that holds its values, or binary64."""
        intervals: list[Interval | None] = []
        for node in self.program.nodes:
            operands = [intervals[it] for it in node.operands]
            intervals.append(interval_of(node, operands, self.formats))
        pairs = zip(self.program.nodes, intervals, strict=True)
        return tuple(type_of(node, interval, self.formats) for node, interval in pairs)

    @cached_property
    def ports(self) -> dict[str, int]:
        """The nodes of "x" and "y"."""
        nodes = enumerate(self.program.nodes)
        return {node.options["name"]: at for at, node in nodes if node.op == "input"}

    def start(self, state: int) -> float:
        """What each element of a state holds in step 0, unless it is part of θ."""
        return cast_number(self.program.nodes[state].options["start"], self.types[state])[0]

    @cached_property
    def learning(self) -> list[int]:
        """The nodes that θ and ŷ depend on. The others are monitors, such as the loss."""
        return self.program.needed_by(it for its in self.program.marks.values() for it in its)

    @property
    def is_all_fixed(self) -> bool:
        """Monitors aside."""
        return not any(self.types[at].is_float for at in self.learning)

    def keeping(self, roots: Iterable[int]) -> "Design":
        """Only these nodes and what they depend on, renumbered, with the tensors among them."""
        return replace(self, program=self.program.keeping(self.program.needed_by(roots)))

    def without_monitors(self) -> "Design":
        return self.keeping(self.learning)


def _with_words(program: Program) -> Program:
    nodes = list(program.nodes)
    following = (nodes[at].options["next"] for at in program.states)
    for at in {*following, *(it.node for it in program.tensors)}:
        if (word := program.word_of(at)) is not None:
            nodes[at] = nodes[at]._replace(options={**nodes[at].options, "word": word})
    return replace(program, nodes=tuple(nodes))


def _needed(program: Program) -> Program:
    uncounted = replace(program, counted=())
    return uncounted.keeping(uncounted.needed_by(uncounted.listed_nodes))
