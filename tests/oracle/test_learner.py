"""What the golden vectors leave out: wide words, the real-valued mode, void steps, refusals."""

import math
import random
import tomllib
from fractions import Fraction
from importlib.resources import files

import pytest

from fixloop_oracle import controllers, formats, precision
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.formats import FLOAT, Fixed
from fixloop_oracle.learner import Learner, train
from fixloop_oracle.loop import Loop

draw = random.Random(1).uniform
X = [[draw(-1, 1) for _ in range(3)] for _ in range(5)]
Y = [[draw(-1, 1) for _ in range(2)] for _ in range(5)]
THETA = [draw(-1, 1) for _ in range(20)]
NETWORK = {"layers": [3, 3, 2], "learning_rate": 0.25, "batch": 2}


def run(**changes):
    return train(X, Y, **{"theta": THETA, "steps": 6} | NETWORK | changes)


def gap(one, other):
    return max(abs(a - b) for a, b in zip(one.theta, other.theta, strict=True))


@pytest.mark.parametrize("fraction_bits", [40, 70, 150])
def test_wide_words_keep_every_bit(fraction_bits):
    fixed = run(precision=f"ap_fixed<{fraction_bits + 8},8,AP_RND,AP_SAT>")
    lsb = Fraction(1, 2**fraction_bits)
    assert max(value.denominator for value in fixed.theta) == 1 / lsb
    assert 0 < gap(fixed, run(real=True)) < 100 * lsb


@pytest.mark.parametrize("controller", controllers.laws())
def test_every_law_runs_real_valued_close_to_float(controller):
    real, binary64 = (run(controller=controller, real=real) for real in (True, False))
    assert real.steps == binary64.steps == 6
    assert 0 < gap(real, binary64) < 1e-12


def test_the_real_valued_mode_ignores_formats():
    assert run(real=True, precision="tight").theta == run(real=True).theta


@pytest.mark.parametrize(("log", "hessian_every"), [("full", 2), ("basic", 0)])
def test_a_log_holds_the_fields_of_its_level(log, hessian_every):
    table = tomllib.loads((files("fixloop_spec") / "fields" / "ablation.toml").read_text("utf-8"))
    wanted = {
        name for name, field in table["steps"].items() if hessian_every or "level" not in field
    }
    found = run(log=log, hessian_every=hessian_every)
    assert set(found.log) == {it.replace("NAME", name) for it in wanted for name in found.overflows}


@pytest.mark.parametrize("real", [False, True])
def test_a_void_step_stops_the_run_and_leaves_no_trace(real):
    diverged = run(learning_rate=1e3, steps=400, real=real, layers=[3, 2], theta=THETA[:8])
    before = run(learning_rate=1e3, steps=diverged.steps, real=real, layers=[3, 2], theta=THETA[:8])
    assert diverged.stopped
    assert not before.stopped
    assert (diverged.theta, diverged.log) == (before.theta, before.log)


def test_a_run_carries_on_from_its_state():
    loop = Loop.build(
        **NETWORK, precision="wide", controller={"name": "margin_throttle", "order": 2}
    )
    first, second = Learner(loop, THETA), Learner(loop, THETA)
    first.advance(X, Y, 3)
    second.state = first.state
    assert second.advance(X, Y, 3) == first.advance(X, Y, 3)


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("Fixed< 16, 6, rnd, sat >", Fixed(16, 6, True, "AP_RND", "AP_SAT")),
        ("ufixed<4,-2>", Fixed(4, -2, False)),
        ("ac_fixed<8,3,false,AC_RND_CONV>", Fixed(8, 3, False, "AP_RND_CONV")),
        ("ap_uint<5>", Fixed(5, 5, False, "AP_TRN_ZERO")),
        ("FLOAT", FLOAT),
    ],
)
def test_spellings(text, format):
    assert formats.parse_format(text) == formats.parse_format(str(format)) == format


def test_roles_follow_after_a_layer_overrides_them():
    spec = {
        "activation": "fixed<8,4>",
        "layers": {"0": {"activation": "fixed<6,3>"}, 1: {"weight": "fixed<5,1>"}},
    }
    first, second = precision.resolve(spec, 2)
    assert (first["input"], first["activation"]) == (Fixed(8, 4), Fixed(6, 3))
    assert (first["bias"], second["bias"]) == (FLOAT, Fixed(5, 1))


@pytest.mark.parametrize(
    "changes",
    [
        {"precision": "ap_fixed<8,4,AP_RND,AP_WRAP_SM>"},
        {"precision": "ap_fixed<8,4,AP_RND,AP_WRAP,1>"},
        {"precision": "ap_fixed<0,0>"},
        {"precision": {"layers": {0: {"rate": "float"}}}},
        {"precision": {"layers": {2: {}}}},
        {"precision": {"rate": "ap_fixed<8,1>"}},
        {"precision": "wide", "learning_rate": 1e-9},
        {"precision": "wide", "learning_rate": 9},
        {"precision": "wide", "controller": {"name": "dynamic_global_throttle", "alpha_min": 1e-9}},
        {"controller": "global_static_kappa_scale", "theta": [0] * 20},
        {"controller": {"name": "none", "beta": 1}},
        {"controller": "nonesuch"},
        {"theta": [math.nan] * 20},
        {"theta": THETA[1:]},
    ],
    ids=str,
)
def test_refusals(changes):
    with pytest.raises(Refusal):
        run(**changes)
