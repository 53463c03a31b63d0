"""Exported learners under Icarus and Yosys, and the designs that are refused."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from firmware.jobs import make_job
from firmware.verilog_tools import build, require, run, simulate
from fixloop.cli import main
from fixloop.engine.learner import Learner
from fixloop.errors import InputError
from fixloop.firmware.codes import code_files
from fixloop.firmware.export import export, load_export
from fixloop.firmware.job import Phase
from fixloop.firmware.trace_text import read_trace
from fixloop.firmware.verify import verify
from fixloop.firmware.verilog.synthesis import synthesise

TABLE = {"name": "enabol_table", "reset": "never"}
SHIFT = {"name": "shift_throttle", "chi": 0.2}
TINY = {"layers": [1, 1], "batch": 1, "bias": False, "precision": "ap_fixed<6,2,AP_RND,AP_SAT>"}
LEARNERS = {
    "table": {"controller": TABLE | {"order": 1, "sensor": "moved"}, "precision": "tight"},
    "enabol": {"datapath": "enabol", "batch": 2, "controller": TABLE, "bias": False},
    "shift": {"controller": SHIFT, "batch": 3},
}
MORE_LEARNERS = {
    "shift, one sample": {"controller": SHIFT, "batch": 1, "weight_rounding": "stochastic"},
    "plain": {},
    "lms": {"datapath": "lms", "layers": [4, 2], "batch": 1},
    "delayed": {"datapath": {"name": "default", "delay": 2, "sums": "fused", "subtract": True}},
    "deep": {"layers": [2, 3, 3, 3], "batch": 7, "precision": "ap_fixed<12,4>"},
    "tanh": {"activation": "tanh", "output_activation": "sigmoid"},
    "leaky": {"activation": "leaky_relu", "frozen": [0]},
    "softmax": {"loss": "cross_entropy"},
    "momentum": {"optimizer": {"name": "momentum", "weight_decay": 0.01}},
    "adam": {"optimizer": "adam", "schedule": {"name": "inverse_time", "steps": 7}},
    "stochastic": {"weight_rounding": "stochastic", "schedule": {"name": "step", "steps": 3}},
    "residual": {"weight_rounding": "residual", "schedule": {"name": "linear", "steps": 15}},
    "normalised": {"datapath": {"name": "lms", "normalised": True}, "layers": [4, 1], "batch": 1},
    "float rate": {"precision": {"preset": "wide", "rate": "float"}},
    "eclair": {
        "datapath": "eclair",
        "batch": 1,
        "precision": {"preset": "wide", "target": "ap_fixed<12,4>"},
    },
}


def job_of(**settings):
    job = make_job(**{"controller": "none"} | settings)
    if job.loop.loss != "cross_entropy":
        return job
    labelled = (it._replace(y=np.eye(it.y.shape[1])[it.y.argmax(axis=1)]) for it in job.phases)
    return replace(job, phases=tuple(labelled))


def exported(folder, every=1, **settings):
    export(job_of(**settings), folder, language="verilog", every=every)
    return folder


def verified(folder):
    job = load_export(folder)
    return verify(job, read_trace(folder / "trace" / "trace.txt", job.loop, job.steps))


@pytest.mark.parametrize(
    "name", [*LEARNERS, *(pytest.param(it, marks=pytest.mark.nightly) for it in MORE_LEARNERS)]
)
def test_the_bench_agrees_with_the_engine(name, tmp_path):
    simulate(exported(tmp_path, **(LEARNERS | MORE_LEARNERS)[name]))
    outcome = verified(tmp_path)
    assert outcome.passed, outcome.outcome()
    assert len(outcome.trace.steps) == 20
    assert {"input", "weight.0", "activation.0"} <= {str(it.place) for it in outcome.trace.series}


def test_the_commands_pass_an_export_and_fail_an_edited_one(tmp_path):
    def fixloop(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)

    changes = ("--set", "controller=none", "--set", "batch=1", "--steps", 5)
    assert fixloop("export", "--language", "verilog", "--out", tmp_path, *changes).exit_code == 0
    simulate(tmp_path)
    assert fixloop("verify", tmp_path).exit_code == 0

    source = tmp_path / "learner.v"
    source.write_text(source.read_text().replace(") + $signed(", ") - $signed(", 1))
    assert "is older than the edited" in fixloop("verify", tmp_path).output
    simulate(tmp_path)
    assert verified(tmp_path).mismatch.tensor == "accumulator"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = exported(tmp_path_factory.mktemp("built"), layers=[2, 1], batch=2)
    build(folder)
    return folder


@pytest.fixture
def bench(built, tmp_path):
    return Path(shutil.copytree(built, tmp_path / "bench"))


def test_a_built_bench_runs_on_other_data(bench):
    other = job_of(seed=5, steps=9, rows=3, layers=[2, 1], batch=2)
    for name, text in code_files(other, every=2).items():
        (bench / name).write_text(text)
    assert run(bench).returncode == 0
    outcome = verified(bench)
    assert outcome.passed
    assert list(outcome.trace.steps) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("inputs.txt", "1 2 3", "inputs.txt: expected another integer at byte 5"),
        ("inputs.txt", "1 x", "inputs.txt: expected another integer"),
        ("targets.txt", "32768", "targets.txt: 32768, before byte 5, is not from -32768 to 32767"),
        ("weights.txt", "0.5 1 1", "weights.txt: expected another integer"),
        ("counts.txt", "5 1 3 6", "counts.txt: 6, before byte 7, is not from 1 to 5"),
        ("counts.txt", None, "counts.txt: cannot be read"),
    ],
)
def test_the_bench_stops_at_bad_data(bench, name, text, message):
    (bench / name).write_text(text) if text else (bench / name).unlink()
    done = run(bench)
    assert done.returncode
    assert message in done.stdout
    assert "end" not in (bench / "trace" / "trace.txt").read_text().split()


def test_the_bench_asks_for_its_folder(bench):
    (bench / "trace").rmdir()
    assert "is there a folder called trace?" in run(bench).stdout


def export_for_stalls(folder, **settings):
    """Returns what handshake_bench.v should print."""
    job = job_of(layers=[2, 1], batch=2, rows=40, **settings)
    x, y, _ = job.phases[0]
    export(replace(job, phases=(Phase(x, y, 20),)), folder, language="verilog")
    learner, outputs = Learner(job.loop, job.theta), np.zeros((20, 2, 1))
    start = learner.theta
    learner.advance(x, y, 20, outputs=outputs)
    return [*outputs.ravel() * 2**8, *learner.theta * 2**10, *start * 2**10]


def printed_with_stalls(folder, source):
    build(folder, [source, Path(__file__).with_name("handshake_bench.v")])
    return list(map(int, run(folder).stdout.split()))


def test_stalls_change_no_output_and_the_weights_can_be_read(tmp_path):
    expected = export_for_stalls(tmp_path)
    assert printed_with_stalls(tmp_path, "learner.v") == expected


def test_a_runs_name_stays_in_its_comment(tmp_path):
    job = replace(job_of(**TINY), name='a\nendmodule "é" `define \\')
    export(job, tmp_path, language="verilog")
    simulate(tmp_path)
    assert verified(tmp_path).passed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"controller": "streaming_throttle"}, "the controller 'streaming_throttle' computes in"),
        ({"precision": {"preset": "wide", "gradient": "float"}}, "the role 'gradient' of layer"),
        (
            MORE_LEARNERS["eclair"] | {"precision": {"preset": "wide", "target": "ap_fixed<40,4>"}},
            "the datapath 'eclair' rounds in floating point on the way to delta.1",
        ),
        ({"layers": [200, 200, 2]}, "operations, over the limit of 50,000"),
    ],
)
def test_a_design_is_refused_with_what_to_change(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        exported(tmp_path / "bench", every=20, **settings)
    assert not (tmp_path / "bench").exists()


def test_a_tiny_learner_synthesises_with_no_latch(tmp_path):
    require("yosys")
    found = synthesise(exported(tmp_path, **TINY), dsps=False)
    assert found.latches == 0
    assert found.luts > 0
    # x, y, the weight, the output, and one bit for each side of the handshake.
    assert found.flip_flops == 4 * 6 + 2


@pytest.mark.nightly
def test_the_gates_that_yosys_makes_give_the_same_bits(tmp_path):
    require("yosys")
    expected = export_for_stalls(tmp_path, learning_rate=0.7)
    script = "synth -top learner; write_verilog -noattr gates.v"
    subprocess.run(["yosys", "-q", "-p", script, "learner.v"], cwd=tmp_path, check=True)
    assert printed_with_stalls(tmp_path, "gates.v") == expected


def test_the_module_says_how_its_inputs_were_scaled(tmp_path):
    scaling = {"input_offset": [1480.0], "input_divisor": [12.5]}
    export(
        replace(make_job(**TINY, controller="none"), scaling=scaling),
        tmp_path / "rtl",
        language="verilog",
    )
    comment = (tmp_path / "rtl/learner.v").read_text().partition("module learner")[0]
    assert "(raw - offset) / divisor" in comment
    assert "//   input_offset: 1480.0\n//   input_divisor: 12.5\n" in comment
