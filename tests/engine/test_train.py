"""`fixloop.train` as a Python function: its arguments, its errors and its limits."""

import json
import tomllib
from importlib.resources import files

import numpy as np
import pytest

import fixloop
from fixloop.learners.datapaths.default import COUNTERS

X = np.random.default_rng(0).uniform(0, 4, (50, 4))
Y = X[:, :2] - X[:, 2:]
CALL = {"x": X, "y": Y, "layers": [4, 8, 2], "batch": 7, "steps": 60, "precision": "wide"}


def train(**changes):
    return fixloop.train(**{**CALL, **changes})


@pytest.mark.parametrize(
    ("options", "levels"),
    [({"log": "basic"}, {None}), ({"hessian_every": 9}, {None, "full", "hessian"})],
)
def test_the_log_has_the_fields_of_the_spec(options, levels):
    table = tomllib.loads((files("fixloop_spec") / "fields/ablation.toml").read_text("utf-8"))
    expected = {
        name.replace("NAME", counter): (60, 2) if "list" in field else (60,)
        for name, field in table["steps"].items()
        for counter in COUNTERS
        if field.get("level") in levels
    }
    assert {name: column.shape for name, column in train(**options).log.items()} == expected


def test_arguments_may_be_numpy_values_in_any_layout():
    other = train(
        x=np.asfortranarray(X),
        y=Y.tolist(),
        layers=np.array([4, 8, 2]),
        batch=np.int64(7),
        steps=np.int32(60),
        bias=np.True_,
        learning_rate=np.float64(0.05),
        precision=" Wide",
    )
    assert other.theta.tolist() == train().theta.tolist()


def test_settings_repeat_the_run():
    run = train(
        controller="loose_kappa_plus_throttle",
        precision={"preset": "tight", "layers": {1: {"weight": "fixed<12,3,RND,SAT>"}}},
    )
    assert fixloop.train(X, Y, **run.settings).theta.tolist() == run.theta.tolist()


@pytest.mark.parametrize("start", [{"seed": 7}, {"theta": np.linspace(-1, 1, 10)}])
def test_settings_hold_the_start_the_steps_and_the_logging(start):
    run = fixloop.train(X, Y, layers=[4, 2], steps=33, log="basic", log_every=5, **start)
    again = fixloop.train(X, Y, **json.loads(json.dumps(run.settings)))
    np.testing.assert_equal((again.theta, again.log), (run.theta, run.log))


@pytest.mark.parametrize(("rate", "warned"), [(0.0001, True), (0.001, False)])
def test_a_cast_that_moves_the_rate_by_over_5_percent_is_reported(caplog, rate, warned):
    train(learning_rate=rate, precision="wide", steps=1)
    assert ("0.0001 becomes 0.0001221" in caplog.text) == bool(caplog.text) == warned


def test_no_steps_give_the_cast_start_and_an_empty_log():
    run = train(layers=[4, 2], theta=np.full(10, 0.3), steps=0, precision="tight")
    assert run.theta.tolist() == [0.3125] * 10
    assert len(run.log["loss"]) == 0


def test_a_run_that_stops_says_so(caplog):
    run = train(precision="float", layers=[4, 2], learning_rate=1e6)
    assert run.stopped
    assert caplog.messages == [f"fixloop.train stopped at step {run.steps} on a non-finite value"]


@pytest.mark.parametrize("exponent", [-850, -660, -540, -310, -290, 0, 300, 480])
def test_norms_and_cosines_scale_with_the_weights_far_into_underflow(exponent):
    call = {"layers": [4, 2], "y": 0 * Y, "precision": "float", "steps": 1}
    plain, scaled = (train(theta=np.full(10, 2.0**power), **call).log for power in (0, exponent))
    for field in ("cosine", "budget_cosine"):
        assert scaled[field] == plain[field]
    for field in ("gradient_norm", "update_norm", "layer_gradient_norm", "layer_update_norm"):
        assert scaled[field] == plain[field] * 2.0**exponent


@pytest.mark.parametrize("size", [1, 2, 16, 17, 64, 65, 100, 1000, 4099])
@pytest.mark.parametrize("levels", [1, 2, 5, 10**6])
def test_percentiles_match_numpy_at_any_size_and_with_ties(size, levels):
    for seed in range(8):
        x = np.random.default_rng(seed).integers(levels, size=(size, 1)) - 1.0
        x = np.sort(x, axis=0) if seed % 2 else x
        log = fixloop.train(x, x, layers=[1, 1], theta=[1, 0], batch=size, steps=1).log
        found = [log[f"activation_p{p:02}"][0, 0] for p in (5, 50, 95)]
        assert found == pytest.approx(np.percentile(x, [5, 50, 95]), rel=1e-12, abs=1e-9)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"x": X[:, :3]}, r"x has shape \(50, 3\).* row of 4"),
        ({"x": X[:0], "y": Y[:0]}, "at least one row"),
        ({"y": Y[:9]}, "x has 50 rows, but y has 9"),
        ({"x": np.where(X[3, 1] == X, np.inf, X)}, r"x\[3, 1\] is inf"),
        ({"theta": np.zeros(3)}, "need 58 values"),
        ({"theta": np.full(58, np.nan)}, r"theta\[0\] is nan"),
        ({"layers": [4]}, "layers"),
        ({"layers": [4, 0, 2]}, "layers.1"),
        ({"loss": "mae"}, "loss"),
        ({"batch": 0}, "batch"),
        ({"steps": -1}, "steps"),
        ({"seed": -1}, "seed"),
        ({"log": "all"}, "log"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"learning_rate": 1e-6}, "rounds to zero"),
        ({"learning_rate": 9}, "overflows the rate format"),
        ({"precision": "wdie"}, "did you mean 'wide'"),
        ({"precision": {"wieght": "float"}}, "did you mean 'weight'"),
        ({"precision": {"rate": "ap_fixed<8,1>"}}, "cannot hold 1"),
        ({"precision": "ap_fixed<49,8>"}, "up to 48 bits"),
        ({"precision": {"layers": {2: {}}}}, "2 is no layer"),
        ({"precision": {"layers": {0: {"rate": "float"}}}}, "belongs to the network"),
        ({"controller": "dynamic_throttle"}, "did you mean 'dynamic_global_throttle'"),
        ({"controller": {"beta": 1}}, "'name' is missing"),
        ({"controller": {"name": "dynamic_global_throttle", "betta": 1}}, "did you mean 'beta'"),
        ({"controller": {"name": "dynamic_global_throttle", "alpha_min": 1e-9}}, "rounds to zero"),
        ({"controller": "global_static_kappa_scale", "theta": np.zeros(58)}, "give k_max"),
        ({"controller": {"name": "legacy_row_col_projection", "kappa": [1]}}, "1 values for 2"),
        ({"layers": [4] * 65 + [2]}, "limit of 64; use fewer layers"),
        ({"layers": [4, 10**9, 2]}, "use narrower layers"),
        ({"batch": 10**9}, "use a smaller batch"),
        ({"steps": 10**9}, "raise log_every"),
        ({"layers": [4, 400, 2], "hessian_every": 1}, "set hessian_every = 0"),
    ],
)
def test_bad_input_names_its_cause_in_one_line(changes, cause):
    with pytest.raises(fixloop.InputError, match=cause) as caught:
        train(**changes)
    assert "\n" not in str(caught.value)
