"""The exported C++, compiled on the real headers, gives the engine's bits."""

import json
import re
import subprocess
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from firmware.jobs import make_job
from firmware.toolchain import require_compiler, simulate
from fixloop.engine.loop import Loop
from fixloop.firmware.codes import code_files
from fixloop.firmware.export import export, load_export
from fixloop.firmware.job import Job, Phase
from fixloop.firmware.trace import places
from fixloop.firmware.trace_text import read_trace
from fixloop.firmware.verify import verify
from fixloop.formats.fixed import OVERFLOWS, ROUNDINGS, Format
from fixloop.formats.roles import NETWORK_ROLES
from fixloop.formats.roles import STANDARD_ROLES as ROLES
from fixloop.learners.controllers.registry import CONTROLLERS

LAYER_ROLES = [role for role in ROLES if role not in NETWORK_ROLES]
ROSETTA = f"{Path(__file__).parents[2]}/examples/datapaths/rosetta.py:step"
AWKWARD = {
    "input": "ap_ufixed<9,3,AP_RND_INF,AP_SAT>",
    "target": "ap_fixed<1,1,AP_RND,AP_SAT_SYM>",
    "weight": "ap_fixed<48,3,AP_RND_CONV,AP_SAT_SYM>",
    "bias": "ap_fixed<3,-20,AP_RND,AP_SAT>",  # wholly below the LSB of its accumulator
    "accumulator": "ap_fixed<20,4,AP_RND_ZERO,AP_WRAP>",
    "activation": "ap_fixed<33,4,AP_TRN_ZERO,AP_SAT_ZERO>",
    "gradient": "ap_fixed<12,-1,AP_RND_MIN_INF,AP_SAT>",
    "batch_accumulator": "ap_fixed<48,6,AP_TRN,AP_SAT>",
    "update": "ap_fixed<31,-2,AP_RND_INF,AP_WRAP>",
    "rate": "ap_ufixed<40,1,AP_RND_CONV,AP_SAT>",
    "layers": {
        1: {
            "gradient": "ap_fixed<48,4,AP_RND_CONV_ODD>",
            "activation": "ap_ufixed<7,2,AP_RND,AP_SAT>",
        },
        2: {"weight": "ap_fixed<10,2,AP_TRN_ZERO,AP_SAT>", "bias": "ap_int<3>"},
    },
}
TIGHT_RAIL = {"name": "loose_kappa_plus_throttle", "k_max": 2.0}


def assert_bench_agrees(job, folder, *flags, reference="engine"):
    export(job, folder)
    trace = read_trace(simulate(folder, *flags), job.loop, job.steps)
    assert (len(trace.series), len(trace.steps)) == (len(places(job.loop)), job.steps)
    for source in (job, load_export(folder)):
        result = verify(source, trace, reference)
        assert result.passed, f"{result.outcome()}\n{job.loop.as_dict()}"
    return {str(series.place): series.values for series in trace.series}


@pytest.mark.nightly
def test_awkward_formats_with_overrides_in_a_deep_network(tmp_path):
    job = make_job(layers=[3, 6, 5, 3], batch=7, precision=AWKWARD, controller=TIGHT_RAIL)
    values = assert_bench_agrees(job, tmp_path, "-std=c++14", reference="oracle")
    assert all(np.ptp(values[f"weight_update.{layer}"]) > 0 for layer in range(3))


@pytest.mark.nightly
def test_a_float_rate_with_a_spectral_rail(tmp_path):
    controller = TIGHT_RAIL | {"gain_norm": "spectral", "k_max": 1.0}
    job = make_job(precision="ap_fixed<40,5>", controller=controller, bias=False, loss="half_sse")
    assert assert_bench_agrees(job, tmp_path)["alpha"].min() < 1


@pytest.mark.nightly
def test_flags_that_invite_fused_multiply_adds_change_nothing(tmp_path):
    job = make_job(layers=[4, 3], precision="ap_fixed<48,6,AP_RND,AP_SAT>", steps=100)
    assert_bench_agrees(job, tmp_path, "-O2", "-march=native", "-ffp-contract=fast")


@pytest.mark.nightly
def test_the_streaming_throttle_in_and_out_of_its_dead_zone(tmp_path):
    controller = {"name": "streaming_throttle", "chi": 0.05}
    job = make_job(precision="tight", controller=controller, learning_rate=0.5, steps=200)
    values = assert_bench_agrees(job, tmp_path)
    moved = np.diff(values["weight.1"], axis=0).any(axis=1)
    assert 0.05 < moved.mean() < 0.95


@pytest.mark.nightly
def test_the_shift_throttle_on_one_sample(tmp_path):
    job = make_job(controller={"name": "shift_throttle", "chi": 0.2}, batch=1)
    assert np.ptp(assert_bench_agrees(job, tmp_path)["alpha"]) > 0


ENABOL = {"datapath": "enabol", "batch": 2, "controller": {"name": "enabol_table", "chi": 0.1}}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The bench of an all-fixed learner, which has passed."""
    folder = tmp_path_factory.mktemp("built")
    assert np.ptp(assert_bench_agrees(make_job(**ENABOL), folder)["alpha"]) > 0
    return folder


def run_elsewhere(built, folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return subprocess.run([built / "sim"], cwd=folder, capture_output=True, text=True)


def test_a_built_bench_runs_other_data_weights_and_counts(built, tmp_path):
    job = make_job(seed=1, steps=31, rows=5, gain=100, **ENABOL)
    files = code_files(job, every=7) | {"export.json": (built / "export.json").read_text()}
    assert run_elsewhere(built, tmp_path, files).returncode == 0
    trace = read_trace(tmp_path / "trace" / "trace.txt", job.loop, job.steps)
    assert list(trace.steps) == [0, 7, 14, 21, 28]
    assert verify(job, trace).passed
    assert verify(load_export(tmp_path), trace).passed


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("targets.txt", "1 2", "has too few codes"),
        ("counts.txt", "20 0\n17 20", "expected STEPS EVERY"),
        ("counts.txt", "20 1\n17 10", "expected STEPS EVERY"),
        ("counts.txt", "20 1\n17 21", "its phases have more steps"),
    ],
)
def test_a_failed_bench_leaves_no_earlier_trace_to_pass(built, tmp_path, name, text, message):
    assert run_elsewhere(built, tmp_path, code_files(make_job(**ENABOL))).returncode == 0
    rerun = run_elsewhere(built, tmp_path, {name: text})
    assert rerun.returncode == 2
    assert rerun.stderr.startswith(f"{name}: {message}")
    assert "end" not in (tmp_path / "trace" / "trace.txt").read_text().split()


ONE_LAYER = {"layers": [3, 1], "batch": 1, "controller": "none"}
ALL_FIXED = {
    "shift": {"controller": "shift_throttle"},
    "default": {"controller": "none"},
    "float rate": {"controller": "none", "precision": "ap_fixed<18,6>"},
    "options": {
        "controller": "none",
        "datapath": {"name": "default", "sums": "fused", "reuse": 2, "subtract": True, "delay": 2},
    },
    "enabol": ENABOL,
    "enabol without biases": ENABOL
    | {"bias": False, "controller": {"name": "enabol_table", "sensor": "moved", "order": 1}},
    "eclair": {
        "datapath": "eclair",
        "batch": 1,
        "controller": "none",
        "precision": {"preset": "wide", "target": "ap_fixed<16,6>"},
    },
    "lms": ONE_LAYER | {"datapath": "lms"},
    "rosetta": ONE_LAYER | {"datapath": ROSETTA, "bias": False},
}


@pytest.mark.parametrize("name", ALL_FIXED)
def test_an_all_fixed_learner_has_no_floating_point_heap_or_library_call(tmp_path, name):
    export(make_job(**ALL_FIXED[name]), tmp_path)
    files = "training.cpp", "training.h", "config.h", "arithmetic.h"
    text = "".join((tmp_path / it).read_text() for it in files)
    assert set(re.findall(r'#include "(.*)"', text)) == set(files[1:])
    assert not re.findall(r"\b(?:double|float|new|malloc)\b", text)
    type_traits = {"conditional_t", "decay_t", "integral_constant"}
    assert set(re.findall(r"std::(\w+)", text)) == type_traits


def awkward_names(t, x, y):
    """Its loss reads y uncast, and C++ has its own use for its names."""
    t.role("size", follows="input")
    t.role("int", follows="accumulator")
    w = t.parameter("weight", "int")
    a = t.network.cast("size", x, "state")
    output = t.mac("int", a, w.T, "NULL")
    t.output(output)
    error = t.network.cast("int", output - t.cast("int", y, "target"), "for")
    count = t.state("int", name="_", start=1.5)
    count = t.assign(count, count + t.random((1, 1), 2))
    step = t.network.divide("int", error * a, t.square_root("int", count), "sum")
    t.assign(w, w - t.rate("int") * t.network.cast("float32", step * 0.1, "errno"))


@pytest.mark.nightly
def test_a_users_own_datapath_with_awkward_names(tmp_path):
    job = make_job(**ONE_LAYER, datapath=awkward_names, bias=False)
    export(job, tmp_path)
    trace = read_trace(simulate(tmp_path, "-Wall"), job.loop, job.steps)
    traced = {str(series.place) for series in trace.series}
    assert {*map(str, places(job.loop))} - traced == {"loss"}
    assert verify(job, trace).passed
    assert verify(load_export(tmp_path), trace).passed


@pytest.mark.nightly
@pytest.mark.parametrize("name", ALL_FIXED)
def test_every_datapath(tmp_path, name):
    assert_bench_agrees(make_job(steps=100, **ALL_FIXED[name]), tmp_path)


@pytest.mark.nightly
@pytest.mark.parametrize(
    "settings",
    [
        {"activation": "tanh", "optimizer": "adam", "weight_rounding": "stochastic"},
        {"loss": "cross_entropy", "optimizer": "momentum", "weight_rounding": "residual"},
        {"precision": {"preset": "wide", "update": "float", "accumulator": "float32"}},
    ],
    ids=str,
)
def test_tables_optimizers_roundings_and_floating_roles(tmp_path, settings):
    job = make_job(controller="none", steps=50, **settings)
    one_hot = (it._replace(y=np.eye(2)[it.y.argmax(axis=1)]) for it in job.phases)
    assert_bench_agrees(replace(job, phases=tuple(one_hot)), tmp_path)


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_a_missing_compiler_skips_but_not_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=r"g\+\+") as raised:
        require_compiler()
    assert raised.type is outcome.Exception


@pytest.mark.nightly
@pytest.mark.parametrize("name", CONTROLLERS)
def test_every_controller(tmp_path, name):
    assert_bench_agrees(make_job(controller=name, steps=200, learning_rate=0.4, gain=8), tmp_path)


@pytest.mark.nightly
def test_a_float_alpha_far_below_every_lsb(tmp_path):
    controller = {"name": "dynamic_global_throttle", "beta": 1e200, "alpha_min": 0}
    job = make_job(precision="ap_fixed<48,5>", controller=controller)
    assert 0 < assert_bench_agrees(job, tmp_path)["alpha"].min() < 1e-150


GOLDEN = (files("fixloop_spec") / "vectors" / "loops.jsonl").read_text().splitlines()


@pytest.mark.nightly
@pytest.mark.parametrize("run", [*map(json.loads, GOLDEN)], ids=lambda run: run["name"])
def test_golden_runs(tmp_path, run):
    x, y, theta = (np.array(run.pop(key), float) for key in ("x", "y", "theta"))
    name, steps, expected = run.pop("name"), run.pop("steps"), run.pop("expected")
    job = Job(name, Loop.build(**run), theta, (Phase(x, y, steps),))
    alpha = assert_bench_agrees(job, tmp_path)["alpha"] * job.loop.precision[0]["rate"].lsb
    assert alpha.ravel().tolist() == expected["alpha"]


def random_format(rng):
    width = rng.choice([*range(1, 49), 31, 32, 33, 48, 48])
    integer = rng.integers(1, 7) if rng.random() < 0.8 else rng.integers(-8, width + 4)
    modes = str(rng.choice(ROUNDINGS)), str(rng.choice(OVERFLOWS))
    return Format(int(width), int(integer), bool(rng.random() < 0.85), *modes)


def random_job(seed):
    rng = np.random.default_rng(seed)
    layers = rng.integers(1, 8, rng.integers(2, 6)).tolist()
    precision = {role: random_format(rng) for role in ROLES}
    precision["layers"] = {
        layer: {str(role): random_format(rng) for role in rng.choice(LAYER_ROLES, 2)}
        for layer in range(len(layers) - 1)
    }
    rate = Format(int(rng.integers(10, 49)), 2, bool(rng.integers(2)), str(rng.choice(ROUNDINGS)))
    precision["rate"] = rate if rng.random() < 0.8 else "float"
    controller = {"name": str(rng.choice(list(CONTROLLERS)))}
    if "kappa" in controller["name"]:
        controller |= {"k_max": 1.5, "gain_norm": str(rng.choice(["row_l1", "spectral"]))}
    return make_job(
        seed,
        steps=40,
        layers=layers,
        bias=bool(rng.integers(2)),
        loss=str(rng.choice(["mse", "half_sse"])),
        batch=int(rng.integers(1, 20)),
        learning_rate=rng.uniform(0.02, 0.9),
        precision=precision,
        controller=controller,
    )


@pytest.mark.nightly
@pytest.mark.parametrize("seed", range(60))
def test_random_formats_and_shapes(tmp_path, seed):
    assert_bench_agrees(random_job(seed), tmp_path)
