"""What a sweep keeps, replaces and refuses in a folder that already holds results."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.errors import InputError
from fixloop.storage.validation import validate
from fixloop.sweeps import identity

STUDY = {"layers": [2, 1], "batch": 2, "steps": 20, "seeds": 3, "pretraining": {"steps": 0}}
NAMES = [f"study-seed{seed}" for seed in (1, 2, 3)]


def sweep(out, study=STUDY, **options):
    return fixloop.sweep(study, out=out, **{"workers": 1, "report": False, **options})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def interrupt_at(count):
    def progress(done, _total):
        if done >= count:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("workers", [1, 2])
def test_overwriting_keeps_a_users_files_in_runs_that_stay_and_runs_that_go(tmp_path, workers):
    sweep(tmp_path)
    mine = [tmp_path / name / "notes.txt" for name in NAMES]
    for path in mine:
        path.write_text("mine")
    sweep(tmp_path, STUDY | {"seeds": 2, "steps": 9}, overwrite=True, workers=workers)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert [run.steps for run in fixloop.load(tmp_path)] == [9, 9]
    assert list((tmp_path / NAMES[2]).iterdir()) == mine[2:]
    assert validate(tmp_path).passed


def test_earlier_results_go_only_when_the_first_new_run_has_finished(tmp_path):
    sweep(tmp_path)
    before, shorter = contents(tmp_path), STUDY | {"steps": 9}
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path, shorter, overwrite=True, progress=interrupt_at(0))
    assert contents(tmp_path) == before
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path, shorter, overwrite=True, progress=interrupt_at(1))
    assert [run.steps for run in fixloop.load(tmp_path)] == [9]
    assert sweep(tmp_path, shorter).rows == sweep(None, shorter).rows


@pytest.mark.parametrize("keep", ["logs", "summaries"])
def test_overwriting_one_run_never_removes_the_others(tmp_path, keep):
    study = STUDY | {"keep": keep}
    rows = sweep(tmp_path, study).rows
    sweep(tmp_path, study, run=NAMES[1], overwrite=True)
    stored = fixloop.load(tmp_path)
    assert (stored.rows, list(stored.runs)) == (rows, NAMES if keep == "logs" else NAMES[1:2])
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"steps was 20 and is now 9.* 2 of their runs"):
        sweep(tmp_path, study | {"steps": 9}, run=NAMES[1], overwrite=True)
    assert contents(tmp_path) == before


def test_a_folders_only_run_can_be_overwritten_with_other_settings(tmp_path):
    sweep(tmp_path, run=NAMES[0])
    sweep(tmp_path, STUDY | {"steps": 9}, run=NAMES[0], overwrite=True)
    assert [run.steps for run in fixloop.load(tmp_path)] == [9]


def test_saving_a_run_does_not_remove_a_study(tmp_path):
    run, before = sweep(tmp_path)[0], contents(tmp_path)
    with pytest.raises(InputError, match="holds a study"):
        run.save(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_run_that_a_user_saved_in_the_folder_is_not_taken_for_the_studys(tmp_path):
    sweep(tmp_path)[0].save(tmp_path / "favourite")
    before = contents(tmp_path / "favourite")
    assert list(sweep(tmp_path, STUDY | {"steps": 9}, overwrite=True).runs) == NAMES
    assert contents(tmp_path / "favourite") == before


def with_alpha(alpha):
    return STUDY | {"controller": fixloop.Controller(lambda *_: (alpha, None))}


def stored_alphas(folder):
    return [run.log["alpha"][0] for run in fixloop.load(folder)]


def test_runs_of_an_edited_python_controller_never_stand_beside_the_old(tmp_path):
    sweep(tmp_path, with_alpha(0.25))
    sweep(tmp_path, with_alpha(0.5), run=NAMES[0])
    assert stored_alphas(tmp_path) == [0.5] * 3
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path, with_alpha(0.75), progress=interrupt_at(1))
    assert stored_alphas(tmp_path) == [0.75]
    sweep(tmp_path, with_alpha("broken"))
    assert stored_alphas(tmp_path) == []


def test_results_of_other_code_are_not_resumed(tmp_path, monkeypatch):
    sweep(tmp_path, run=NAMES[0])
    monkeypatch.setattr(identity, "code_digest", lambda: "edited")
    with pytest.raises(InputError, match="the digest of fixloop's code"):
        sweep(tmp_path)


SOURCE = '''"""It's #1."""
LIMIT = 1  # don't raise it

def mark():
    return "#", '"'  # a "quote
'''


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("  # don't raise it", "", False),
        ("    return", "    # Why.\n\n    return", False),
        ('"""It', '# Heading\n"""It', False),
        ('a "quote', "reworded", False),
        ("= 1", "= 2", True),
        ('"#"', '"#2"', True),
        ("'\"'", "'\"', 0", True),
        ("    return", "    pass\nreturn", True),
    ],
)
def test_any_modules_code_counts_and_its_comments_do_not(tmp_path, old, new, counts):
    module = tmp_path / "new" / "package" / "module.py"
    module.parent.mkdir(parents=True)
    module.write_text(SOURCE)
    before = identity.package_digest(tmp_path)
    assert old in SOURCE
    module.write_text(SOURCE.replace(old, new))
    assert (identity.package_digest(tmp_path) != before) == counts


def study_of_a_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.random.default_rng(0).normal(size=(60, 3)))
    data = {"file": path, "inputs": [0, 1], "targets": [2]}
    return {"layers": [2, 1], "batch": 2, "pretraining": {"rows": 20, "steps": 5}, "data": data}


def test_results_hold_no_absolute_path_and_move_with_their_data(tmp_path):
    first, second = tmp_path / "secret", tmp_path / "moved"
    results = sweep(first / "out", study_of_a_file(first / "data" / "rows.npy"), report=True)
    results[0].save(first / "alone")
    assert not [path for path, content in contents(first).items() if b"secret" in content]
    shutil.move(first, second)
    for run in (fixloop.load(second / "out")[0], fixloop.load(second / "alone")):
        assert sweep(None, run.settings)[0].theta.tolist() == run.theta.tolist()
    resumed = []
    study = study_of_a_file(second / "data" / "rows.npy")
    sweep(second / "out", study, on_resume=lambda *counts: resumed.append(counts))
    assert resumed == [(1, 1)]


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        (["a/x.npy", "b/y.npy"], ["x.npy", "y.npy"]),
        (["a/x.npy", "b/x.npy"], ["a/x.npy", "b/x.npy"]),
    ],
)
def test_an_axis_over_data_files_names_no_folder_that_it_need_not(tmp_path, files, labels):
    paths = [tmp_path / "secret" / file for file in files]
    _, study = map(study_of_a_file, paths)
    study |= {"sweep": {"data.file": paths}}
    results = sweep(tmp_path / "secret" / "out", study)
    assert [row["data.file"] for row in results.rows] == labels
    assert not [path for path, content in contents(tmp_path).items() if b"secret" in content]


def test_a_data_file_under_another_home_is_stored_by_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "me")
    sweep(tmp_path / "me" / "out", study_of_a_file(tmp_path / "colleague" / "rows.npy"))
    assert fixloop.load(tmp_path / "me" / "out")[0].settings["data"]["file"] == "rows.npy"


def test_a_failed_runs_error_names_its_file_without_the_folder(tmp_path, monkeypatch):
    def fail(cell, **_):
        raise InputError(f"{cell.recipe.data.file}: is no good")

    monkeypatch.setattr("fixloop.sweeps.dispatch.run_cell", fail)
    (row,) = sweep(None, study_of_a_file(tmp_path / "rows.npy")).rows
    assert row["error"] == "rows.npy: is no good"
