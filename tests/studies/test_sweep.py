"""Sweeps: the same bits anywhere, and resuming without loss or repetition."""

import csv
import errno
import io
import json

import numpy as np
import pytest

import fixloop
from fixloop.errors import InputError
from fixloop.storage.validation import validate
from fixloop.studies.summary import summary_csv
from fixloop.sweeps import dispatch, workers
from fixloop.sweeps.journal import JOURNAL

STUDY = {
    "layers": [3, 4, 2],
    "batch": 4,
    "steps": 40,
    "seeds": 3,
    "pretraining": {"steps": 200},
    "drift": {"step": 10, "gain": 3},
    "sweep": {"precision": ["float", "tight"], "controller": ["none", "dynamic_global_throttle"]},
}
RUNS = 12


def sweep(study=STUDY, **options):
    return fixloop.sweep(study, **{"workers": 1, "report": False, **options})


@pytest.fixture
def started(monkeypatch):
    """The names of the runs that begin in this process."""
    names, real = [], dispatch.run_cell

    def noting(cell, **options):
        names.append(cell.name)
        return real(cell, **options)

    monkeypatch.setattr(dispatch, "run_cell", noting)
    return names


def interrupt_at(count):
    def progress(done, _total):
        if done >= count:
            raise KeyboardInterrupt

    return progress


def test_threads_give_the_same_bits(monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: False)
    alone, together = sweep(), sweep(workers=3)
    assert together.rows == alone.rows
    assert len(together) == RUNS
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_equal((other.theta, dict(other.log)), (one.theta, dict(one.log)))


def test_results_on_disk_are_valid_and_equal_those_in_memory(tmp_path):
    in_memory = sweep()
    sweep(out=tmp_path)
    checked, loaded = validate(tmp_path), fixloop.load(tmp_path)
    assert (checked.passed, checked.records) == (True, RUNS + 1)
    assert loaded.rows == in_memory.rows
    np.testing.assert_equal(dict(loaded[-1].log), dict(in_memory[-1].log))
    with (tmp_path / "summary.csv").open(newline="", encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert [float(row["final_error"]) for row in table] == [it["final_error"] for it in loaded.rows]


@pytest.mark.parametrize("keep", ["logs", "summaries"])
def test_a_stopped_sweep_resumes_without_repeating_a_run(tmp_path, started, keep):
    options = {"out": tmp_path, "changes": {"keep": keep}}
    with pytest.raises(KeyboardInterrupt):
        sweep(**options, progress=interrupt_at(3))
    assert 3 <= len(started) < RUNS
    with (tmp_path / JOURNAL).open("a") as journal:
        journal.write('{"name": "torn by a ki')
    rows = sweep(**options).rows
    assert sorted(started) == sorted(row["name"] for row in rows)
    assert sweep(**options).rows == rows
    assert len(started) == RUNS
    assert rows == sweep().rows


def test_a_run_that_was_written_but_not_yet_noted_is_not_repeated(tmp_path, started):
    rows = sweep(out=tmp_path).rows
    (tmp_path / JOURNAL).write_bytes(b"")
    assert (sweep(out=tmp_path).rows, len(started)) == (rows, RUNS)


def test_changed_settings_or_data_refuse_to_resume(tmp_path):
    path, out = tmp_path / "rows.npy", tmp_path / "out"
    rows = np.random.default_rng(0).normal(size=(60, 2))
    np.save(path, rows)
    data = {"file": path, "inputs": [0], "targets": [1]}
    study = {"layers": [1, 1], "batch": 2, "pretraining": {"rows": 20}, "data": data}
    sweep(study, out=out)
    before = (out / "summary.csv").read_bytes()
    with pytest.raises(InputError, match="batch was 2 and is now 3"):
        sweep(study | {"batch": 3}, out=out)
    np.save(path, rows[:-1])
    with pytest.raises(InputError, match="the data's digest"):
        sweep(study, out=out)
    assert (out / "summary.csv").read_bytes() == before
    sweep(study, out=out, overwrite=True)
    assert (out / "summary.csv").read_bytes() != before


def test_a_file_that_changes_during_a_sweep_changes_no_run(tmp_path):
    path, rows = tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(60, 2))
    np.save(path, rows)
    data = {"file": path, "inputs": [0], "targets": [1]}
    study = {"layers": [1, 1], "batch": 2, "seeds": 3, "pretraining": {"rows": 20}, "data": data}
    undisturbed = sweep(study).rows
    assert sweep(study, progress=lambda *_: np.save(path, rows[:-9])).rows == undisturbed


def test_a_large_sweep_keeps_summaries_and_any_cell_can_be_run_again(tmp_path, started):
    study = STUDY | {
        "seeds": 63,
        "steps": 12,
        "log": {"level": "basic"},
        "pretraining": {"steps": 0},
    }
    results = sweep(study, out=tmp_path)
    assert (len(results.rows), len(results)) == (252, 0)
    chosen = results.rows[200]
    (again,) = sweep(study, out=tmp_path, run=chosen["name"])
    assert (again.summary, started[252:]) == (chosen, [chosen["name"]])
    assert "activation_p95" in again.log
    stored = fixloop.load(tmp_path)
    assert (stored.rows, list(stored.runs)) == (results.rows, [chosen["name"]])


@pytest.mark.parametrize("count", [1, 2])
def test_a_failing_run_does_not_stop_the_rest(tmp_path, count):
    study = STUDY | {"sweep": {"pretraining.learning_rate": [0.1, 1e6, 0.05]}}
    results = sweep(study, out=tmp_path, workers=count)
    assert [bool(row["verdict"]) for row in results.rows] == [True] * 3 + [False] * 3 + [True] * 3
    assert "pre-training diverged" in results.rows[3]["error"]
    assert "3 of 9" in str(results.findings[-1].rows)
    assert (validate(tmp_path).passed, len(results)) == (True, 6)


def test_a_controller_in_plain_python_can_be_swept_and_may_fail():
    halving = fixloop.Controller(lambda settings, state, seen: (0.5, state), name="halving")
    broken = fixloop.Controller(lambda settings, state, seen: 1 / 0, name="broken")
    rows = sweep(STUDY | {"seeds": 1, "sweep": {"controller": [halving, broken]}}, workers=2).rows
    assert (rows[0]["name"], rows[0]["held_alpha"]) == ("halving-seed1", 0.5)
    assert rows[1]["error"] == "ZeroDivisionError: division by zero"


def test_threads_end_their_long_runs_when_interrupted(monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: False)
    endless = {"short": {}, "long": {"steps": 10**9}, "slow start": {"pretraining.steps": 10**9}}
    study = STUDY | {"seeds": 1, "keep": "summaries", "sweep": {"length": endless}}
    with pytest.raises(KeyboardInterrupt):
        sweep(study, workers=3, progress=interrupt_at(1))


@pytest.mark.parametrize("keep", ["logs", "summaries"])
def test_a_full_disk_leaves_earlier_results_whole(tmp_path, started, keep):
    resource = pytest.importorskip("resource")
    options, limits = (
        {"out": tmp_path, "changes": {"keep": keep}},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )

    def fill_the_disk(done, _total):
        if done:
            size = (tmp_path / JOURNAL).stat().st_size + 100
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))

    try:
        with pytest.raises(OSError, match=str(tmp_path)) as failure:
            sweep(**options, progress=fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG
    noted = [json.loads(line)["name"] for line in (tmp_path / JOURNAL).read_text().splitlines()]
    assert noted == started[:1]
    assert sweep(**options).rows == sweep().rows
    assert validate(tmp_path).passed


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_names_stay_text_in_the_summary(text):
    rows = sweep(STUDY | {"seeds": 1, "sweep": {text: {text: {}}, "drift.offset": [-1.5]}}).rows
    header, line = csv.reader(io.StringIO(summary_csv(rows), newline=""))
    assert header[1] == line[1] == f"'{text}"
    assert line[2] == "-1.5"


def test_an_axis_cannot_hide_a_column():
    with pytest.raises(InputError, match="rename the axis"):
        sweep(STUDY | {"sweep": {"verdict": {"good": {}}}})


def share(settings, state, observation):
    return settings["k"], state


def test_the_settings_of_a_python_controller_are_swept_and_it_repeats_when_passed_again():
    mine = fixloop.Controller(share, {"k": 1.0})
    axes = {"controller.k": [0.25, 0.5], "controller.ema": [0.3]}
    runs = sweep(STUDY | {"seeds": 1, "controller": mine, "sweep": axes})
    assert [set(run.log["alpha"]) for run in runs] == [{0.25}, {0.5}]
    assert (mine.settings, runs[0].settings["controller"]["ema"]) == ({"k": 1.0}, 0.3)
    again = sweep(runs[0].settings, changes={"controller": fixloop.Controller(share, {"k": 0.25})})
    assert again[0].theta.tolist() == runs[0].theta.tolist()
    with pytest.raises(InputError, match="unknown key 'gain'; choose from k, ema, epsilon"):
        sweep(STUDY | {"controller": mine, "sweep": {"controller.gain": [1]}})


def test_python_controllers_of_one_name_are_told_to_take_their_own():
    twins = [fixloop.Controller(share, {"k": k}) for k in (0.25, 0.5)]
    with pytest.raises(InputError, match=r"'custom' twice; .*name="):
        sweep(STUDY | {"sweep": {"controller": twins}})


def test_a_bare_step_function_is_not_resumed_after_an_edit(tmp_path):
    for alpha in (0.25, 0.5):
        study = STUDY | {"seeds": 1, "sweep": {"controller": [lambda *_, a=alpha: (a, None)]}}
        assert set(sweep(study, out=tmp_path)["lambda-seed1"].log["alpha"]) == {alpha}
