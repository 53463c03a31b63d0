import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from fixloop import load
from fixloop.storage.files import to_json, whole_file, whole_folder, write_file
from fixloop.studies.store import open_run, save_run
from storage.made_up import made_up_run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_file_is_not_there_until_it_is_whole(tmp_path):
    with whole_file(tmp_path / "a.txt") as file:
        file.write(b"half")
        assert not (tmp_path / "a.txt").exists()
    assert contents(tmp_path) == {tmp_path / "a.txt": b"half"}


def test_a_folder_is_not_there_until_it_is_whole(tmp_path):
    with whole_folder(tmp_path / "run") as draft:
        (draft / "a").write_text("1")
        assert not (tmp_path / "run").exists()
    assert contents(tmp_path) == {tmp_path / "run" / "a": b"1"}


def test_an_interrupted_run_leaves_the_earlier_one(tmp_path):
    save_run(made_up_run(3), tmp_path / "run")
    before = contents(tmp_path)

    def interrupted():
        with open_run(tmp_path / "run") as writer:
            writer.append(made_up_run(9).log)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents(tmp_path) == before


def test_an_unfinished_run_does_not_appear(tmp_path):
    with pytest.raises(RuntimeError, match="never finished"), open_run(tmp_path / "run") as writer:
        writer.append(made_up_run().log)
    assert not list(tmp_path.iterdir())


def test_saving_again_drops_the_old_log_and_keeps_the_users_files(tmp_path):
    save_run(made_up_run(3), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    save_run(made_up_run(3, log={}), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "run.json"]


def test_a_full_disk_is_named_and_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_file(tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*a\.txt"):
        write_file(tmp_path / "a.txt", "new")
    assert contents(tmp_path) == {tmp_path / "a.txt": b"old"}


def test_a_write_that_the_system_cuts_short_leaves_the_earlier_run(tmp_path):
    pytest.importorskip("resource", reason="no limit on file size can be set here")
    save_run(made_up_run(3), tmp_path / "run")
    before = contents(tmp_path)
    script = """if True:
        import resource, sys
        from fixloop.studies.store import save_run
        from storage.made_up import made_up_run
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        save_run(made_up_run(500), sys.argv[1])"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path / "run"], capture_output=True)
    assert b"File too large" in ended.stderr
    assert contents(tmp_path) == before
    assert load(tmp_path / "run").steps == 3


def test_json_is_strict_whatever_the_array():
    strided = np.array([[np.nan, 1], [-np.inf, 2], [0.1, 3]])[:, 0]
    assert to_json({"a": strided, "b": np.int64(3)}) == b'{"a":[null,null,0.1],"b":3}'
