"""Hold a subject's casts, steps and runs against the oracle's."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pytest

from fixloop_compare.comparison import Comparison, figures, void_mismatch
from fixloop_compare.mismatch import Mismatch
from fixloop_conformance.harness.calls import Call
from fixloop_conformance.harness.coverage import Declined, Vacuous, within
from fixloop_conformance.harness.reference import Expected, expect
from fixloop_oracle.arithmetic import Refusal

THETA = ("weight", "bias")
_ONLY_IN_A_FULL_LOG = re.compile(r"rail_.*|.*_p\d\d")  # and slow for the oracle to work out


class Offered(dict):
    """Part of a subject's result. Asking for what it left out declines the example."""

    def __missing__(self, key):
        raise Declined(f"its result has no {key!r}")


def as_result(result: Mapping) -> Offered:
    log = Offered({name: np.asarray(v, dtype=float) for name, v in result.get("log", {}).items()})
    return Offered(result, theta=np.asarray(result["theta"], dtype=float), log=log)


def trained(subject, call: Call) -> Offered:
    return as_result(subject.train(**call))


def check_casts(subject, clause: str, format: str, values, expected) -> None:
    __tracebackhide__ = True
    values, expected = np.asarray(values, dtype=float), np.asarray(expected, dtype=float)
    found = np.asarray(subject.quantize(values, format), dtype=float)
    assert found.shape == values.shape, f"{len(values)} values went in, and {found.shape} came out"
    for i in np.flatnonzero(found != expected)[:1]:
        replay = f"fixloop.quantize([{values[i].item()!r}], {format!r})"
        tensor = f"cast of {values[i].item()!r}"
        _fail(Mismatch(clause, tensor, expected[i], found[i], format=format, replay=replay))


def check_trace(subject, call: Call, *tensors: str) -> Expected:
    """These tensors of every step equal the oracle's in every bit."""
    __tracebackhide__ = True
    trace = subject.trace
    expected = _expect_or_refusal(trace, call, tensors)
    steps = [Offered(step) for step in trace(**call)]
    if not call["bias"] and steps:  # it need not offer the tensors of biases that it lacks
        tensors = tuple(name for name in tensors if name in steps[0] or "bias" not in name)
    own = [{name: step[name] for name in tensors} for step in steps]
    if any(_step_mismatches(expected, own, tensors)):
        _fail_on_the_cause(_step_mismatches(expected, steps, tensors))
    return expected


def check_run(subject, call: Call, *fields: str) -> Expected:
    """These log fields equal the oracle's, within BOUND-1 where that applies.

    `THETA` stands for the final θ, and "stopped", "overflows" and "total_lost" for the totals.
    """
    __tracebackhide__ = True
    train = subject.train
    expected = _expect_or_refusal(train, call, fields)
    run, learner = as_result(train(**call)), expected.learner
    logged = {name: run["log"][name] for name in fields if name not in (*THETA, *_TOTALS)}
    unknown = [name for name in logged if expected.steps and name not in expected.steps[0]["log"]]
    assert not unknown, f"the oracle logged no {unknown}, so nothing would be compared"
    thetas = list(Comparison.of(learner.loop).thetas(learner.theta, run["theta"].tolist()))
    steps_alone = {name: run["log"][name] for name in list(run["log"])[:1]}  # shows an early stop
    own = [*_log_mismatches(expected, logged or steps_alone, fields), *thetas]
    if any(mismatch.tensor in (*fields, "run") for mismatch in own):
        _fail_on_the_cause([*_log_mismatches(expected, run["log"], ()), *thetas])
    for name in set(fields) & set(_TOTALS):
        _check_total(_TOTALS[name], learner, run)
    return expected


_TOTALS = {
    "stopped": "stopped",
    "overflows": "overflows",
    "total_lost": "lost_updates",
    "underflows": "underflows",
}


def check_same_run(first: Offered, second: Offered, rows=slice(None)) -> None:
    """Two results agree in every bit; the second one's log holds `rows` of the first one's."""
    __tracebackhide__ = True
    for name in (name for name in first["log"] if name in second["log"]):
        np.testing.assert_array_equal(second["log"][name], first["log"][name][rows], err_msg=name)
    for name in sorted((first.keys() & second.keys()) - {"log"}):
        np.testing.assert_equal(second[name], first[name], err_msg=name)


def _check_total(name: str, learner, run: Offered) -> None:
    np.testing.assert_equal(run[name], getattr(learner, name), err_msg=f"the run's {name}")


def _expect_or_refusal(capability, call: Call, names: Iterable[str]) -> Expected:
    """A call that the spec calls an error must be refused, and shows nothing more."""
    log = "full" if any(map(_ONLY_IN_A_FULL_LOG.fullmatch, names)) else "basic"
    try:
        return expect(call, log=log)
    except Refusal:
        with pytest.raises(ValueError):  # noqa: PT011  the spec fixes no wording
            capability(**call)
        raise Vacuous from None


def _log_mismatches(expected: Expected, log: Mapping, names: Iterable[str]) -> Iterable[Mismatch]:
    found = [{"log": dict(zip(log, row, strict=True))} for row in zip(*log.values(), strict=True)]
    return _step_mismatches(expected, found, names) if log else []


def _step_mismatches(expected: Expected, found: list, names: Iterable[str]) -> Iterator[Mismatch]:
    compare = Comparison.of(expected.learner.loop)
    for step, got, theta in zip(expected.steps, found, expected.thetas, strict=False):
        limits = compare.limits(step, theta)
        mismatches = list(compare.steps(step, got, limits))
        yield from mismatches
        if not mismatches:
            _note_errors(compare, step["log"], got.get("log", {}), names, limits)
    if len(found) != len(expected.steps):
        early = len(found) < len(expected.steps)
        yield void_mismatch(not early, min(len(found), len(expected.steps)))


def _note_errors(compare, record: Mapping, found: Mapping, names: Iterable[str], limits) -> None:
    """Keep, for figures that need not be exact, how much of their bound they used."""
    for name in (name for name in names if name in record and name in found):
        for layer, want, got in figures(record[name], found[name]):
            bound = compare.bound(record, name, layer, limits)
            if want is not None and 0 < bound < np.inf:
                within(abs(got - want), bound, name)


def _fail_on_the_cause(mismatches: Iterable[Mismatch]) -> None:
    """A test fails only for its own tensors, but names the first difference of all.

    A figure that need not be exact steers nothing, so it is never the cause of another.
    """
    __tracebackhide__ = True
    _fail(min(mismatches, key=lambda mismatch: mismatch.bound is not None))


def _fail(mismatch: Mismatch) -> None:
    __tracebackhide__ = True
    raise AssertionError(str(replace(mismatch, found=_plain(mismatch.found))))


def _plain(value):
    return value.item() if isinstance(value, np.generic) else value
