"""margin.md: the margin throttle."""

import pytest

from fixloop_conformance.harness import clause, for_all, share
from fixloop_conformance.harness.agreement import THETA, check_run
from fixloop_conformance.harness.calls import calls
from fixloop_conformance.harness.laws import controllers
from fixloop_conformance.harness.reference import expect
from fixloop_conformance.harness.words import EVERY


def runs(regimes, **given):
    laws = controllers("margin_throttle", **given)
    rates = (0.25, 0.5, 1.0)
    return calls(
        regimes=regimes,
        depths=(1, 2),
        steps=(5,),
        controllers=laws,
        learning_rates=rates,
        lanes=False,
    )


def column(expected, field):
    return [step["log"][field] for step in expected.steps]


@clause("MARGIN-1")
@pytest.mark.parametrize("order", [0, 1, 2])
@for_all(lambda order: runs(EVERY, order=[order], keep_alive=[False]), examples=25)
def test_three_orders(subject, order, case):
    alphas = column(check_run(subject, case, "alpha", *THETA), "alpha")
    share("runs with α between 0 and 1", any(0 < alpha < 1 for alpha in alphas), at_least=0.1)


@clause("MARGIN-2")
@for_all(
    runs(("cramped", "snug", "uneven", "mixed"), keep_alive=[True], chi=[0.02, 0.3]), examples=45
)
def test_keeping_the_update_alive(subject, case):
    expected = check_run(subject, case, "alpha", "infeasible", *THETA)
    plain = expect(case.but(controller=case["controller"] | {"keep_alive": False}))
    share(
        "runs whose α is raised", column(expected, "alpha") != column(plain, "alpha"), at_least=0.1
    )
    share("runs with an infeasible step", any(column(expected, "infeasible")), at_least=0.1)
