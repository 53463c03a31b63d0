"""`fixloop run`, in this process and as a process that is stopped or short of memory."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

import fixloop
from fixloop.cli import main
from fixloop.results.study import Results
from fixloop.storage.validation import validate
from fixloop.studies.loading import load_study
from fixloop.sweeps.journal import JOURNAL, note

STUDY = """
layers = [4, 2]
precision = "wide"
learning_rate = 0.4
steps = 150
drift = { step = 10, gain = 3 }
sweep.controller = ["none", "dynamic_global_throttle"]
"""
# Two runs that end at once, and then two that would take many minutes.
STALLING = """
layers = [4, 2]
keep = "logs"
sweep.steps = [50, 60, 900000000, 1000000000]
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(STUDY)


@pytest.fixture
def no_page(monkeypatch):
    """Drawing takes most of a short study's time."""
    monkeypatch.setattr(Results, "write_report", lambda results, path: None)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["run", *arguments])
    assert result.exit_code == status, result.output or result.exception
    return result


def test_a_study_ends_with_its_answer_and_leaves_valid_results():
    output = run("study.toml").stdout
    assert output.rpartition("?\n")[2].startswith("Use ")
    assert "It beats the frozen model" in Path("results/study/report.html").read_text()
    assert validate(Path("results/study")).passed
    assert fixloop.load("results/study")["none-seed1"].verdict == "diverged"


def test_a_second_run_works_and_other_results_are_safe(no_page):
    first = run("study.toml", "--json").stdout
    assert run("study.toml", "--json").stdout == first
    assert [row["verdict"] for row in json.loads(first)["runs"]] == ["diverged", "recovered"]
    assert "drift.gain was 3" in run("study.toml", "--set", "drift.gain=2", status=2).stderr
    run("study.toml", "--set", "drift.gain=2", "--overwrite")


def test_a_run_that_cannot_be_made_gives_exit_1_and_still_only_json(no_page):
    result = run("study.toml", "--json", "--set", "sweep.pretraining.learning_rate=[9]", status=1)
    assert "pre-training diverged" in json.loads(result.stdout)["runs"][0]["error"]


def test_the_oracle_takes_words_that_the_engine_refuses(no_page):
    wide = ("study.toml", "--set", "precision=ap_fixed<70,8>", "--run", "none-*")
    small = ("--set", "steps=12", "--set", "batch=2", "--set", "data.held_out=4")
    assert "--engine oracle" in run(*wide, *small, status=2).stderr
    run(*wide, *small, "--engine", "oracle")
    assert fixloop.load("results/study")[0].steps == 12


def test_listing_writes_nothing():
    assert run("exp001", "--list", "--run", "*-wide-none-full-*").stdout.split() == [
        f"exp001-wide-none-full-seed{seed}" for seed in (1, 2, 3)
    ]
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.toml"], "No such file"),
        (["."], "Is a directory"),
        (["--run", "exp003"], "unknown run"),
        (["--set", "gain"], "KEY=VALUE"),
        (["--workers", "0"], "workers must be"),
        (["--out", "study.toml"], "is a file"),
        (["--out", "."], "did not write"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, cause):
    (line,) = run(*arguments, status=2).stderr.splitlines()
    assert cause in line
    assert [path.name for path in Path().iterdir()] == ["study.toml"]


# In a process of its own, as the threads that other tests leave would rule out forking.
ON_ONE_TWO_AND_FIVE = """
import fixloop
from fixloop.sweeps.workers import can_fork
for count in (1, 2, 5):
    assert can_fork()
    changes = {"seeds": 4, "log.hessian_every": 7}
    fixloop.sweep("study.toml", changes=changes, out=str(count), workers=count, report=False)
"""


@linux_only
def test_any_number_of_processes_writes_the_same_bytes():
    subprocess.run([sys.executable, "-c", ON_ONE_TWO_AND_FIVE], check=True)

    def written(folder):
        paths = [*Path(folder).glob("*/*"), Path(folder, "summary.csv")]
        return {path.relative_to(folder): path.read_bytes() for path in paths}

    assert len(written("1")) == 2 * 8 + 1
    assert written("1") == written("2") == written("5")


DRAWN_BY_ONE_AND_TWO = """
import os
from fixloop.cli import main
forks = []
os.register_at_fork(after_in_parent=lambda: forks.append(None))
for count in "12":
    main(["run", "drawn.toml", "--out", count, "--workers", count], standalone_mode=False)
print(len(forks))
"""


@linux_only
def test_the_command_draws_its_plots_in_processes_and_writes_the_same_page():
    study = "layers = [1, 1]\nsteps = 20\npretraining.steps = 0\n[sweep]\nbatch = [1, 2]\n"
    Path("drawn.toml").write_text(study + "learning_rate = [0.01, 0.02, 0.03, 0.04]")
    printed = subprocess.check_output([sys.executable, "-c", DRAWN_BY_ONE_AND_TWO])
    assert int(printed.split()[-1]) >= 2 + 3  # the workers, and one for each kind of plot
    assert Path("1/report.html").read_bytes() == Path("2/report.html").read_bytes()


def wait_until(condition, process):
    for _ in range(2400):  # only a guard against hanging; a cold engine must compile first
        if condition():
            return
        assert process.poll() is None
        time.sleep(0.05)
    pytest.fail("the command made no progress")


@linux_only
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_stopped_command_leaves_no_worker_and_keeps_its_finished_runs(stop, status):
    Path("study.toml").write_text(STALLING)
    journal = Path("results/study", JOURNAL)
    command = [sys.executable, "-m", "fixloop", "run", "study.toml", "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: journal.exists() and journal.read_text().count("\n") == 2, process)
            process.send_signal(getattr(signal, stop))
            # The workers hold the pipe too, so it only closes once they have all gone.
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == status
    assert stop == "SIGKILL" or not list(Path("results/study").glob(".fixloop-partial-*"))

    finished = {path: path.stat().st_mtime_ns for path in Path("results/study").glob("steps*/*")}
    short = load_study("study.toml").select("steps?0-*")
    assert len(fixloop.sweep(short, out="results/study", report=False)) == 2
    assert finished == {path: path.stat().st_mtime_ns for path in Path("results/study").glob("*/*")}
    assert (len(finished), validate(Path("results/study")).passed) == (4, True)


TOO_LARGE = {
    "layers": {"layers": [2] * 100},
    "parameters": {"layers": [10**5, 10**5]},
    "teacher": {"data": {"teacher_layers": [4, 20_000, 20_000, 2]}},
    "rows": {"data": {"rows": 10**10}},
    "values": {"layers": [1000, 2], "data": {"rows": 10**6}},
    "held out": {"data": {"held_out": 10**10}},
    "batch": {"batch": 10**9},
    "pre-training batch": {"pretraining": {"batch": 10**9}},
    "steps": {"steps": 10**12},
    "log": {"steps": 10**9, "log": {"every": 1}},
    "seeds": {"seeds": 10**10},
    "axis": {"sweep": {"learning_rate": {"log": [0.1, 1], "count": 10**10}}},
    "runs": {"sweep": {k: {"linear": [1, 1000], "count": 1000} for k in ("batch", "steps")}},
    "Hessian": {"layers": [300, 300, 2], "log": {"hessian_every": 1}},
}
UNDER_A_CAP = """
import json, resource, sys
import fixloop, fixloop.sweeps.sweep
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 200_000_000,) * 2)
for changes in json.loads(sys.argv[1]):
    try:
        print(fixloop.sweep({"layers": [4, 2], **changes}))
    except fixloop.InputError as error:
        print(error)
"""


@linux_only
def test_limits_refuse_before_memory_is_spent_and_say_what_to_change():
    command = [sys.executable, "-c", UNDER_A_CAP, json.dumps(list(TOO_LARGE.values()))]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    for name, line in zip(TOO_LARGE, result.stdout.splitlines(), strict=True):
        assert "limit" in line, name
        assert any(word in line for word in ("; use", "; set", "; raise")), line


@pytest.mark.parametrize(("keep", "status"), [("logs", 0), ("summaries", 2)])
def test_a_stopped_study_says_how_to_go_on(no_page, monkeypatch, keep, status):
    def note_and_stop(folder, rows):
        note(folder, rows)
        if rows:
            raise KeyboardInterrupt

    arguments = "study.toml", "--workers", "1", "--set", f"keep={keep}"
    with monkeypatch.context() as patch:
        patch.setattr("fixloop.sweeps.journal.note", note_and_stop)
        told = run(*arguments, status=130).stderr
    assert f"are kept in {Path('results/study')}; the same command resumes." in told
    assert "Resuming" not in told
    checked = CliRunner().invoke(main, ["validate", "results"])
    assert (checked.exit_code, "the study is unfinished" in checked.output) == (status, True)
    done = Path("results/study", JOURNAL).read_text().count("\n")
    assert f"Resuming: {done} of 2 runs were already done." in run(*arguments).stderr
    assert validate("results").unfinished == []


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_in_a_narrow_encoding_escapes_what_it_cannot_show(tmp_path, encoding):
    (tmp_path / "s.toml").write_text('name = "ηλ"\nlayers = [2, 1]\nsteps = 20\n', "utf-8")
    arguments = ["run", str(tmp_path / "s.toml"), "--out", str(tmp_path / "out")]
    result = CliRunner(charset=encoding).invoke(main, arguments)
    assert result.exit_code == 0, result.exception
    assert r"\u03b7\u03bb-seed1" in result.stdout
