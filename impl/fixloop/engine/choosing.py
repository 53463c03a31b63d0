"""Which evaluator takes some steps. All give the same bits, so this only saves time.

Compiling costs as much as some hundred steps in NumPy, so it waits until it would have paid for
itself. The general kernel serves all formats of a program, and the special ones only some.

FIXLOOP_EVALUATOR set to `numpy`, `careful` or `fast` makes the choice instead. `careful` is the
general kernel, and `fast` the special ones.
"""

import functools
import os
from dataclasses import dataclass

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.instructions import Lowered
from fixloop.engine.codegen.lowering import kinds_of, lower
from fixloop.engine.codegen.routes import Style
from fixloop.engine.machine_code import Kernel
from fixloop.errors import InputError, unknown
from fixloop.formats.fixed import Format
from fixloop.program.program import Program

EVALUATORS = ("auto", "numpy", "careful", "fast")
# Rough costs in seconds. Only their ratios matter.
_COMPILING_A_NODE = 1e-3
_NUMPY_CALLS, _NUMPY_ELEMENT = 8e-6, 2e-8
_COMPILED_ELEMENT = 1e-10
_LOOKING_FOR_SPECIAL = 2e-3
_EAGER_KERNELS = 8  # for one program; a caller who needs more is trying many formats


def forced_evaluator() -> str:
    name = os.environ.get("FIXLOOP_EVALUATOR", "auto")
    if name not in EVALUATORS:
        raise InputError(f"FIXLOOP_EVALUATOR: {unknown('evaluator', name, EVALUATORS)}")
    return name


@dataclass
class _Account:
    """The costs of a program, and what has been spent on it in all formats."""

    compiling: float
    numpy_step: float
    compiled_step: float
    useful_lanes: int  # with more, a tensor is one vector wide or just a few in all
    in_numpy: float = 0
    special_kernels: int = 0
    has_general: bool = False


@functools.lru_cache(maxsize=256)
def _account_of(program: Program) -> _Account:
    calls = elements = 0
    for node in program.nodes:
        turns = 3 * program.nodes[node.operands[0]].shape[1] if node.op == "mac" else 1
        calls, elements = calls + turns, elements + turns * node.shape[0] * node.shape[1]
    return _Account(
        _COMPILING_A_NODE * len(program.nodes),
        _NUMPY_CALLS * calls + _NUMPY_ELEMENT * elements,
        _COMPILED_ELEMENT * elements,
        max(min(max(it.shape), it.shape[0] * it.shape[1] // 4) for it in program.nodes),
    )


class Kernels:
    """The kernels of one program in one set of formats."""

    def __init__(self, program: Program, formats: tuple[Format, ...]) -> None:
        self._program, self._formats, self._account = program, formats, _account_of(program)
        self._kernels: dict[Style, Kernel] = {}
        self.inexact_sums: set[int] = set()
        """The float sums that last had to keep their order, as they will in a similar run."""
        self.doubted: set[int] = set()
        """The sums whose proof has failed in the general kernel, where later runs check them."""
        self._in_general = 0.0
        self._missing: set[str] = set()  # from the cache on disk

    @functools.cached_property
    def _lowered(self) -> Lowered:
        return lower(self._program, kinds_of(self._formats))

    def __getitem__(self, style: Style) -> Kernel:
        if style not in self._kernels:
            self._kernels[style] = Kernel(self._lowered, self._formats, style)
        return self._kernels[style]

    def step_seconds(self, compiled: bool) -> float:
        return self._account.compiled_step if compiled else self._account.numpy_step

    def expect(self, steps: int) -> None:
        """These steps are to come, a few at a time. If they pay for compiling, none need wait."""
        self._account.in_numpy = max(self._account.in_numpy, steps * self._account.numpy_step)

    def choose(self, steps: int, special: Style, eager: bool, forced: str) -> Kernel | None:
        """None for NumPy. `special` is the quickest style whose assumptions are expected to hold.

        An `eager` caller wants a special kernel at once, as it will not try many formats.
        """
        if forced != "auto":
            return (
                None
                if forced == "numpy"
                else self._built(special if forced == "fast" else "general")
            )
        if special == "narrow" and self._account.useful_lanes <= compiling.most_lanes():
            special = "fast"
        account, seconds = self._account, steps * self._account.compiled_step
        in_numpy = account.in_numpy + steps * account.numpy_step
        if in_numpy < account.compiling / 20:  # even loading code would take longer
            account.in_numpy = in_numpy
            return None
        eager &= account.special_kernels < _EAGER_KERNELS
        if eager or not account.has_general or self._in_general + seconds > _LOOKING_FOR_SPECIAL:
            pays = eager and steps * account.numpy_step > account.compiling
            if (
                pays
                or self._in_general + seconds > account.compiling
                or self._is_cached(self[special])
            ):
                return self._built(special)
        account.in_numpy = in_numpy
        if in_numpy > account.compiling or self._is_cached(self["general"]):
            self._in_general += seconds
            return self._built("general")
        return None

    def _is_cached(self, kernel: Kernel) -> bool:
        if kernel.name not in self._missing and compiling.find(kernel.name) is None:
            self._missing.add(kernel.name)
        return compiling.is_loaded(kernel.name)

    def _built(self, style: Style) -> Kernel | None:
        kernel = self[style]
        if not kernel.compilable:
            return None
        if not compiling.is_loaded(kernel.name):
            kernel.build()
            self._account.special_kernels += style != "general"
        self._account.in_numpy = max(self._account.in_numpy, self._account.compiling / 20)
        self._account.has_general |= style == "general"
        return kernel


kernels_of = functools.lru_cache(maxsize=256)(Kernels)
