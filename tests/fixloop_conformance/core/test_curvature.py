"""curvature.md: the proxy C and the instability signal S."""

from fixloop_conformance.harness import clause, for_all, share
from fixloop_conformance.harness.agreement import check_run, trained
from fixloop_conformance.harness.calls import calls
from fixloop_conformance.harness.invariants import check_curvature
from fixloop_conformance.harness.laws import THROTTLE, controllers
from fixloop_conformance.harness.reference import largest_eigenvalue, learner_of
from fixloop_conformance.harness.words import EVERY

LAWS = controllers("none", THROTTLE)
RUNS = calls(regimes=EVERY, depths=(1, 2), steps=(3, 5), controllers=LAWS, lanes=False)
FIXED_BATCH_RUNS = calls(
    regimes=("float", "roomy", "long"),
    depths=(1,),
    steps=(12,),
    controllers=LAWS,
    learning_rates=(0.01, 0.05, 0.25),
    lanes=False,
    one_batch=True,
)


@clause("CURVATURE-1")
@for_all(RUNS, examples=40)
def test_curvature_proxy(subject, case):
    expected = check_run(subject, case, "curvature")
    share("runs that end with C > 0", expected.steps[-1]["log"]["curvature"] > 0, at_least=0.3)


@clause("CURVATURE-2")
@for_all(RUNS, examples=40)
def test_instability_signal(subject, case):
    expected = check_run(subject, case, "instability")
    share("runs that end with S > 0", expected.steps[-1]["log"]["instability"] > 0, at_least=0.3)


@clause("CURVATURE-3")
@for_all(FIXED_BATCH_RUNS, examples=45)
def test_curvature_proxy_never_exceeds_the_top_eigenvalue(subject, case):
    learner, log = learner_of(case), trained(subject, case)["log"]
    epsilon = learner.controller["epsilon"]
    check_curvature(learner.loop, log, epsilon, largest_eigenvalue(case), at_least=0.4)
