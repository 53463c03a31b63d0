"""Programs on the oracle's exact evaluator."""

from fixloop_conformance.capabilities import core
from fixloop_oracle.program import evaluation

CASTING = ("cast", "mac", "sum", "divide", "square_root")


class Oracle:
    def back_ends(self):
        return ["oracle"]

    def train_on(self, back_end, **call):
        return core.Oracle().train(**call)

    def run_program(self, program, formats, state, inputs, steps, seed):
        taken = []
        for step in range(steps):
            found = evaluation.take_step(program, formats, state, inputs, step, seed)
            if found is None:
                break
            named, state = [it["node"] for it in program["tensors"]], found.state
            casts = [at for at, node in enumerate(program["nodes"]) if node["op"] in CASTING]
            taken.append(
                {
                    "tensors": {at: _floats(found.values[at]) for at in named},
                    "overflows": {at: found.overflows[at] for at in casts},
                    "state": {at: _floats(rows) for at, rows in state.items()}
                    if step == steps - 1
                    else {},
                }
            )
        return {"oracle": taken}


def _floats(rows):
    return [[float(value) for value in row] for row in rows]
