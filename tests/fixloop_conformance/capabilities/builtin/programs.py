"""Programs, on each of the engine's evaluators."""

import os
from unittest.mock import patch

import numpy as np

from fixloop.engine.executor import Executor
from fixloop.engine.work import Recording, Work, size_of
from fixloop.formats.fixed import parse_format
from fixloop.program.primitives import CASTING
from fixloop.program.storing import program_from_dict
from fixloop_conformance.capabilities.builtin import core

GROUP = "core"
_STATE_DESCRIPTIONS = {"name": "state", "layer": None, "group": "datapath", "start": 0}


class Builtin:
    def back_ends(self):
        """The names of the ways in which it can take a step."""
        return ["numpy", "careful", "fast"]

    def train_on(self, back_end, **call):
        """As `train`, on that back end however short the run is."""
        with patch.dict(os.environ, FIXLOOP_EVALUATOR=back_end):
            return core.Builtin().train(**call)

    def run_program(self, program, formats, state, inputs, steps, seed):
        """{back end: [a dict for each step before the first void one]}.

        Each has `tensors`, `overflows` and, after the last of `steps`, `state`, all by node.
        """
        stored = program_from_dict(_completed(program, formats))
        return {
            evaluator: _run(stored, formats, state, inputs, steps, seed, evaluator)
            for evaluator in self.back_ends()
        }


def _completed(program, formats):
    """With a counter for each node that casts."""
    nodes = [_STATE_DESCRIPTIONS | it if it["op"] == "state" else it for it in program["nodes"]]
    casts = [at for at, node in enumerate(nodes) if node["op"] in CASTING]
    return {
        "version": 1,
        "about": {"layers": [1, 1]},
        "roles": [],
        "standard_roles": False,
        "words": [{"role": text} for text in formats],
        "nodes": nodes,
        "tensors": [tensor | {"origin": ""} for tensor in program["tensors"]],
        "counted": [{"node": at, "counter": f"node{at}", "layer": 0} for at in casts],
        "counters": [f"node{at}" for at in casts],
        "marks": {},
    }


def _run(program, formats, state, inputs, steps, seed, evaluator):
    executor = Executor(program, tuple(map(parse_format, formats)), evaluator=evaluator)
    for node, rows in (state | {program.settings[name]: it for name, it in inputs.items()}).items():
        executor.view(node)[:] = rows
    named = tuple(tensor.node for tensor in program.tensors)
    ends = np.cumsum([size_of(program, node) for node in named])
    record, none = np.zeros((steps, ends[-1] + len(program.slots))), np.zeros((1, 1))
    taken = executor.run(Work(none, none, 0, 0, steps, seed, Recording(named, 1, record)))
    assert record[:taken, ends[-1] :].sum(axis=0).tolist() == executor.overflows.tolist()
    results = []
    for step, row in enumerate(record[:taken]):
        *values, counts = np.split(row, ends)
        shaped = (
            it.reshape(program.nodes[node].shape) for node, it in zip(named, values, strict=True)
        )
        results.append(
            {
                "tensors": {node: it.tolist() for node, it in zip(named, shaped, strict=True)},
                "overflows": {it.node: n for it, n in zip(program.counted, counts, strict=True)},
                "state": {at: executor.view(at).tolist() for at in state if step == steps - 1},
            }
        )
    return results
