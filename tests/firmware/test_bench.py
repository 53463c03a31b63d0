"""The exported C++, compiled on the real headers, gives the engine's bits."""

import json
import subprocess
from importlib.resources import files

import numpy as np
import pytest

from firmware.jobs import make_job
from firmware.toolchain import require_compiler, simulate
from fixloop.engine.loop import Loop
from fixloop.firmware.export import export, load_export
from fixloop.firmware.job import Job, Phase
from fixloop.firmware.source import LAWS, LAYER_ROLES
from fixloop.firmware.trace import places
from fixloop.firmware.trace_text import read_trace
from fixloop.firmware.verify import verify
from fixloop.formats.fixed import OVERFLOWS, ROUNDINGS, Format
from fixloop.formats.roles import STANDARD_ROLES as ROLES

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
        1: {"gradient": "ap_fixed<48,4>", "activation": "ap_ufixed<7,2,AP_RND,AP_SAT>"},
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


def test_awkward_formats_with_overrides_in_a_deep_network(tmp_path):
    job = make_job(layers=[3, 6, 5, 3], batch=7, precision=AWKWARD, controller=TIGHT_RAIL)
    values = assert_bench_agrees(job, tmp_path, "-std=c++14", reference="oracle")
    assert all(np.ptp(values[f"weight_update.{layer}"]) > 0 for layer in range(3))


def test_a_float_rate_with_a_spectral_rail(tmp_path):
    controller = TIGHT_RAIL | {"gain_norm": "spectral", "k_max": 1.0}
    job = make_job(precision="ap_fixed<40,5>", controller=controller, bias=False, loss="half_sse")
    assert assert_bench_agrees(job, tmp_path)["alpha"].min() < 1


def test_flags_that_invite_fused_multiply_adds_change_nothing(tmp_path):
    job = make_job(layers=[4, 3], precision="ap_fixed<48,6,AP_RND,AP_SAT>", steps=100)
    assert_bench_agrees(job, tmp_path, "-O2", "-march=native", "-ffp-contract=fast")


def test_the_streaming_throttle_in_and_out_of_its_dead_zone(tmp_path):
    controller = {"name": "streaming_throttle", "chi": 0.05}
    job = make_job(precision="tight", controller=controller, learning_rate=0.5, steps=200)
    values = assert_bench_agrees(job, tmp_path)
    moved = np.diff(values["weight.1"], axis=0).any(axis=1)
    assert 0.05 < moved.mean() < 0.95


def test_a_failed_bench_leaves_no_earlier_trace_to_pass(tmp_path):
    job = make_job(layers=[2, 1], controller="none")
    export(job, tmp_path, every=7)
    path = simulate(tmp_path)
    assert read_trace(path, job.loop, job.steps).steps == [0, 7, 14]
    (tmp_path / "targets.txt").write_text("1 2")
    rerun = subprocess.run(["./sim"], cwd=tmp_path, capture_output=True, text=True)
    assert (rerun.returncode, rerun.stderr) == (2, "targets.txt: has too few codes\n")
    assert "end" not in path.read_text().split()


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_a_missing_compiler_skips_but_not_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=r"g\+\+") as raised:
        require_compiler()
    assert raised.type is outcome.Exception


@pytest.mark.nightly
@pytest.mark.parametrize("name", LAWS)
def test_every_exportable_controller(tmp_path, name):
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
    controller = {"name": str(rng.choice(list(LAWS)))}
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
