"""Runs any program, by whichever evaluator suits, and holds its state between steps."""

import threading
import time

import numpy as np

from fixloop.engine.choosing import forced_evaluator, kernels_of
from fixloop.engine.codegen.routes import HOPEFUL, Style
from fixloop.engine.machine_code import Attempt, Kernel, places_of, workspace_of
from fixloop.engine.pacing import Pacing
from fixloop.engine.work import Work, storage_of
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.evaluation import Evaluation
from fixloop.program.exact import VoidStep
from fixloop.program.program import Program


class Executor:
    def __init__(
        self,
        program: Program,
        formats: tuple[Format, ...],
        eager: bool = False,
        evaluator: str | None = None,
    ) -> None:
        self.program, self.formats = program, formats
        self._storage, self._kernels = storage_of(program), kernels_of(program, formats)
        self._eager, self._forced = eager, evaluator or forced_evaluator()
        self.stored = np.zeros(self._storage.size)
        """Every state and setting. `view` gives the part of one node."""
        self.overflows = np.zeros(len(program.slots))
        """For each of the program's slots, over all steps."""
        self.steps_by = dict.fromkeys(("numpy", "careful", "fast"), 0)
        """How many steps each evaluator has taken."""
        self._style = HOPEFUL[0]
        self._distrusted = self._kernels.inexact_sums
        self._flags_used = self._distrusted
        self._pacing = Pacing(self._kernels.step_seconds(True), self._storage.size)

    def view(self, node: int) -> Floats:
        return self.stored[self._storage.slices[node]].reshape(self.program.nodes[node].shape)

    def expect(self, steps: int) -> None:
        self._kernels.expect(steps)

    def run(self, work: Work) -> int:
        """Take the steps, or those before the first void one. Returns how many."""
        asked = work.steps
        while work.steps:
            taken, troubled = self._compiled_steps(work)
            if taken == work.steps:
                return asked
            work = work.after(taken, self._storage.batch)
            for _ in range(work.steps if troubled is None else troubled):
                if not self._numpy_step(work):
                    return asked - work.steps
                work = work.after(1, self._storage.batch)
        return asked

    def evaluation(self, work: Work) -> Evaluation:
        """The next step in NumPy, which changes nothing. Raises VoidStep."""
        given = {node: self.view(node) for node in self._storage.slices}
        rows = (work.first_row + np.arange(self._storage.batch)) % len(work.x)
        for at, node in enumerate(self.program.nodes):
            if node.op == "input" and at not in given:
                given[at] = (work.x if node.options["name"] == "x" else work.y)[rows]
        return Evaluation(self.program, self.formats, given, work.first_step, work.seed).run()

    def _numpy_step(self, work: Work) -> bool:
        program = self.program
        try:
            values = self.evaluation(work)
        except VoidStep:
            return False
        counts = np.zeros(len(program.slots))
        for node, counter, layer in program.counted:
            if values.overflows[node]:
                counts[program.slots.index((counter, layer))] += values.overflows[node]
        if work.recording and work.first_step % work.recording.every == 0:
            work.recording.write_first_row(values.__getitem__, counts)
        if work.outputs is not None:
            work.outputs[0] = values[program.marks["output"][0]].ravel() + 0.0
        following = [values[program.nodes[it].options["next"]].flatten() for it in program.states]
        for state, value in zip(program.states, following, strict=True):
            self.stored[self._storage.slices[state]] = value
        self.overflows += counts
        self.steps_by["numpy"] += 1
        return True

    def _compiled_steps(self, work: Work) -> tuple[int, bool | None]:
        """The steps taken, and whether NumPy must judge the next. None leaves all to NumPy."""
        while kernel := self._kernels.choose(work.steps, self._style, self._eager, self._forced):
            workspace = workspace_of(self.program, kernel.layout, threading.get_ident())
            if not kernel.expects(self.stored, workspace.places):
                return 0, True
            if kernel.style == "general":
                self._distrusted = self._distrusted | self._kernels.doubted
            part, started = work.first(self._pacing.steps), time.perf_counter()
            attempt = workspace.attempt(kernel, self._distrusted, self.stored, part)
            seconds, may_relax = time.perf_counter() - started, part is work or self._pacing.is_calm
            proved = self._is_proved(kernel, attempt, may_relax)
            self._pacing.note(part.steps, seconds, proved)
            if not proved:
                continue
            troubled = attempt.steps < part.steps
            if troubled:  # that step has spoilt the state, so take those before it again
                before = part._replace(steps=attempt.steps)
                attempt = workspace.attempt(kernel, self._flags_used, self.stored, before)
            workspace.accept(self.stored)
            self.overflows += attempt.overflows
            self.steps_by["fast" if kernel.style in HOPEFUL else "careful"] += attempt.steps
            return attempt.steps, troubled
        return 0, None

    def _is_proved(self, kernel: Kernel, attempt: Attempt, may_relax: bool) -> bool:
        """Whether the attempt's assumptions held. Also decides which the next one makes."""
        self._flags_used = self._distrusted
        failed = self._failed(kernel, attempt)
        if failed & kernel.proof.required:
            self._style = self._quickest_style(attempt, after=kernel.style)
            self._distrusted = self._distrusted | failed
            return False
        if (failed & kernel.proof.optional) - self._distrusted:
            self._distrusted = self._distrusted | failed
            if kernel.style == "general":
                self._kernels.doubted = self._distrusted
            return False
        self._kernels.inexact_sums = failed & kernel.proof.float_sums
        if may_relax:
            self._distrusted = failed
            if self._style != HOPEFUL[0] and not attempt.overflows.any():
                self._style = self._quickest_style(attempt)
        return True

    def _quickest_style(self, attempt: Attempt, after: Style | None = None) -> Style:
        """The first whose assumptions this attempt's peaks would prove."""
        for style in HOPEFUL[HOPEFUL.index(after) + 1 if after else 0 :]:
            kernel = self._kernels[style]
            if not self._failed(kernel, attempt) & kernel.proof.required:
                return style
        return "fitted"

    def _failed(self, kernel: Kernel, attempt: Attempt) -> set[int]:
        starting = places_of(self.program, kernel.layout).peaks(self.stored, kernel.proof.states)
        return kernel.proof.failed(attempt.peaks, starting)
