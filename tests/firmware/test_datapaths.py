"""Traces of every datapath, real firmware's among them, and the datapath as a cause."""

import json
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from firmware.jobs import check, make_job, trace_lines
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.changes import standard_roles
from fixloop.firmware.job import Job, Phase, theta_parts
from fixloop.firmware.loading import load_trace
from fixloop.firmware.origin import Origin
from fixloop.firmware.verify import verify
from fixloop.formats.fixed import parse_format
from fixloop.learners.datapaths import default
from fixloop.learners.datapaths.registry import DATAPATHS
from fixloop.settings import Settings

ROOT = Path(__file__).parents[2]
ROSETTA = ROOT / "examples" / "datapaths" / "rosetta.py"
GOLDEN = [
    json.loads(line)
    for line in (files("fixloop_spec") / "vectors" / "firmware.jsonl").read_text().splitlines()
]
PLAIN = {"layers": [3, 2], "batch": 1, "controller": "none", "steps": 12}
ROSETTA_RUN = PLAIN | {"bias": False, "datapath": f"{ROSETTA}:step"}
TOWARD_ZERO = "ap_fixed<10,4,AP_TRN_ZERO,AP_SAT>"  # under which the order of casts shows


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """These runs are too short to repay compiling each of their programs."""
    monkeypatch.setenv("FIXLOOP_EVALUATOR", "numpy")


def golden_job(run):
    data = ("name", "expected", "x", "y", "theta", "steps")
    loop = Loop.build(**{key: value for key, value in run.items() if key not in data})
    phase = Phase(np.array(run["x"]), np.array(run["y"]), run["steps"])
    return Job(run["name"], loop, np.array(run["theta"]), (phase,))


def final_weights(job, theta):
    """As a trace."""
    names = [str(it.place) for it in job.loop.program.tensors if it.name in ("weight", "bias")]
    last, parts = job.steps - 1, theta_parts(job.loop, np.array(theta))
    values = (" ".join(map(repr, part.tolist())) for part, _ in parts)
    header = [
        "fixloop-trace 1",
        "values real",
        f"steps {last} {last}",
        f"tensors {' '.join(names)}",
    ]
    return [*header, *(f"{last} {it} {row}" for it, row in zip(names, values, strict=True)), "end"]


def causes(job, lines):
    return check(job, lines).explained().explanation.causes


def sampled(runs):
    """Every sixteenth is in the default suite."""
    return [
        pytest.param(it, id=it["name"], marks=pytest.mark.nightly if n % 16 else ())
        for n, it in enumerate(runs)
    ]


@pytest.mark.parametrize("run", sampled(GOLDEN))
def test_the_weights_of_real_firmware_pass_and_one_wrong_bit_does_not(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    job, theta = golden_job(run), list(run["expected"]["theta"])
    assert check(job, final_weights(job, theta)).passed
    theta[0] += theta_parts(job.loop, job.theta)[0][1].lsb
    assert check(job, final_weights(job, theta)).mismatch.tensor == "weight"


def enabol_files(run, folder):
    """What the fork's bench prints for one epoch of a golden run."""
    batch, expected = run["batch"], run["expected"]
    columns = {"loss": expected["sample_loss"]}
    if "alpha" in expected:
        columns["alpha"] = np.repeat(expected["alpha"], batch)
    for name, values in columns.items():
        rows = (f"1,{n + 1},{n},{n % len(run['x'])},{it:.6g}\n" for n, it in enumerate(values))
        header = f"# Epochs: 1\nepoch,sample,global_step,sample_index,{name}\n"
        (folder / f"{name}.dat").write_text(header + "".join(rows))
    return folder


def enabol_check(job, folder):
    (phase,) = job.phases
    rows = np.arange(job.steps * job.loop.batch) % len(phase.x)
    epoch = replace(job, phases=(Phase(phase.x[rows], phase.y[rows], job.steps),))
    return verify(*load_trace(folder, Origin.of_job(epoch)))


@pytest.mark.parametrize("run", sampled([it for it in GOLDEN if "sample_loss" in it["expected"]]))
def test_the_losses_of_real_enabol_firmware_pass_to_their_last_digit(run, tmp_path):
    assert enabol_check(golden_job(run), enabol_files(run, tmp_path)).passed
    *losses, last = run["expected"]["sample_loss"]
    off = run | {"expected": {"sample_loss": [*losses, last * 1.00002 or 1e-30]}}
    assert (
        enabol_check(golden_job(run), enabol_files(off, tmp_path)).mismatch.step == run["steps"] - 1
    )


def test_real_enabol_firmware_under_the_default_datapath_is_named(tmp_path):
    run = next(it for it in GOLDEN if it["name"] == "enabol-0-32-wide-conv")
    mistaken = golden_job(
        run | {"datapath": "default", "loss": "half_sse", "precision": standard(run)}
    )
    found = enabol_check(mistaken, enabol_files(run, tmp_path)).explained()
    assert found.explanation.causes == [["the datapath is enabol, not default"]]


def standard(run):
    loop = golden_job(run).loop
    return {leader: str(loop.precision[0][role]) for role, leader in standard_roles(loop).items()}


@pytest.mark.nightly
def test_real_eclair_firmware_under_the_default_datapath_is_named():
    run = next(it for it in GOLDEN if it["name"].startswith("eclair-0-10-"))
    job = golden_job(run)
    format = run["precision"]["weight_t"]
    mistaken = job.changed(datapath="default", precision=format)
    lines = final_weights(job, run["expected"]["theta"])
    assert causes(mistaken, lines) == [["the datapath is eclair, not default"]]


@pytest.mark.parametrize("name", DATAPATHS)
def test_a_mismatch_in_any_tensor_cites_its_origin(name):
    job = make_job(**PLAIN | {"steps": 2}, datapath=name)
    lines = trace_lines(job)
    assert check(job, lines).passed
    for number, tensor in enumerate(job.loop.program.tensors, 4):
        wrong = f"{lines[number].rpartition(' ')[0]} 99999"
        found = check(job, [*lines[:number], wrong, *lines[number + 1 :]]).mismatch
        assert (found.clause, found.tensor, found.layer) == (tensor.origin, *tensor.place)


@pytest.mark.parametrize(
    ("firmware", "study", "cause"),
    [
        ({"name": "default", "sums": "fused"}, "default", 'the datapath has sums = "fused"'),
        ({"name": "default", "delay": 3}, "default", "the datapath has delay = 3"),
        ("lms", "enabol", "the datapath is lms, not enabol"),
        ({"name": "eclair", "feedback_gain": 1}, "eclair", "the datapath has feedback_gain = 1.0"),
    ],
)
def test_another_datapath_or_option_is_the_one_cause(firmware, study, cause):
    real, job = (make_job(**PLAIN, precision=TOWARD_ZERO, datapath=it) for it in (firmware, study))
    assert causes(job, trace_lines(real, ["weight.0"])) == [[cause]]


def test_an_option_of_another_datapath_is_named_with_it():
    settings = {"layers": [2, 3, 1], "batch": 2, "controller": "none", "steps": 8}
    firmware = make_job(**settings, datapath={"name": "enabol", "hidden": "relu"})
    assert causes(make_job(**settings), trace_lines(firmware, ["weight.0"])) == [
        ['the datapath is enabol, not default, with hidden = "relu"']
    ]


def test_a_datapath_that_joins_the_registry_is_tried_with_its_options(monkeypatch):
    class Options(Settings):
        doubles: bool = False

    def step(t, x, y, options):
        default.step(t, x, y * 2 if options.doubles else y, default.DefaultOptions())

    monkeypatch.setitem(DATAPATHS, "new", (step, Options))
    firmware = make_job(**PLAIN, datapath={"name": "new", "doubles": True})
    assert causes(make_job(**PLAIN), trace_lines(firmware, ["weight.0"])) == [
        ["the datapath is new, not default, with doubles = true"]
    ]


def test_a_users_datapath_is_verified_and_explained_from_its_stored_program(tmp_path):
    copy = tmp_path / "mine.py"
    copy.write_text(ROSETTA.read_text())
    job = make_job(**ROSETTA_RUN | {"datapath": f"{copy}:step"})
    firmware = job.with_formats({(0, "DataType"): parse_format("ap_fixed<16,6>")})
    sound, faulty = trace_lines(job), trace_lines(firmware)
    settings = json.loads(json.dumps(job.loop.as_dict()))
    copy.unlink()
    stored = Job(job.name, Loop.build(**settings), job.theta, job.phases)
    assert check(stored, sound).passed
    assert "mine.py:14 failed at step 0" in check(stored, faulty).outcome()
    ((cause,),) = causes(stored, faulty)
    assert cause.startswith("DataType: hls4ml's default")


def test_a_tensor_of_another_datapath_is_refused_with_that_datapaths_name():
    lines = trace_lines(make_job(**PLAIN, datapath="eclair"), ["scaled_error.0"])
    with pytest.raises(InputError, match=r"no tensor 'scaled_error\.0', which eclair or lms can"):
        check(make_job(**PLAIN), lines)


VARIATIONS = {
    "tanh": {"activation": "tanh"},
    "cross-entropy": {"loss": "cross_entropy"},
    "adam": {"optimizer": "adam"},
    "stochastic rounding": {"weight_rounding": "stochastic", "seed": 7},
    "frozen": {"frozen": [0]},
    "schedule": {"schedule": {"name": "step", "steps": 2}},
}


def varied(name):
    return make_job(layers=[2, 2, 2], batch=2, steps=4, controller="none", **VARIATIONS[name])


@pytest.mark.parametrize("name", VARIATIONS)
def test_other_learners_verify(name):
    assert check(varied(name), trace_lines(varied(name))).passed


@pytest.mark.nightly
@pytest.mark.parametrize("name", VARIATIONS)
def test_a_fault_in_another_learner_is_explained(name):
    job = varied(name)
    firmware = job.with_formats({(1, "accumulator"): parse_format("ap_fixed<16,6>")})
    ((cause,), *_) = causes(job, trace_lines(firmware))
    assert cause.startswith("accumulator of layer 1: hls4ml's default")


@pytest.mark.nightly
def test_an_option_of_the_optimizer_is_named():
    job, firmware = (
        make_job(**PLAIN, optimizer={"name": "momentum", "beta": it}) for it in (0.5, 0.25)
    )
    assert causes(job, trace_lines(firmware)) == [["the optimizer's beta is 0.25, not 0.5"]]


@pytest.mark.nightly
def test_a_controller_with_a_role_of_its_own_can_be_found_to_be_off():
    settings = PLAIN | {"batch": 2, "learning_rate": 0.9}
    job = make_job(**settings | {"controller": {"name": "enabol_table", "sensor": "moved"}})
    assert ["the controller is off"] in causes(job, trace_lines(make_job(**settings), ["alpha"]))
