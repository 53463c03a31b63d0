"""bounds.md: how near a run stays to real-valued math."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, for_all, premise, share, within, words
from fixloop_conformance.harness.agreement import Offered, check_run, trained
from fixloop_conformance.harness.calls import Call, call, calls
from fixloop_conformance.harness.cast_errors import gradient_noise, step_errors, update_errors
from fixloop_conformance.harness.invariants import all_within
from fixloop_conformance.harness.reference import expect, largest_eigenvalue, learner_of, loop_of
from fixloop_oracle.arithmetic import REAL, REALS
from fixloop_oracle.backpass import loss_factor

ALL_FLOAT = dict.fromkeys(words.ROLES, "float")


def distance(found, exact) -> np.ndarray:
    """|found − exact| element by element, rounded only at the end."""
    fractions = np.vectorize(Fraction, otypes=[object])(np.asarray(found, dtype=float))
    return abs(fractions - np.array(exact, dtype=object)).astype(float)


def cast_beforehand(case: Call) -> Call:
    """One step whose θ, batch and η its formats hold already."""
    learner, rows = learner_of(case), np.arange(case["batch"]) % len(case["x"])
    casts = learner.loop.casts()
    x, y = (
        np.vectorize(lambda value, q=q: float(q(Fraction(value))))(case[name][rows])
        for name, q in (("x", casts[0].input), ("y", casts[-1].target))
    )
    theta = np.array(learner.theta, dtype=float)
    return case.but(x=x, y=y, theta=theta, learning_rate=float(learner.loop.rate))


def bounded(case: Call, real: dict) -> dict:
    """BOUND-2 for a step cast beforehand. The example ends here unless it meets the premises."""
    expected = expect(case)
    errors = step_errors(expected.learner.loop, expected.thetas[0], real)
    premise(not expected.overflows and not errors.near_a_kink)
    return errors.of


def check_step_errors(subject, case: Call) -> None:
    trace, case = subject.trace, cast_beforehand(case)
    (real,) = expect(case, real=True).steps
    errors = bounded(case, real)
    step = Offered(trace(**case)[0])
    for tensor, bounds in errors.items():
        for layer, bound in enumerate(bounds):
            error = distance(step[tensor][layer], real[tensor][layer])
            all_within(error, bound, f"layer {layer} {tensor}, from real-valued math,")


@clause("BOUND-1")
@for_all(calls(regimes=("float", "long"), steps=(2,), depths=(1, 2)), examples=30)
def test_figures_of_long_words_are_within_their_bounds(subject, case):
    check_run(subject, case, "cosine", "weight_norm", "output_error", "gradient_p95", "gain")


@clause("BOUND-2")
@for_all(
    calls(regimes=("roomy", "roomy", "mixed", "long"), lanes=False), examples=60, exercised=0.25
)
def test_a_step_is_near_real_valued_math(subject, case):
    check_step_errors(subject, case)


@clause("BOUND-3")
@for_all(calls(regimes=("float",)), examples=45, exercised=0.3)
def test_float_gradients_are_near_real_valued_math(subject, case):
    check_step_errors(subject, case)


def new_theta_errors(errors: dict) -> np.ndarray:
    parts = zip(*(errors[name] for name in ("weight", "bias") if name in errors), strict=True)
    return np.concatenate([part.ravel() for layer in parts for part in layer])


@st.composite
def ladders(draw):
    """One step in formats with 8, 16 and 32 fraction bits, in the same modes."""
    case = draw(calls(regimes=("roomy",), lanes=False))
    roles = [role for role in words.ROLES if role != "rate"]
    modes = {role: draw(st.sampled_from(words.MODE_PAIRS)) for role in roles}
    return case, {
        bits: ALL_FLOAT | {r: words.with_room(r, bits, modes[r]) for r in roles}
        for bits in (8, 16, 32)
    }


@clause("BOUND-4")
@for_all(ladders(), examples=40, exercised=0.25)
def test_wider_formats_come_closer_to_float(subject, ladder):
    case, precisions = ladder
    case = cast_beforehand(case.but(precision=precisions[8]))
    (real,) = expect(case, real=True).steps
    floating = case.but(precision=ALL_FLOAT)
    float_bound = new_theta_errors(bounded(floating, real))
    float_theta = trained(subject, floating)["theta"]
    misses, bounds = [], []
    for bits, precision in precisions.items():
        rung = case.but(precision=precision)
        bounds.append(new_theta_errors(bounded(rung, real)))
        misses.append(distance(trained(subject, rung)["theta"], list(map(Fraction, float_theta))))
        all_within(
            misses[-1], bounds[-1] + float_bound, f"θ with {bits} fraction bits, from float,"
        )
        # A bound that did not shrink with the formats would make the line above say nothing.
        assert (bounds[-1] <= bounds[0] / 2 ** (bits - 8)).all()
    share("steps that come strictly closer", misses[-1].max() < misses[0].max(), at_least=0.5)


@clause("BOUND-5")
@for_all(calls(regimes=("roomy", "long", "float"), depths=(1,)), examples=40, exercised=0.3)
def test_gradient_noise_of_one_layer(subject, case):
    trace, case = subject.trace, cast_beforehand(case)
    premise(not expect(case).overflows)
    (real,) = expect(case, real=True).steps
    step = Offered(trace(**case)[0])
    names = ["weight_gradient", "bias_gradient"][: 1 + case["bias"]]
    errors = np.concatenate([distance(step[name][0], real[name][0]).ravel() for name in names])
    sizes = (
        largest_eigenvalue(case),
        np.linalg.norm(case["theta"]),
        Offered(step["log"])["output_error"],
    )
    within(np.linalg.norm(errors), gradient_noise(loop_of(case), *sizes), "gradient noise")


class Regression(NamedTuple):
    """One float layer on one batch, with its spectrum and its solution to 60 digits."""

    call: Call
    eigenvalues: list  # of one output's block of H, rising
    vectors: object  # a column each
    solution: object  # a column of [W row, b] for each output

    def __repr__(self) -> str:
        return repr(self.call)

    def modes(self, theta) -> np.ndarray:
        """θ − θ* in the eigenvectors: a row for each eigenvalue."""
        (inputs, outputs), bias = self.call["layers"], self.call["bias"]
        weight, biases = np.split(np.asarray(theta), [inputs * outputs])
        columns = np.vstack([weight.reshape(outputs, inputs).T, *([biases] if bias else [])])
        offset = REALS.matrix(columns.tolist()) - self.solution
        return np.array((self.vectors.T * offset).tolist(), dtype=object)

    @property
    def factors(self) -> np.ndarray:
        """What a step multiplies each mode by."""
        return np.array([1 - self.call["learning_rate"] * v for v in self.eigenvalues], object)


@st.composite
def regressions(draw, rates, steps):
    """`rates` draws η·λ_max."""
    inputs, outputs, bias = draw(st.integers(1, 4)), draw(st.integers(1, 3)), draw(st.booleans())
    batch, loss = draw(st.integers(16, 24)), draw(st.sampled_from(["mse", "half_sse"]))
    generator = np.random.default_rng([draw(st.integers(0, 2**32 - 1)), inputs, outputs, batch])
    x, y = generator.normal(size=(batch, inputs)), generator.normal(size=(batch, outputs))
    theta = generator.normal(size=(inputs + bias) * outputs)
    case = call(x, y, layers=[inputs, outputs], theta=theta, bias=bias, loss=loss, steps=steps)
    rows = REALS.matrix([[*row, *[1] * bias] for row in x.tolist()])
    gram = rows.T * rows
    eigenvalues, vectors = REALS.eigsy(gram * REAL.number(loss_factor(loop_of(case))) / batch)
    solution = REALS.inverse(gram) * rows.T * REALS.matrix(y.tolist())
    case = case.but(learning_rate=draw(rates) / float(max(eigenvalues)))
    return Regression(case, list(eigenvalues), vectors, solution)


def norm(modes) -> float:
    return float(np.linalg.norm(np.asarray(modes, dtype=float)))


def check_follows_the_linear_map(subject, regression: Regression):
    """BOUND-6. Returns d(0) and d(T) in the eigenvectors, and V."""
    case, run = regression.call, trained(subject, regression.call)
    loop, log, steps = loop_of(case), run["log"], case["steps"]
    before = np.append(norm(case["theta"]), log["weight_norm"][:-1])
    noise = gradient_noise(loop, float(regression.eigenvalues[-1]), before, log["output_error"])
    rounding = update_errors(loop, log["alpha"], log["gradient_norm"], log["weight_norm"]).total
    rho = float(max(abs(regression.factors)))
    drift = np.polyval(case["learning_rate"] * noise + rounding, rho)
    first, last = regression.modes(case["theta"]), regression.modes(run["theta"])
    predicted = first * regression.factors[:, None] ** steps
    within(norm(last - predicted), drift, "distance of θ from the linear map's")
    return first, last, drift


@clause("BOUND-6")
@for_all(regressions(st.floats(0.7, 1.85), steps=150), examples=20)
def test_float_training_converges_below_a_radius_of_one(subject, regression):
    premise(max(abs(regression.factors)) <= 0.9)
    first, last, drift = check_follows_the_linear_map(subject, regression)
    bound = 0.9**150 * norm(first) + drift
    premise(bound < norm(first) / 1e6)
    assert norm(last) <= bound


@clause("BOUND-7")
@for_all(regressions(st.floats(2.25, 4.0), steps=60), examples=20)
def test_float_training_diverges_along_the_top_eigenvector(subject, regression):
    first, last, drift = check_follows_the_linear_map(subject, regression)
    *others, top = (float(abs(factor)) ** 60 for factor in regression.factors)
    along, across = top * norm(first[-1]) - drift, max(others, default=0) * norm(first) + drift
    premise(along > 100 * max(norm(first), across))
    assert norm(last[-1]) >= along
    assert norm(last[:-1]) <= across
