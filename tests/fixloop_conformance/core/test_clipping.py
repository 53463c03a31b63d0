"""clipping.md: the usual guards."""

from fixloop_conformance.harness import clause, for_all, share
from fixloop_conformance.harness.agreement import THETA, check_run
from fixloop_conformance.harness.calls import calls
from fixloop_conformance.harness.laws import controllers
from fixloop_conformance.harness.words import EVERY


def check_clipping(subject, case):
    (step,) = check_run(subject, case, "alpha_least", "alpha_greatest", "alpha", *THETA).steps
    share("runs that clip", step["log"]["alpha_least"] < 1, at_least=0.15)


@clause("CLIP-1")
@for_all(calls(regimes=EVERY, depths=(1, 2), controllers=controllers("clip_norm")), examples=40)
def test_clipping_by_norm(subject, case):
    check_clipping(subject, case)


@clause("CLIP-2")
@for_all(calls(regimes=EVERY, depths=(1, 2), controllers=controllers("clip_value")), examples=40)
def test_clipping_by_value(subject, case):
    check_clipping(subject, case)
