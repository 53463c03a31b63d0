"""firmware.md: the options of the default datapath, and the other datapaths."""

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, for_all, premise, share, words
from fixloop_conformance.harness.agreement import THETA, check_run, check_trace, trained
from fixloop_conformance.harness.calls import Call, call, layer_sizes
from fixloop_conformance.harness.datapath_calls import NO_CONTROLLER, runs
from fixloop_conformance.harness.laws import NAMES, controllers
from fixloop_conformance.harness.reference import learner_of, starts, vectors

STEERING = ("loss", "curvature", "instability", "alpha_least", "alpha_greatest", "alpha")
FIGURES = ("cosine", "budget_cosine", "gradient_norm", "activation_min", "activation_max")


def check_whole_run(subject, case):
    """θ, what steers it, and every count and pressure."""
    counters = learner_of(case).overflows if starts(case) else ()
    counted = [f"{kind}_{counter}" for kind in ("overflow", "rail") for counter in counters]
    totals = "stopped", "overflows", "total_lost"
    return check_run(subject, case, *THETA, *STEERING, *FIGURES, *counted, *totals)


def check_whole_run_that_may_overflow(subject, case):
    expected = check_whole_run(subject, case)
    share("runs that overflow", int(expected.overflows > 0), 1, at_least=0.2)


def check_tensors(subject, case):
    premise(starts(case))
    check_trace(subject, case, *learner_of(case).loop.design.tensors(True))


def small(datapath, layers=(1, 1), **changes):
    """One sample of ones, from θ = 1/2, under the datapath's own loss."""
    theta = [0.5] * sum(layer_sizes(layers, bias=False))
    case = call([[1]], [[1]], layers=list(layers), theta=theta, datapath=datapath, precision="wide")
    del case["loss"]
    return case.but(**changes)


@clause("FIRMWARE-1")
@pytest.mark.parametrize("name", ["enabol", "eclair", "lms"])
@for_all(
    lambda name: runs(name, regimes=("cramped", "snug", "uneven"), named_percent=30), examples=20
)
def test_roles_that_are_not_named_follow(subject, name, case):
    check_whole_run(subject, case)


@clause("FIRMWARE-1")
@pytest.mark.parametrize("precision", ["tight", "float", "ap_fixed<10,3>", "ap_fixed<30,3>"])
@pytest.mark.parametrize("name", ["enabol", "eclair", "lms"])
def test_presets_and_single_formats_serve_every_datapath(subject, name, precision):
    x, y = np.random.default_rng(0).normal(0, 2, (2, 4, 1))
    check_whole_run(subject, small(name, x=x, y=y, steps=4, precision=precision))


@clause("FIRMWARE-1")
def test_a_doubled_role_loses_fraction_bits_to_fit_48(subject):
    """`loss_t` is <48,16>, where e² = 2⁻³⁶ is lost. With 64 bits it would be kept."""
    case = small("enabol", y=np.array([[0.5 + 2**-18]]), precision="ap_fixed<32,8>")
    assert trained(subject, case)["log"]["loss"] == [0]
    assert trained(subject, case.but(y=np.array([[0.5 + 2**-15]])))["log"]["loss"] == [2**-31]


@clause("FIRMWARE-2")
@for_all(runs("default", controllers("none", "clip_norm")), examples=50)
def test_options_of_the_default_datapath(subject, case):
    check_whole_run_that_may_overflow(subject, case)


@clause("FIRMWARE-2")
@pytest.mark.parametrize(("reuse", "output"), [(1, 0), (2, 7), (3, 0)])
def test_reuse_reorders_a_sum_that_saturates(subject, reuse, output):
    case = call([[7, 7, -7]], [[0]], layers=[3, 1], theta=[1, 1, 1])
    case["precision"]["accumulator"] = words.word(4, 4)
    run = trained(subject, case.but(datapath={"name": "default", "reuse": reuse}))
    assert run["log"]["loss"] == [output**2 / 2]


@clause("FIRMWARE-2")
@pytest.mark.parametrize(("reuse", "output"), [([2, 1], 0), ([1, 2], 7)])
def test_each_layer_may_have_its_own_reuse(subject, reuse, output):
    case = call([[7]], [[0]], layers=[1, 3, 1], theta=[1, 1, 1, 1, 1, -1])
    case["precision"]["accumulator"] = words.word(4, 4)
    run = trained(subject, case.but(datapath={"name": "default", "reuse": reuse}))
    assert run["log"]["loss"] == [output**2 / 2]


@clause("FIRMWARE-2")
def test_a_delayed_update_comes_that_many_steps_late(subject):
    """θ starts at 0 and stays there for three steps, so each of them computes Δ = 1/4."""
    case = call([[1]], [[1]], layers=[1, 1], theta=[0], learning_rate=0.25)
    late = case.but(datapath={"name": "default", "delay": 2})
    thetas = [trained(subject, late.but(steps=steps))["theta"][0] for steps in range(1, 7)]
    assert thetas == [0, 0, 0.25, 0.5, 0.75, 0.9375]


@clause("FIRMWARE-3")
@for_all(runs("enabol"), examples=50)
def test_enabol(subject, case):
    check_whole_run_that_may_overflow(subject, case)


@clause("FIRMWARE-3")
@for_all(runs("enabol", controllers(*NAMES), ("roomy", "snug", "uneven")), examples=30)
def test_enabol_under_any_controller(subject, case):
    check_whole_run(subject, case)


@clause("FIRMWARE-3")
@for_all(runs("enabol"), examples=12)
def test_the_tensors_of_enabol(subject, case):
    check_tensors(subject, case)


@clause("FIRMWARE-3")
def test_an_absent_bias_turns_to_one(subject):
    """With x = 0 only b can learn. Its first update is 1.5, which `ap_uint<1>` makes 1."""
    case = small("enabol", x=np.zeros((1, 1)), y=np.full((1, 1), 3.0), steps=2)
    assert trained(subject, case)["log"]["loss"].tolist() == [3**2 / 2, 2**2 / 2]


def throttled_runs(name):
    table = controllers(
        "enabol_table", reset=["never", "never", "batch_start"], chi=[0.1, 0.5, 1.5]
    )
    return runs(name, table, ("roomy", "roomy", "snug", "snug", "uneven", "mixed", "long"), 80)


@clause("FIRMWARE-4")
@pytest.mark.parametrize("name", ["enabol", "default", "lms"])
@for_all(throttled_runs, examples=25)
def test_the_table_throttle(subject, name, case):
    scales = [step["log"]["alpha"] for step in check_whole_run(subject, case).steps]
    share("steps that are throttled", sum(alpha < 1 for alpha in scales), len(scales), at_least=0.1)


@clause("FIRMWARE-4")
@pytest.mark.parametrize(
    ("settings", "alpha"),
    [
        ({"reset": "batch_start", "chi": 0.01}, 1),
        ({"chi": 0.5}, 0.5),
        ({"chi": 0.499}, 0.375),
        ({"chi": 0.01}, 1 / 32),
        ({"chi": 0.5, "alpha_min": 0.75}, 0.5),
        ({"chi": 0.01, "sensor": "moved"}, 0),
        ({"chi": 0.25, "sensor": "moved"}, 0.5),
        ({"chi": 0.5, "order": 1, "k_alpha": 0.5}, 0.75),
    ],
    ids=str,
)
def test_the_tables_pick(subject, settings, alpha):
    """G goes from −1/2 to −1/4. So left = 1/64, and P is 1/64 if proposed and 1/16 if moved."""
    controller = {"name": "enabol_table", "reset": "never"} | settings
    run = trained(subject, small("default", loss="half_sse", steps=2, controller=controller))
    assert run["log"]["alpha"].tolist() == [1, alpha]


@clause("FIRMWARE-5")
@for_all(runs("eclair"), examples=50)
def test_eclair(subject, case):
    check_whole_run_that_may_overflow(subject, case)


@clause("FIRMWARE-5")
@for_all(runs("eclair"), examples=12)
def test_the_tensors_of_eclair(subject, case):
    check_tensors(subject, case)


@clause("FIRMWARE-6")
@for_all(runs("lms", st.one_of(NO_CONTROLLER, controllers(*NAMES))), examples=40)
def test_lms(subject, case):
    check_whole_run_that_may_overflow(subject, case)


@clause("FIRMWARE-6")
@for_all(runs("lms"), examples=12)
def test_the_tensors_of_lms(subject, case):
    check_tensors(subject, case)


@clause("FIRMWARE-1", "FIRMWARE-2", "FIRMWARE-3", "FIRMWARE-4", "FIRMWARE-5", "FIRMWARE-6")
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("enabol", {"precision": {"layers": {"0": {"alpha_t": "float"}}}}),
        ("lms", {"precision": {"weight_t": "float"}}),
        ("default", {"datapath": {"name": "default", "delay": 65}}),
        ("default", {"datapath": {"name": "default", "hidden": "relu"}}),
        ("enabol", {"batch": 3}),
        ("enabol", {"loss": "mse"}),
        ("enabol", {"controller": {"name": "enabol_table", "order": 2}}),
        ("eclair", {"batch": 2}),
        ("eclair", {"controller": {"name": "clip_norm"}}),
        ("lms", {"batch": 2}),
        ("lms", {"layers": [1, 1, 1], "theta": np.ones(2)}),
    ],
    ids=str,
)
def test_what_a_datapath_rules_out_is_refused(subject, name, changes):
    trained(subject, small(name))
    with pytest.raises(ValueError):  # noqa: PT011  the spec fixes no wording
        subject.train(**small(name).but(**changes))


# The runs named `rosetta` need a file of the project's examples.
GOLDEN = [line for line in vectors("firmware.jsonl") if not line["name"].startswith("rosetta")]


@clause("FIRMWARE-7")
@pytest.mark.parametrize("line", GOLDEN, ids=lambda line: line["name"])
def test_golden_runs_of_firmware(subject, line):
    case = Call({key: value for key, value in line.items() if key not in ("name", "expected")})
    arrays = {name: np.array(case[name], dtype=float) for name in ("x", "y", "theta")}
    run, expected = trained(subject, case.but(**arrays)), line["expected"]
    np.testing.assert_array_equal(run["theta"], expected["theta"], err_msg="θ")
    if "alpha" in expected:
        np.testing.assert_array_equal(run["log"]["alpha"], expected["alpha"], err_msg="α")
    if "sample_loss" in expected:
        # These sums are exact in binary64, so their order cannot matter.
        losses = np.reshape(expected["sample_loss"], (-1, case["batch"])).mean(axis=1)
        np.testing.assert_array_equal(run["log"]["loss"], losses, err_msg="loss")
