import subprocess
import sys

import pytest

from fixloop.errors import InputError
from fixloop.records.claim import claim
from fixloop.records.files import PARTIAL

SETTINGS = {"model": {"layers": [4, 8, 2]}, "seed": 1}


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def use(folder, kind="study", settings=SETTINGS, name="summary.csv", **options):
    with claim(folder, kind, settings, **options) as repeat:
        (folder / name).write_text("result")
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
        from fixloop.records.claim import claim
        from fixloop.records.files import whole_folder
        out = pathlib.Path(sys.argv[1])
        with claim(out, "study", {SETTINGS}), whole_folder(out / "second"):
            (out / "first").mkdir()
            print("writing", flush=True)
            sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as other:
        assert other.stdout.readline().strip() == b"writing"
        with pytest.raises(InputError, match="another fixloop command is writing"):
            use(tmp_path, overwrite=True)
        assert list(tmp_path.glob(f"{PARTIAL}*"))
        other.kill()
    assert use(tmp_path)
    assert visible(tmp_path) == ["first", "summary.csv"]
    assert not list(tmp_path.glob(f"{PARTIAL}*"))
