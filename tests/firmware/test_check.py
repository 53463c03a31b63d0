"""`fixloop check` as users meet it: commands, objects, the saved folders and pytest."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import fixloop
from firmware import verilog_tools
from firmware.jobs import make_job
from fixloop.cli import main
from fixloop.conformance.report import STATUSES
from fixloop.engine.learner import Learner
from fixloop.firmware.checking import plans, testing
from fixloop.firmware.export import export
from fixloop.program.program import Place

EXAMPLE = Path(__file__).parents[2] / "examples" / "cocotb_lms"
WORD = "ap_fixed<8,3,AP_RND,AP_SAT>"
DESIGN = {"layers": [2, 1], "batch": 1, "bias": False, "controller": "none", "loss": "half_sse"}
DESIGN |= {"precision": WORD, "learning_rate": 0.25, "gain": 1}
BRIEF = ("--effort", "0.005")


@pytest.fixture(autouse=True)
def design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(make_job(**DESIGN), Path("out"))


def run(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def simulator(folder, **changes):
    export(make_job(**DESIGN | changes), Path(folder), language="verilog")
    verilog_tools.build(Path(folder))
    return "vvp", f"{folder}/sim"


class Engine:
    """A sound device, unless `spoil` changes the weights that it gives for each step."""

    def __init__(self, spoil=lambda rows: rows, **changes):
        self._spoil, self._loop = spoil, make_job(**DESIGN | changes).loop

    def run(self, inputs, targets, weights):
        learner = Learner(self._loop, weights / 32, figures=False)
        place = Place("weight", 0)
        (rows,) = learner.record(inputs[:, 0] / 32, targets[:, 0] / 32, len(inputs), [place])
        return {"weight.0": self._spoil(rows * 32)}


def test_the_exported_bench_passes_and_the_report_is_valid():
    result = run("check", "out", *BRIEF, "--", *simulator("<b>"))
    assert result.exit_code == 0, result.output
    assert "proved unreachable" in result.stdout
    assert run("validate", "fixloop-check").exit_code == 0
    assert "&lt;b&gt;/sim" in Path("fixloop-check/report.html").read_text("utf-8")


def wrapping_simulator():
    formats = dict.fromkeys(make_job(**DESIGN).loop.roles, WORD)
    return simulator("bad", precision=formats | {"weight": WORD.replace("SAT", "WRAP")})


def test_a_failure_is_shrunk_explained_and_saved_to_replay():
    faulty = wrapping_simulator()
    result = run("check", "out", "--json", *BRIEF, "--", *faulty)
    failure = json.loads(result.stdout)["failure"]
    assert (result.exit_code, failure["steps"]) == (1, 1)
    assert any(it.startswith("weight: overflow AP_WRAP") for it in failure["causes"])
    assert any("weight.0" in it and "wraps" in it for it in failure["suspects"])
    assert run("verify", failure["folder"], "--no-explain").exit_code == 1
    replay = run("check", failure["folder"], "--json", *BRIEF, "--", *faulty)
    assert json.loads(replay.stdout)["cases"] == 1
    assert Path(failure["folder"], "inputs.txt").exists()


def tracing(name, steps, values="0 0"):
    lines = [f"fixloop-trace 1\nsteps 0 {steps - 1}\ntensors {name}"]
    return "\n".join([*lines, *(f"{it} {name} {values}" for it in range(steps)), "end\n"])


@pytest.mark.parametrize(
    ("script", "trace", "message"),
    [
        ("echo broken; exit 3", "", "exited with status 3, after printing:\nbroken"),
        ("sleep 60", "", "did not finish in 1 s"),
        ("true", "", "wrote no trace/trace.txt"),
        ('cp "$0" trace/trace.txt', "", "is empty"),
        ('cp "$0" trace/trace.txt', tracing("weight.0", 3), "stops at step 2"),
        ('cp "$0" trace/trace.txt', tracing("input", 101), "nothing in its trace depends"),
    ],
    ids=["crash", "hang", "no trace", "empty", "too few steps", "no weights"],
)
def test_a_device_that_shows_too_little_fails(script, trace, message):
    Path("canned").write_text(trace)
    result = run("check", "out", "--timeout", "1", "--", "sh", "-c", script, "canned")
    assert result.exit_code == 1
    assert message in result.stdout


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda rows: rows[:-1], "crash"),
        (lambda rows: rows[:, :1], "bad_trace"),
        (lambda rows: rows + 0.5, "bad_trace"),
        (lambda rows: rows if len(rows) > 50 else rows[-1:], "bad_trace"),
        (lambda rows: [][0], "crash"),
    ],
    ids=["a step short", "a value short", "no codes", "less than at first", "raises"],
)
def test_an_object_that_returns_too_little_fails(spoil, kind):
    assert fixloop.check("out", Engine(spoil), effort=0.005).record["failure"]["kind"] == kind


def spin(rows):
    while True:
        pass


def swallow(rows):
    with suppress(BaseException):
        spin(rows)
    return rows


@pytest.mark.parametrize(
    ("hang", "in_a_thread"),
    [(spin, False), (spin, True), (swallow, False), (lambda rows: time.sleep(60), False)],
)
def test_an_object_that_hangs_fails(hang, in_a_thread):
    check = partial(fixloop.check, "out", Engine(hang), timeout=0.2)
    with ThreadPoolExecutor() as pool:
        failure = (pool.submit(check).result() if in_a_thread else check()).record["failure"]
    assert (failure["kind"], failure["message"]) == ("hang", "The device did not finish in 0.2 s")


@pytest.mark.nightly
def test_an_object_that_cannot_be_interrupted_ends_the_process():
    script = """
import contextlib, time, fixloop
from fixloop.firmware.checking import deadlines
deadlines._GRACE_SECONDS = 1
class Stuck:
    def run(self, *case):
        while True:
            with contextlib.suppress(BaseException):
                time.sleep(60)
fixloop.check("out", Stuck(), timeout=0.2)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=50)
    assert (ended.returncode, b"in run" in ended.stderr) == (1, True)


def test_only_the_same_check_of_the_same_design_skips_the_search(monkeypatch):
    def searches(seed=0, **changes):
        export(make_job(**DESIGN | changes), folder := Path(f"design-{len(records)}"))
        before = spy.call_count
        records.append(fixloop.check(folder, Engine(**changes), seed=seed, effort=0.001).record)
        return spy.call_count > before

    monkeypatch.setenv("FIXLOOP_CACHE_DIR", str(Path("cache").absolute()))
    monkeypatch.setattr(plans, "search", spy := Mock(wraps=plans.search))
    records = []
    assert [searches(), searches()] == [True, False]
    (stored,) = Path("cache/checks").iterdir()
    stored.write_bytes(stored.read_bytes().replace(b"0.0", b"1.0", 1))
    assert searches()
    assert records[0] == records[1] == records[2]
    assert [searches(seed=1), searches(learning_rate=0.5)] == [True, True]


def test_a_device_that_traces_every_fourth_step_gets_cases_that_end_on_one(monkeypatch):
    def sparse(tensors, steps):
        rows = enumerate(np.array(tensors["weight.0"], int).tolist())
        lines = [f"{step} weight.0 {one} {two}" for step, (one, two) in rows][3::4]
        return "\n".join(
            [f"fixloop-trace 1\nsteps 3 {steps - 1} 4\ntensors weight.0", *lines, "end"]
        )

    monkeypatch.setattr("fixloop.firmware.checking.devices._as_trace", sparse)
    report = fixloop.check("out", Engine(), effort=0.005)
    assert report.passed
    assert report.record["traced"] == "every 4 steps"
    assert any(it["status"] == "hit" for it in report.record["bins"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "out", "--", "./absent"], "is no program"),
        (["check", "elsewhere", "--", "true"], "has no export.json"),
        (["check", "out", "--effort", "0", "--", "true"], "effort"),
        (["check", "out", "--out", "out", "--", "true"], "holds other results"),
        (["conform", "--design", "out"], "goes with -- COMMAND"),
    ],
)
def test_bad_input_is_refused(words, message):
    result = run(*words)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert Path("out/inputs.txt").exists()


def test_a_design_that_is_too_large_is_refused():
    export(make_job(layers=[2, 1], batch=7000, steps=2, controller="none"), Path("large"), every=2)
    with pytest.raises(fixloop.InputError, match="over the limit of 20,000"):
        fixloop.check("large", ["true"])


def conformed(*device):
    result = run(
        "conform", "--design", "out", "--profile", "quick", "--report", "by", "--", *device
    )
    assert run("validate", "by").exit_code == 0
    clauses = json.loads(Path("by/invariants.json").read_text("utf-8"))["clauses"]
    return result, {status: [it for it in clauses if it["status"] == status] for status in STATUSES}


def test_conform_fails_a_fixed_design_whose_device_crashes():
    result, clauses = conformed("false")
    assert (result.exit_code, clauses["passed"]) == (1, [])
    assert "exited with status 1" in result.stdout
    assert "Replay: fixloop conform --design=out --profile=quick --seed=0 -- false" in result.stdout


@pytest.mark.nightly
def test_conform_gives_each_clause_of_a_fixed_design_a_status():
    result, clauses = conformed(*simulator("good"))
    assert (result.exit_code, clauses["failed"]) == (0, [])
    (update,) = (it["id"] for it in clauses["passed"] if "weight.0" in it["title"].split(", "))
    result, clauses = conformed(*wrapping_simulator())
    assert (result.exit_code, [it["id"] for it in clauses["failed"]]) == (1, [update])
    assert list(Path("by/check").glob("failure-*"))


def test_hypothesis_gives_the_seed_and_the_effort(monkeypatch):
    def under(**profile):
        settings.register_profile("firmware", **profile)
        before = settings.get_current_profile_name()
        settings.load_profile("firmware")
        try:
            return testing._seed_and_effort()
        finally:
            settings.load_profile(before)

    monkeypatch.setattr("hypothesis.core.global_force_seed", None)
    with pytest.raises(AssertionError, match="exited with status 1"):
        fixloop.assert_firmware("out", ["false"])
    assert under(derandomize=True) == under(derandomize=True)
    assert under(max_examples=250)[1] == 2.5
    seeds = []
    for seed in (1, 2, 1):
        monkeypatch.setattr("hypothesis.core.global_force_seed", seed)
        seeds.append(under(derandomize=False)[0])
    assert seeds[0] == seeds[2] != seeds[1]


@pytest.mark.parametrize(
    ("edit", "status"),
    [("-limit :", 0), pytest.param("-limit + 1 :", 1, marks=pytest.mark.nightly)],
    ids=["sound", "faulty"],
)
def test_the_cocotb_example(edit, status):
    verilog_tools.require("iverilog")
    source = Path(shutil.copytree(EXAMPLE, "example"), "lms.v")
    source.write_text(source.read_text().replace("-limit :", edit))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "example"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == status, ended.stdout
    assert status == 0 or "Failed: case" in ended.stdout


@pytest.mark.parametrize("modes", ["AP_RND,AP_SAT", "AP_TRN,AP_WRAP", "AP_RND,AP_SAT_ZERO"])
def test_a_classifier_whose_targets_cannot_hold_one(modes):
    study = 'layers = [2, 2]\nloss = "cross_entropy"\nbatch = 1\nsteps = 5\npretraining.steps = 0\n'
    formats = f'precision = {{ preset = "wide", target = "ap_fixed<16,1,{modes}>" }}'
    Path("study.toml").write_text(study + formats)
    run("export", "study.toml", "--language", "verilog", "--out", "fraction")
    verilog_tools.build(Path("fraction"))
    checked = run("check", "fraction", *BRIEF, "--", "vvp", "fraction/sim")
    assert checked.exit_code == 0, checked.output
