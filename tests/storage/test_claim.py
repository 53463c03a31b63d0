import subprocess
import sys

import pytest

from fixloop.errors import InputError
from fixloop.storage.claim import claim
from fixloop.storage.files import PARTIAL, write_file

SETTINGS = {"model": {"layers": [4, 8, 2]}, "seed": 1}


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def use(folder, kind="study", settings=SETTINGS, name="summary.csv", **options):
    with claim(folder, kind, settings, **options) as repeat:
        write_file(folder / name, "result")
    return repeat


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


def test_a_damaged_claim_vouches_for_nothing(tmp_path):
    use(tmp_path)
    (tmp_path / ".fixloop-claim").write_text("[]")
    with pytest.raises(InputError, match="did not write"):
        use(tmp_path, overwrite=True)


def test_overwriting_removes_our_files_and_no_others(tmp_path):
    use(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert use(tmp_path)
    assert not use(tmp_path, kind="gate", name="run.json", overwrite=True)
    assert visible(tmp_path) == ["notes.txt", "run.json"]


def test_a_file_added_during_a_command_is_not_taken_for_a_result(tmp_path):
    with claim(tmp_path, "study", SETTINGS):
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


def test_a_claim_that_wrote_nothing_does_not_block_the_folder(tmp_path):
    with claim(tmp_path, "study", SETTINGS):
        (tmp_path / ".DS_Store").touch()
    assert not use(tmp_path, kind="gate")


def test_one_process_at_a_time_and_a_killed_one_frees_the_folder(tmp_path):
    script = f"""if True:
        import pathlib, sys
        from fixloop.storage.claim import claim
        from fixloop.storage.files import whole_folder, write_file
        out = pathlib.Path(sys.argv[1])
        with claim(out, "study", {SETTINGS}), whole_folder(out / "second"):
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
