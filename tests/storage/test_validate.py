import json

import pytest
from click.testing import CliRunner

from fixloop import load
from fixloop.cli import main
from fixloop.errors import InputError
from fixloop.storage.files import PARTIAL
from fixloop.storage.validation import PROBLEMS_KEPT, validate
from fixloop.studies.results import StudyRecord
from fixloop.studies.store import save_results, save_run, stored_runs
from storage.made_up import made_up_run


@pytest.fixture
def folder(tmp_path):
    save_run(made_up_run(5), tmp_path / "a run")
    return tmp_path / "a run"


def edit_lines(path, change):
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


def edit_row(path, index, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    change(rows[index])
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def edit_run(folder, change):
    run = json.loads((folder / "run.json").read_text())
    change(run)
    (folder / "run.json").write_text(json.dumps(run))


def cli(*arguments):
    return CliRunner().invoke(main, ["validate", *map(str, arguments)])


def test_a_pass_says_how_much_it_checked(folder):
    ended = cli(folder.parent, "--json")
    assert ended.exit_code == 0
    expected = {"passed": True, "records": 1, "rows": 5, "problem_count": 0, "problems": []}
    assert json.loads(ended.stdout) == expected | {"unfinished": []}


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        (lambda row: row.update(alpha=1.2), "alpha", "maximum"),
        (lambda row: row.pop("loss"), "loss", "is missing"),
        (lambda row: row.pop("rail_bias"), "rail_bias", "is missing"),
        (lambda row: row.update(extra=1), "extra", "is not a field"),
        (lambda row: row.update(loss=None), "loss", "number"),
        (lambda row: row.update(loss="1"), "loss", "number"),
        (lambda row: row.update(lost_updates=0.5), "lost_updates", "integer"),
        (lambda row: row.update(cosine=float("nan")), "cosine", "not strict JSON at 'NaN'"),
        (lambda row: row.update(gain=float("inf")), "gain", "not strict JSON"),
        (lambda row: row["rail_input"].pop(), "rail_input", "has 1 values, not 2"),
        (lambda row: row["rail_input"].append(0), "rail_input", "has 3 values, not 2"),
        (lambda row: row.update(rail_input=[0, 2]), "rail_input.1", "maximum"),
        (lambda row: row.update(step=1), "step", "1 follows 1"),
    ],
)
def test_a_bad_row_is_named_by_file_line_and_field(folder, change, field, cause):
    edit_row(folder / "steps.jsonl", 2, change)
    (problem,) = validate(folder).problems
    assert (problem.file, problem.line, problem.field) == (str(folder / "steps.jsonl"), 3, field)
    assert cause in problem.cause
    with pytest.raises(InputError, match=f"line 3: {field}: "):
        load(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: lines[:-1], "is cut short: it has 4 rows, and its run declares 5"),
        (lambda lines: [], "is cut short: it has 0 rows"),
        (lambda lines: [*lines[:-1], lines[-1][:-2]], "is cut short"),
        (lambda lines: [*lines[:-1], lines[-1].replace("}", ",}")], "not strict JSON at ','"),
        (lambda lines: lines + lines[-1:], "is too long"),
        (lambda lines: lines[::-1], "follows"),
        (lambda lines: [*lines[:-1], "[1]\n"], "object"),
    ],
)
def test_a_damaged_log_never_passes(folder, change, cause):
    edit_lines(folder / "steps.jsonl", change)
    ended = cli(folder)
    assert ended.exit_code == 1
    assert cause in ended.stdout


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (lambda run: run.pop("verdict"), "verdict"),
        (lambda run: run.pop("kind"), "kind"),
        (lambda run: run.update(verdict="fine"), "verdict"),
        (lambda run: run.update(extra=1), "extra"),
        (lambda run: run.update(kind=["ablation"]), "kind"),
        (lambda run: run.update(schema_version=99), "schema_version"),
        (lambda run: run["settings"].pop("batch"), "settings.batch"),
        (lambda run: run["versions"].update(numpy=2), "versions.numpy"),
        (lambda run: run["overflows"]["input"].pop(), "overflows.input"),
    ],
)
def test_a_bad_run_file_is_named_by_field(folder, change, field):
    edit_run(folder, change)
    ended = cli(folder, "--json")
    assert ended.exit_code == 1
    assert [problem["field"] for problem in json.loads(ended.stdout)["problems"]] == [field]


def test_a_run_cannot_waive_the_check_of_lengths(folder):
    edit_run(folder, lambda run: run["log"]["lengths"].clear())
    assert not validate(folder).passed


@pytest.mark.parametrize("name", ["run.json", "steps.jsonl"])
def test_half_a_run_never_passes(folder, name):
    (folder / name).unlink()
    (problem,) = validate(folder.parent).problems
    assert problem.file == str(folder / name)
    assert "is missing" in problem.cause


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b"[]", b"null"])
def test_a_file_that_is_no_result_is_a_problem(folder, content):
    (folder / "run.json").write_bytes(content)
    assert cli(folder).exit_code == 1


def test_a_study_that_lost_a_run_never_passes(folder):
    runs = stored_runs(folder.parent, [folder.name, "gone"])
    save_results(StudyRecord("study", {}, {}, [], (), runs), folder.parent)
    assert [problem.cause for problem in validate(folder.parent).problems] == [
        "the run 'gone' is missing"
    ]


@pytest.mark.parametrize("name", ["", "absent"])
def test_a_folder_without_results_never_passes(tmp_path, name):
    ended = cli(tmp_path / name)
    assert ended.exit_code == 2
    assert len(ended.stderr.splitlines()) == 1


def test_a_draft_is_passed_over(folder):
    (folder.parent / f"{PARTIAL}1").mkdir()
    (folder.parent / f"{PARTIAL}1" / "steps.jsonl").write_text("{")
    assert validate(folder.parent).passed


def test_files_saved_by_a_windows_editor_still_pass(folder):
    for path in folder.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert validate(folder).passed


def test_a_flood_of_problems_is_counted_but_not_kept(tmp_path):
    run = made_up_run(3 * PROBLEMS_KEPT)
    run.log["alpha"][:] = 2
    save_run(run, tmp_path)
    assert f"... and {2 * PROBLEMS_KEPT} more." in cli(tmp_path).stdout


def test_a_run_may_hold_a_program_and_further_settings(tmp_path):
    made_up_run().save(tmp_path)
    run = json.loads((tmp_path / "run.json").read_bytes())
    run["settings"] |= {"datapath": {"name": "mine", "program": {"tensors": []}}, "more": 1}
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert validate(tmp_path).passed
    assert load(tmp_path).log["overflow_scaled_error"].shape == (5, 2)
