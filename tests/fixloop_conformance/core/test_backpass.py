"""backpass.md: δ, g_x and G equal the oracle's in every bit, in fixed point and in `float`."""

import numpy as np

from fixloop_conformance.harness import clause, for_all, share
from fixloop_conformance.harness.agreement import Offered, check_trace, trained
from fixloop_conformance.harness.calls import calls, share_lanes
from fixloop_conformance.harness.words import EVERY, MOSTLY_CRAMPED


@clause("BACKPASS-1")
@for_all(calls(regimes=EVERY, depths=(1,)), examples=45)
def test_output_gradient(subject, case):
    check_trace(subject, case, "delta")
    inexact = case["loss"] == "mse" and case["layers"][-1] not in (1, 2, 4, 8, 16)
    share("runs whose k is no power of two", inexact, at_least=0.02)


@clause("BACKPASS-2")
@for_all(calls(regimes=EVERY, depths=(2, 3)), examples=80)
def test_hidden_gradient(subject, case):
    (step,) = check_trace(subject, case, "delta").steps
    share(
        "runs with a hidden z of exactly 0",
        np.any(np.equal(step["activation"][0], 0)),
        at_least=0.05,
    )
    share("runs whose error reaches the first layer", np.any(step["delta"][0]), at_least=0.25)


@clause("BACKPASS-3")
@for_all(calls(regimes=EVERY, depths=(1, 2)), examples=40)
def test_input_gradient(subject, case):
    check_trace(subject, case, "input_gradient")


@clause("BACKPASS-3")
@for_all(calls(regimes=("cramped", "snug"), depths=(1, 2), steps=(2,)), examples=30)
def test_asking_for_the_input_gradient_changes_no_count(subject, case):
    logs = [step.get("log", {}) for step in subject.trace(**case)]
    plain = trained(subject, case)["log"]
    for field in ("overflow_accumulator", "overflow_delta", "loss"):
        np.testing.assert_array_equal([Offered(log)[field] for log in logs], plain[field], field)


@clause("BACKPASS-4")
@for_all(calls(regimes=MOSTLY_CRAMPED, depths=(1, 2)), examples=80)
def test_parameter_gradient(subject, case):
    expected = check_trace(subject, case, "weight_gradient", "bias_gradient")
    overflowed = expected.total("overflow_batch_accumulator") > 0
    share("runs whose batch accumulator overflows", overflowed, at_least=0.08)
    share_lanes([case["batch"]], "batches")
