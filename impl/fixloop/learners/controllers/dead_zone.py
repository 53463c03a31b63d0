"""How large α must be for an update to register (`useful` in clause MARGIN-2)."""

import sys
from functools import reduce

from fixloop.learners.observation import Seen
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


def least_useful_alpha(t: Tracer, seen: Seen) -> tuple[Tensor, Tensor]:
    """The least α at which an update reaches its parameter's quantum, and whether there is one."""
    needs, moving = [], []
    for parameter in seen.learning:
        largest = t.maximum(abs(parameter.raw_update))
        update, role = parameter.raw_update, parameter.scaled_update_role
        if role:
            update = parameter.layer.cast(role, 0, traced=False, counter=False)
        quantum = t.lsb(update)
        if not parameter.layer.fine_bits:
            quantum = t.larger(t.lsb(parameter), quantum)
        moving.append(largest > 0)
        needs.append(t.select(largest > 0, quantum / largest, sys.float_info.max))
    useful, lsb = reduce(t.smaller, needs), t.lsb(t.marked("full_scale"))
    rounded_up = -t.function("floor", -useful / lsb) * lsb
    return t.select(lsb > 0, rounded_up, useful), reduce(Tensor.__or__, moving)
