"""Runs cases on the device, and holds each trace to the engine (CHECK-4)."""

from typing import NamedTuple

from fixloop.errors import InputError
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.devices import CommandDevice, DeviceFailure, DeviceHang, ObjectDevice
from fixloop.firmware.checking.folders import TRACE
from fixloop.firmware.checking.view import View
from fixloop.firmware.job import Job
from fixloop.firmware.stand_ins import source_of
from fixloop.firmware.trace import NO_NODE, Trace
from fixloop.firmware.trace_text import parse_trace
from fixloop.firmware.verify import Verification, verify

_KEPT_PASSES = 24


class Failure(NamedTuple):
    kind: str  # "mismatch", "crash", "hang" or "bad_trace"
    message: str
    case: Case
    trace: str = ""
    verification: Verification | None = None  # of a mismatch


class Bench:
    def __init__(self, design: Job, device: CommandDevice | ObjectDevice) -> None:
        self.design, self._device = design, device
        self.view: View | None = None
        """Learnt from the first case."""
        self.runs = self.values = 0
        self.passed: list[tuple[Case, Trace]] = []
        """The first few cases that agreed, which the cause of a later failure must fit too."""

    def failure(self, case: Case) -> Failure | None:
        self.runs += 1
        try:
            text = self._device.trace(case)
        except DeviceFailure as error:
            kind = "hang" if isinstance(error, DeviceHang) else "crash"
            return Failure(kind, f"The device {error}", case)
        try:
            trace = self._read(text, case)
        except InputError as error:
            return Failure("bad_trace", f"The device cannot be judged: {error}", case, text)
        result = verify(case.job(self.design), trace)
        self.values += result.value_count
        if result.passed and len(self.passed) < _KEPT_PASSES:
            self.passed.append((case, trace))
        return None if result.passed else Failure("mismatch", result.outcome(), case, text, result)

    def observed(self, case: Case) -> Trace | None:
        """The device's trace, right or wrong, if it gives one that can be read."""
        try:
            return self._read(self._device.trace(case), case)
        except DeviceHang:
            raise
        except (DeviceFailure, InputError):
            return None

    def _read(self, text: str, case: Case) -> Trace:
        trace = parse_trace(text.splitlines(), self.design.loop, case.steps, str(TRACE))
        if self.view is None:
            self._require_learning(trace)
            self.view = View.of_trace(trace, case.steps)
        self.view.require(trace, case.steps)
        return trace

    def _require_learning(self, trace: Trace) -> None:
        loop = self.design.loop
        nodes = {source_of(loop, series.place).entry.node for series in trace.series} - {NO_NODE}
        if not set(loop.program.marks["theta"]).intersection(loop.program.needed_by(nodes)):
            raise InputError("nothing in its trace depends on the weights, so trace those too")
