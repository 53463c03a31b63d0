"""streaming.md: the streaming throttle."""

import numpy as np
from hypothesis import strategies as st

from fixloop_compare.bounds import gamma
from fixloop_conformance.harness import clause, for_all, share, within
from fixloop_conformance.harness.agreement import THETA, check_run, trained
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.cast_errors import gradient_noise, update_errors
from fixloop_conformance.harness.choices import Choices
from fixloop_conformance.harness.laws import controllers
from fixloop_conformance.harness.reference import largest_eigenvalue, learner_of, loop_of
from fixloop_conformance.harness.words import EVERY, ROLES, word

NAME = "streaming_throttle"
LAWS = controllers(NAME, polyak=[0.8, 0.1, 100.0])


@clause("STREAMING-1")
@for_all(calls(regimes=EVERY, steps=(1, 2), controllers=controllers(NAME)), examples=40)
def test_two_limits(subject, case):
    first = check_run(subject, case, "alpha", *THETA).steps[0]["log"]
    share("runs that start with α < 1", first["alpha"] < 1, at_least=0.15)


@clause("STREAMING-1")
@for_all(
    calls(regimes=EVERY, controllers=controllers(NAME, polyak=[1e9], chi=[0.02, 1.8])), examples=40
)
def test_the_curvature_limit_alone(subject, case):
    (step,) = check_run(subject, case, "alpha").steps
    share("runs held by the curvature limit", step["log"]["alpha"] < 1, at_least=0.15)


@st.composite
def dead_zones(draw):
    """Coarse weights and a limit so low that only `reach` can move them."""
    law = st.just({"name": NAME, "chi": 0.001})
    case = draw(
        calls(regimes=("roomy",), depths=(1,), controllers=law, lanes=False, learning_rates=(1.0,))
    )
    coarse = word(draw(st.integers(6, 8)), 3, draw(st.sampled_from(["AP_RND", "AP_RND_CONV"])))
    roles = dict.fromkeys(ROLES, word(24, 10)) | {"weight": coarse, "bias": coarse}
    return case.but(precision=roles, steps=40)


@clause("STREAMING-2")
@for_all(dead_zones(), examples=12)
def test_leaving_the_dead_zone(subject, case):
    thetas = check_run(subject, case, "alpha", *THETA).thetas
    share("runs that stall and then move", thetas[0] == thetas[3] != thetas[-1], at_least=0.3)


@st.composite
def teachable_batches(draw):
    """One float step at any rate and gain. On this grid the teacher fits its batch exactly."""
    inputs, outputs, batch = (draw(st.integers(1, most)) for most in (5, 3, 9))
    choose = Choices(draw)
    x = choose.one_of([1, 8, 64]) * choose.values((batch, inputs), 3)
    weight, bias = choose.values((outputs, inputs), 3), choose.values((outputs,), 3)
    biased = draw(st.booleans())
    teacher = np.append(weight, bias[: biased * outputs])
    case = call(
        x,
        x @ weight.T + biased * bias,
        layers=[inputs, outputs],
        theta=choose.values(teacher.shape),
    )
    rate, loss = (
        draw(st.sampled_from([1.0, 0.05, 30.0])),
        draw(st.sampled_from(["mse", "half_sse"])),
    )
    return case.but(bias=biased, loss=loss, learning_rate=rate, controller=draw(LAWS)), teacher


def one_step(subject, case):
    """θ after the step, λ_max, and how far rounding can have moved θ from the real-valued step."""
    run, loop, lambda_max = trained(subject, case), loop_of(case), largest_eigenvalue(case)
    figures = ("alpha", "output_error", "gradient_norm", "weight_norm")
    alpha, output_error, *norms = (run["log"][name][0] for name in figures)
    noise = gradient_noise(loop, lambda_max, np.linalg.norm(case["theta"]), output_error)
    rounding = alpha * case["learning_rate"] * noise + update_errors(loop, alpha, *norms).total
    share("steps with η·λ_max > 2", case["learning_rate"] * lambda_max > 2, at_least=0.2)
    return run, lambda_max, rounding


@clause("STREAMING-3")
@for_all(teachable_batches(), examples=45)
def test_one_layer_never_moves_away_from_its_teacher(subject, drawn):
    case, teacher = drawn
    run, lambda_max, rounding = one_step(subject, case)
    count, chi = len(teacher), learner_of(case).controller["chi"]
    if run["log"]["gradient_norm"][0]:
        # L is a sum of x.size squares and a few more operations; λ_max is at most twice its own
        # error too high, and that error is at most this share of L.
        slack = gamma(case["x"].size + 9) + 2 * gamma(case["batch"] + 4 + 8 * (count + 1) ** 2)
        within(
            run["log"]["alpha"][0] * case["learning_rate"] * lambda_max, chi * (1 + slack), "αηλ"
        )
    before, after = (np.linalg.norm(theta - teacher) for theta in (case["theta"], run["theta"]))
    within(after, (before + rounding) * (1 + gamma(2 * count + 8)), "‖θ − θ*‖")


@clause("STREAMING-3")
@for_all(teachable_batches(), examples=45)
def test_one_layer_never_raises_the_loss_on_its_batch(subject, drawn):
    case, _ = drawn
    case = case.but(y=np.cos(np.arange(case["y"].size)).reshape(case["y"].shape))  # labels at odds
    run, lambda_max, rounding = one_step(subject, case)
    before, after = (
        learner_of(case.but(theta=theta), real=True).step(case["x"], case["y"])["log"]["loss"]
        for theta in (case["theta"], run["theta"])
    )
    # √(2·loss) is a norm of the residual, which moving θ by r changes by at most √λ_max·r.
    within((2 * after) ** 0.5, (2 * before) ** 0.5 + lambda_max**0.5 * rounding, "√(2·loss)")
