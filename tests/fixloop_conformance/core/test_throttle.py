"""throttle.md: Algorithm 1."""

import pytest

from fixloop_conformance.harness import clause, for_all, premise, share
from fixloop_conformance.harness.agreement import THETA, check_run, check_same_run, trained
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.invariants import check_throttle
from fixloop_conformance.harness.laws import THROTTLE, controllers
from fixloop_conformance.harness.words import EVERY, word

RUNS = calls(
    regimes=EVERY, steps=(4, 6), depths=(1, 2), controllers=controllers(THROTTLE), lanes=False
)


@clause("THROTTLE-1")
@for_all(RUNS, examples=45)
def test_dynamic_global_throttle(subject, case):
    expected = check_run(subject, case, "alpha", *THETA)
    share("runs that end with α < 1", expected.steps[-1]["log"]["alpha"] < 1, at_least=0.25)


@clause("THROTTLE-1")
def test_alpha_comes_to_rest_on_its_default_floor(subject):
    case = call([[1], [2]], [[0], [9]], layers=[1, 1], theta=[1], batch=1, steps=4)
    expected = check_run(subject, case.but(controller={"name": THROTTLE, "beta": 1e4}), "alpha")
    assert expected.steps[-1]["log"]["alpha"] == 0.01


@clause("THROTTLE-1")
def test_a_floor_that_rounds_to_zero_is_refused(subject):
    case = call([[1]], [[0]], layers=[1, 1], theta=[1], controller={"name": THROTTLE})
    with pytest.raises(ValueError):  # noqa: PT011
        subject.train(**case.but(precision=case["precision"] | {"rate": word(6, 2)}))


@clause("THROTTLE-2")
@for_all(RUNS, examples=45, exercised=0.25)
def test_alpha_stays_in_range_and_never_rises_with_instability(subject, case):
    # With `rate` in float, the logged α is the one before its cast.
    uncast = case.but(precision=case["precision"] | {"rate": "float"}, steps=12)
    log = trained(subject, uncast)["log"]
    check_throttle(log, case["controller"].get("alpha_min", 0.01))
    premise(len(set(log["alpha"])) > 1)


@clause("THROTTLE-3")
@for_all(calls(regimes=EVERY, steps=(6,), lanes=False), examples=30, exercised=0.3)
def test_without_feedback_the_throttle_is_no_controller(subject, case):
    plain = trained(subject, case)
    check_same_run(plain, trained(subject, case.but(controller={"name": THROTTLE, "beta": 0.0})))
    premise(plain["log"]["instability"].any())
