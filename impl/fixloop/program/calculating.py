"""One number from a traced formula, outside any run."""

import functools
from collections.abc import Callable, Hashable, Sequence

from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import FLOAT
from fixloop.program.evaluation import Evaluation
from fixloop.program.primitives import Shape
from fixloop.program.program import Program
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Draft, Tracer


def calculate(formula: Callable[..., Tensor], matrices: Sequence[Floats], *more: Hashable) -> float:
    """`formula(t, tensors, *more)` on these matrices, all in binary64."""
    program = _traced(formula, tuple(matrix.shape for matrix in matrices), *more)
    given = {node: matrices[int(name)] for name, node in program.settings.items()}
    evaluation = Evaluation(program, [FLOAT] * len(program.words), given).run()
    return float(evaluation[program.marks["result"][0]].item())


@functools.lru_cache(maxsize=64)
def _traced(formula: Callable[..., Tensor], shapes: tuple[Shape, ...], *more: Hashable) -> Program:
    t = Tracer(Draft())
    tensors = [t.setting(str(number), shape) for number, shape in enumerate(shapes)]
    t.draft.mark("result", [formula(t, tensors, *more)])
    return t.draft.finish()
