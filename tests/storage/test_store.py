import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fixloop
from fixloop.results.study import Results
from fixloop.storage.validation import validate
from fixloop.studies.results import Finding
from fixloop.studies.store import (
    load_run,
    open_run,
    save_results,
    save_run,
    some_fields,
    stored_runs,
)
from storage.made_up import made_up_log, made_up_run


def assert_same_log(found, expected):
    assert set(found) == set(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name, strict=True)


@pytest.mark.parametrize("levels", [(), ("full",), ("full", "hessian")])
@pytest.mark.parametrize(("rows", "layers"), [(1, 1), (7, 3), (1100, 2)])
def test_a_run_comes_back_as_it_was(tmp_path, rows, layers, levels):
    run = made_up_run(rows, layers, levels, name="ñ <b>", verdict="slow", drift_steps=(3,))
    run.log["cosine"][0] = np.nan
    save_run(run, tmp_path)
    back = fixloop.load(str(tmp_path))
    assert_same_log(back.log, run.log)
    assert back.theta.tolist() == run.theta.tolist()
    assert vars(back) | {"log": 0, "theta": 0} == vars(run) | {"log": 0, "theta": 0}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=40))
def test_floats_come_back_in_every_bit(tmp_path_factory, values):
    values = np.array([*values, -0.0, 5e-324, 1.7976931348623157e308, 2.0**63])
    run = made_up_run(len(values), layers=1, theta=values)
    run.log["activation_min"] = values[:, None]
    folder = tmp_path_factory.mktemp("run")
    save_run(run, folder)
    back = fixloop.load(folder)
    assert back.theta.tobytes() == back.log["activation_min"].tobytes() == values.tobytes()


def test_a_run_that_stopped_at_once_has_an_empty_log(tmp_path):
    save_run(made_up_run(0, stopped=True), tmp_path)
    assert validate(tmp_path).passed
    assert fixloop.load(tmp_path).log["loss"].shape == (0,)


def write_in_chunks(folder, chunks, rows):
    log = made_up_log(rows)
    with open_run(folder) as writer:
        writer.append(made_up_log(0))
        for chunk in range(chunks):
            writer.append(log | {"step": log["step"] + chunk * rows})
        writer.finish(made_up_run(0, steps=chunks * rows))


def test_a_few_fields_are_read_without_holding_the_rest(tmp_path):
    run = made_up_run(2100)
    save_run(run, tmp_path)
    found, peak = traced(lambda: some_fields(load_run(tmp_path), ("step", "gradient_min")))
    assert_same_log(found, some_fields(run, ("step", "gradient_min")))
    assert len(found) == 2
    assert peak < sum(values.nbytes for values in run.log.values()) / 2


def traced(work):
    tracemalloc.start()
    result = work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return result, peak


def test_chunks_join_up(tmp_path):
    write_in_chunks(tmp_path, chunks=3, rows=4)
    assert fixloop.load(tmp_path).log["step"].tolist() == list(range(12))


def test_memory_does_not_grow_with_the_log(tmp_path):
    def write_and_validate(chunks):
        write_in_chunks(tmp_path / str(chunks), chunks, rows=50)
        return validate(tmp_path / str(chunks)).rows

    (few, short), (many, long) = (traced(partial(write_and_validate, n)) for n in (2, 20))
    assert (few, many) == (100, 1000)
    assert long < 1.5 * short


@pytest.fixture
def study(tmp_path):
    rows = [{"name": name, "gain": gain, "verdict": "slow"} for name, gain in [("a", 1), ("b", 2)]]
    save_run(made_up_run(name="a", summary=rows[0]), tmp_path / "a")
    findings = [Finding("Why?", "So.", ["x"], [[1.5]])]
    results = Results("Title", {}, {"gain": [1, 2]}, rows, findings, stored_runs(tmp_path, ["a"]))
    save_results(results, tmp_path)
    return results


def test_a_study_comes_back_as_it_was(tmp_path, study):
    back = fixloop.load(tmp_path)
    assert vars(back) | {"runs": 0} == vars(study) | {"runs": 0}
    assert [run.name for run in back] == [back[0].name] == [back["a"].name] == ["a"]
    assert_same_log(back["a"].log, made_up_log(5))


@pytest.mark.parametrize(("name", "cause"), [("b", "only the summary"), ("c", "unknown run")])
def test_a_run_that_was_not_kept_says_so(study, name, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        study[name]


@pytest.mark.usefixtures("study")
def test_an_unfinished_study_gives_its_finished_runs(tmp_path):
    (tmp_path / "study.json").unlink()
    back = fixloop.load(tmp_path)
    assert "unfinished" in back.title
    assert [row["name"] for row in back.rows] == ["a"]


@pytest.mark.parametrize(("name", "cause"), [("", "holds neither"), ("absent", "no such folder")])
def test_a_folder_without_results_is_refused(tmp_path, name, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        fixloop.load(tmp_path / name)


def test_loading_needs_neither_matplotlib_nor_llvmlite():
    script = "import sys, fixloop; fixloop.load, fixloop.Run; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "llvmlite"} & set(modules)


def test_a_trained_run_is_saved_once_and_never_over_another(tmp_path):
    first, other = (fixloop.train([[1.0]], [[y]], layers=[1, 1], steps=4) for y in (1.0, 2.0))
    first.save(tmp_path)
    first.save(tmp_path)
    with pytest.raises(fixloop.InputError, match="holds other results"):
        other.save(tmp_path)
    assert_same_log(fixloop.load(tmp_path).log, first.log)
    other.save(tmp_path, overwrite=True)
    assert_same_log(fixloop.load(tmp_path).log, other.log)


def test_a_run_saved_over_its_own_study_keeps_its_log(tmp_path):
    study = {"layers": [2, 1], "steps": 20, "pretraining": {"steps": 0}}
    results = fixloop.sweep(study, out=tmp_path, report=False)
    expected = dict(results[0].log)
    results[0].save(tmp_path, overwrite=True)
    assert_same_log(fixloop.load(tmp_path).log, expected)
