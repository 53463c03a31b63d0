"""logs.md: counts, figures, and that logging changes nothing."""

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, for_all, share
from fixloop_conformance.harness.agreement import THETA, check_run, check_same_run, trained
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.laws import THROTTLE, controllers
from fixloop_conformance.harness.words import EVERY, MODE_PAIRS, MOSTLY_CRAMPED, ROLES, word
from fixloop_oracle.loop import COUNTERS

LAWS = controllers("none", THROTTLE)
CRAMPED_RUNS = calls(
    regimes=("cramped", "cramped", "snug", "odd", "uneven"), steps=(1, 2), controllers=LAWS
)
NORMS = [
    f"{scope}{name}_norm" for scope in ("", "layer_") for name in ("weight", "gradient", "update")
]
SPREADS = [
    f"{tensor}_{figure}"
    for tensor in ("activation", "gradient")
    for figure in ("min", "max", "p05", "p50", "p95")
]


OVERFLOWS = ["overflows", *(f"overflow_{name}" for name in COUNTERS)]


@clause("LOG-1")
@for_all(CRAMPED_RUNS, examples=45)
def test_overflow_counts(subject, case):
    share("runs that overflow", check_run(subject, case, *OVERFLOWS).overflows > 0, at_least=0.3)


@st.composite
def one_narrow_role(draw, counter):
    """Cramped formats starve the later tensors. Here all the others have room."""
    roomy = calls(regimes=("roomy",), depths=(1, 2), steps=(2,), learning_rates=(0.5, 1.0))
    case = draw(roomy.filter(lambda case: case["bias"] or counter != "bias"))
    narrow = word(
        draw(st.integers(4, 9)), draw(st.integers(-2, 0)), *draw(st.sampled_from(MODE_PAIRS))
    )
    roles = {role: case["precision"][role] for role in ROLES}
    roles["gradient" if counter == "delta" else counter] = narrow
    # δ shares G's format, so only inputs above 1 can carry G past it.
    return case.but(precision=roles, x=case["x"] * (4 if counter == "gradient" else 1))


@clause("LOG-1", "LOG-3")
@pytest.mark.parametrize("counter", COUNTERS)
@for_all(one_narrow_role, examples=12)
def test_each_counter_and_its_rail_pressure(subject, counter, case):
    expected = check_run(subject, case, *OVERFLOWS, f"rail_{counter}", *THETA)
    share(
        f"runs in which {counter} overflows",
        expected.total(f"overflow_{counter}") > 0,
        at_least=0.08,
    )


@clause("LOG-2")
@for_all(calls(regimes=MOSTLY_CRAMPED, steps=(1, 3), depths=(1, 2), controllers=LAWS), examples=60)
def test_lost_updates(subject, case):
    fields = ("lost_updates", "layer_lost_updates", "active_gradients", "total_lost")
    expected = check_run(subject, case, *fields)
    share("runs that lose an update", expected.learner.lost_updates > 0, at_least=0.15)


@clause("LOG-3")
@for_all(CRAMPED_RUNS, examples=45)
def test_rail_pressure(subject, case):
    fields = [f"rail_{name}" for name in COUNTERS]
    share(
        "runs that press a rail", check_run(subject, case, *fields).total(*fields) > 0, at_least=0.3
    )


@clause("LOG-3")
@pytest.mark.parametrize("signed", [True, False])
def test_rail_pressure_starts_at_exactly_95_percent(subject, signed):
    roles = dict.fromkeys(ROLES, "float") | {"input": word(8, 8, signed=signed)}
    case = call([range(-130, 260)], [[0]], layers=[390, 1], theta=np.zeros(390), precision=roles)
    (step,) = check_run(subject, case, "rail_input").steps
    # Signed: −130 to −122, and 121 to 259. Unsigned: 243 to 259, as a rail at 0 does not count.
    assert step["log"]["rail_input"] == [(9 + 139 if signed else 17) / 390]


@clause("LOG-3")
def test_the_updates_pressure_is_that_of_the_scaled_update(subject):
    case = call([[1]], [[9]], layers=[1, 1], theta=[0], controller={"name": "clip_norm"})
    case = case.but(precision=case["precision"] | {"update": word(8, 2)})
    (step,) = check_run(subject, case, "rail_update").steps
    assert (step["log"]["overflow_update"], step["log"]["rail_update"]) == ([1], [0])


@clause("LOG-4")
@for_all(calls(regimes=EVERY, steps=(1, 2)), examples=40)
def test_norms(subject, case):
    check_run(subject, case, "output_error", *NORMS)


@clause("LOG-4")
@for_all(calls(regimes=EVERY, steps=(2, 3), depths=(1, 2)), examples=40)
def test_ranges_and_percentiles(subject, case):
    check_run(subject, case, *SPREADS)


@clause("LOG-4")
@pytest.mark.parametrize("format", ["float", word(6, 3)])
def test_percentiles_of_long_tensors_that_jump_between_steps(subject, format):
    """A search that starts from the last step's percentile has far to go, or many ties to pass."""
    generator = np.random.default_rng(1)
    x = np.concatenate(
        [generator.normal(m, s, (70, 1)) for m, s in [(0, 1), (3, 0.1), (-2, 2), (0, 0)]]
    )
    case = call(x, x.repeat(3, axis=1), layers=[1, 3], theta=[1, -0.5, 0.25], batch=70, steps=6)
    check_run(subject, case.but(learning_rate=0.125, precision=format), *SPREADS)


LOGGING = st.fixed_dictionaries(
    {
        "log": st.sampled_from(["basic", "full"]),
        "log_every": st.sampled_from([3, 1, 2, 50]),
        "hessian_every": st.sampled_from([0, 1, 4]),
    }
)
LONGER_RUNS = calls(regimes=EVERY, steps=(7,), depths=(1, 2), controllers=LAWS, lanes=False)


@clause("LOG-5")
@for_all(st.tuples(LONGER_RUNS, LOGGING), examples=40)
def test_logging_changes_no_result(subject, drawn):
    case, logging = drawn
    rows = slice(None, None, logging["log_every"])
    check_same_run(trained(subject, case), trained(subject, case.but(**logging)), rows)
