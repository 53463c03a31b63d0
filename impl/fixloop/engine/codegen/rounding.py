"""Code that switches the processor's rounding mode, through x86's register MXCSR."""

from collections.abc import Iterator
from contextlib import contextmanager

from fixloop.engine.codegen.directing import DOWN, NEAREST
from fixloop.engine.codegen.llvm_text import Code

_TOWARD_MINUS_INFINITY = 0x2000
_EVERY_FLAG = 0x3F  # raising a flag anew is slow on some processors, so they start raised
# A processor predicts the new mode from the instruction's address, and two addresses that share a
# prediction cost 40 ns a step. That is rarer if each mode is set at one place only.
_SETTERS = """
jmp after_setters
.p2align 5
set_down: ldmxcsr (%rax)
ret
.p2align 5
set_nearest: ldmxcsr (%rax)
ret
after_setters:
"""


class Rounding:
    """It tracks the mode as code is written, so a branch or loop must end as it began."""

    def __init__(self, code: Code) -> None:
        self._code, self._mode = code, NEAREST
        if code.changes_rounding:
            code.assembly(_SETTERS)
            self._callers = code.variable(0, kind="i32")
            code.procedure("llvm.x86.sse.stmxcsr", self._callers.slot)
            nearest = self._callers.value | _EVERY_FLAG
            down = nearest | _TOWARD_MINUS_INFINITY
            self._settings = {NEAREST: code.variable(nearest), DOWN: code.variable(down)}

    def switch(self, mode: str | None) -> None:
        """None leaves it as it is."""
        if mode not in (None, self._mode):
            assert mode is not None
            self._mode = mode
            self._code.assembly(f"call set_{mode}", rax=self._settings[mode].slot)

    @contextmanager
    def only_inside(self, mode: str | None) -> Iterator[None]:
        before = self._mode
        self.switch(mode)
        with self._code.fence():
            yield
        self.switch(before)

    def restore_callers(self) -> None:
        if self._code.changes_rounding:
            self._code.procedure("llvm.x86.sse.ldmxcsr", self._callers.slot)
