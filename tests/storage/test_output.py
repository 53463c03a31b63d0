import json
import subprocess
import sys

import pytest

from fixloop.errors import InputError
from fixloop.storage.files import PARTIAL, whole_folder, write_file
from fixloop.storage.output import output_folder

SETTINGS = {"model": {"layers": [4, 8, 2]}, "seed": 1}


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def use(folder, kind="study", settings=SETTINGS, name="summary.csv", **options):
    with output_folder(folder, kind, settings, **options) as output:
        write_file(folder / name, "result")
    return output.has_results


def test_the_same_command_can_be_repeated(tmp_path):
    assert [use(tmp_path / "new" / "out") for _ in range(3)] == [False, True, True]


def test_other_settings_are_refused_by_name(tmp_path):
    use(tmp_path)
    with pytest.raises(InputError, match=r"model\.layers\.1 was 8 and is now 9.*--overwrite"):
        use(tmp_path, settings=SETTINGS | {"model": {"layers": [4, 9, 2]}})


def test_another_kind_is_refused(tmp_path):
    use(tmp_path)
    with pytest.raises(InputError, match="of kind 'study'"):
        use(tmp_path, kind="gate")


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_of_foreign_files_is_refused_and_left_untouched(tmp_path, overwrite):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match=r"did not write, such as 'summary\.csv'"):
        use(tmp_path, overwrite=overwrite)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        use(tmp_path / "out")


def test_a_damaged_record_vouches_for_nothing(tmp_path):
    use(tmp_path)
    (tmp_path / ".fixloop-claim").write_text("[]")
    with pytest.raises(InputError, match="did not write"):
        use(tmp_path, overwrite=True)


def test_overwriting_removes_our_files_and_no_others(tmp_path):
    use(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert use(tmp_path)
    use(tmp_path, kind="gate", name="run.json", overwrite=True)
    assert visible(tmp_path) == ["notes.txt", "run.json"]


def test_a_file_added_during_a_command_is_not_taken_for_a_result(tmp_path):
    with output_folder(tmp_path, "study", SETTINGS):
        write_file(tmp_path / "run.json", "result")
        (tmp_path / "notes.txt").write_text("mine")
    write_file(tmp_path / "my plot.png", "saved through fixloop afterwards")
    use(tmp_path, overwrite=True)
    assert visible(tmp_path) == ["my plot.png", "notes.txt", "summary.csv"]


def test_an_edited_result_is_not_written_over(tmp_path):
    use(tmp_path)
    (tmp_path / "summary.csv").write_text("result, with my notes")
    with pytest.raises(InputError, match=r"summary\.csv: was edited"):
        use(tmp_path)
    (tmp_path / "summary.csv").unlink()
    use(tmp_path)


def test_a_command_that_wrote_nothing_does_not_block_the_folder(tmp_path):
    with output_folder(tmp_path, "study", SETTINGS):
        (tmp_path / ".DS_Store").touch()
    assert not use(tmp_path, kind="gate")


def test_one_process_at_a_time_and_a_killed_one_frees_the_folder(tmp_path):
    script = f"""if True:
        import pathlib, sys
        from fixloop.storage.output import output_folder
        from fixloop.storage.files import whole_folder, write_file
        out = pathlib.Path(sys.argv[1])
        with output_folder(out, "study", {SETTINGS}), whole_folder(out / "second"):
            write_file(out / "first", "result")
            print("writing", flush=True)
            sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as other:
        assert other.stdout.readline().strip() == b"writing"
        with pytest.raises(InputError, match="another fixloop command is writing"):
            use(tmp_path, overwrite=True)
        assert list(tmp_path.glob(f"{PARTIAL}*"))
        other.kill()
    (tmp_path / "notes.txt").write_text("mine")
    assert use(tmp_path)
    assert visible(tmp_path) == ["first", "notes.txt", "summary.csv"]
    assert not list(tmp_path.glob(f"{PARTIAL}*"))
    use(tmp_path, overwrite=True)
    assert visible(tmp_path) == ["notes.txt", "summary.csv"]


def write_runs(folder, *names, **options):
    with output_folder(folder, "study", SETTINGS, **options):
        for name in names:
            with whole_folder(folder / name) as draft:
                write_file(draft / "run.json", "result")


def files_under(folder):
    found = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in found if not name.startswith("."))


@pytest.mark.parametrize("record", ["of this release", "of 0.1.0"])
def test_overwriting_spares_a_users_files_inside_the_folders_of_runs(tmp_path, record):
    write_runs(tmp_path, "a", "b", "c")
    if record == "of 0.1.0":
        whole_folders = {"kind": "study", "settings": SETTINGS, "written": dict.fromkeys("abc")}
        (tmp_path / ".fixloop-claim").write_text(json.dumps(whole_folders))
    for name in ("a/notes.txt", "b/plots/run.json"):
        write_file(tmp_path / name, "mine")
    write_runs(tmp_path, "a", overwrite=True)
    assert files_under(tmp_path) == ["a/notes.txt", "a/run.json", "b/plots/run.json"]
    assert visible(tmp_path) == ["a", "b"]


def test_a_run_that_was_moved_away_and_linked_is_the_users(tmp_path):
    write_runs(tmp_path / "out", "a")
    (tmp_path / "out" / "a").symlink_to((tmp_path / "out" / "a").rename(tmp_path / "archive"))
    write_runs(tmp_path / "out", "b", overwrite=True)
    assert files_under(tmp_path / "archive") == ["run.json"]


def test_a_command_that_fails_before_its_first_result_removes_nothing(tmp_path):
    use(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path, "gate", {}, overwrite=True):
        raise KeyboardInterrupt
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_users_file_with_the_name_of_a_result_is_not_written_over(tmp_path, overwrite):
    use(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html: is in the way"):
        use(tmp_path, name="report.html", overwrite=overwrite)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert (tmp_path / "summary.csv").exists()


def test_overwriting_sets_each_edited_result_aside_and_says_so(tmp_path, caplog):
    use(tmp_path)
    for notes in ("first", "second"):
        (tmp_path / "summary.csv").write_text(notes)
        use(tmp_path, overwrite=True)
    texts = {name: (tmp_path / name).read_text() for name in visible(tmp_path)}
    assert texts == {
        "summary.csv": "result",
        "summary.csv.edited": "first",
        "summary.csv.edited2": "second",
    }
    assert "is kept as summary.csv.edited2" in caplog.text
