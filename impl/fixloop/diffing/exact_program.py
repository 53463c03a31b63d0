"""A program on the oracle's exact evaluator, with its state kept in every bit."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from fixloop.program.program import Program
from fixloop_oracle import formats as oracle_formats
from fixloop_oracle.arithmetic import Scalar, Vector, exact
from fixloop_oracle.program.evaluation import Evaluation, take_step
from fixloop_oracle.program.sources import Rows


class ExactProgram:
    """`formats` has the text of each word, and `settings` the numbers that are not rows of data."""

    def __init__(
        self, program: Program, formats: Sequence[str], settings: Mapping[str, Any], seed: int
    ) -> None:
        self.program, self._formats, self._seed = program, formats, seed
        self._plain = {
            "nodes": [
                {"op": op, "operands": operands, "shape": shape, **options}
                for op, operands, shape, options in program.nodes
            ],
            "tensors": [tensor._asdict() for tensor in program.tensors],
        }
        self._settings = {
            name: np.full(program.nodes[node].shape, settings.get(name) or 0, float).tolist()
            for name, node in program.settings.items()
        }
        self.state: dict[int, Any] = {}
        for node in program.states:
            _, _, (rows, columns), options = program.nodes[node]
            self.start_from([node], [options["start"]] * (rows * columns))

    def evaluate(self, x: Rows, y: Rows, step: int) -> Evaluation | None:
        """This changes nothing. None for a void step."""
        inputs = {**self._settings, "x": x, "y": y}
        return take_step(self._plain, self._formats, self.state, inputs, step, self._seed)

    def states_in(self, group: str) -> list[int]:
        program = self.program
        own = [it for it in program.states if program.nodes[it].options["group"] == group]
        return list(program.marks["theta"]) if group == "theta" else own

    def read(self, nodes: Iterable[int]) -> Vector:
        return [value for node in nodes for value in chain(*self.state[node])]

    def write(self, nodes: Iterable[int], values: Iterable[Scalar]) -> None:
        """As they are, so that a real-valued step can start from a fixed-point state."""
        rest = map(exact, values)
        for node in nodes:
            rows, columns = self.program.nodes[node].shape
            self.state[node] = [list(islice(rest, columns)) for _ in range(rows)]

    def start_from(self, nodes: Sequence[int], values: Iterable[Scalar]) -> None:
        """Each value is cast to the format of its state."""
        self.write(nodes, values)
        for node in nodes:
            format = self._formats[self.program.nodes[node].options["word"]]
            self.write([node], [oracle_formats.cast(it, format) for it in self.read([node])])
