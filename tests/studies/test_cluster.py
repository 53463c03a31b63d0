"""The same sweep on a real Dask scheduler and two worker processes, all on loopback."""

import logging
import socket
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.errors import InputError
from fixloop.studies.loading import load_study
from fixloop.sweeps import cluster as dask_workers
from fixloop.sweeps import work

distributed = pytest.importorskip("distributed", reason="needs the extra `cluster`")

STUDY = {
    "layers": [2, 4, 1],
    "precision": "wide",
    "batch": 4,
    "steps": 60,
    "seeds": 10,
    "pretraining": {"rows": 50, "steps": 100},
    "sweep": {"controller": ["none", "dynamic_global_throttle", "clip_norm"]},
}
ON_LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "silence_logs": 40,
    # Even without a dashboard the scheduler serves HTTP, by default on every interface.
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **ON_LOOPBACK) as running:
        yield running


def test_a_sweep_survives_a_killed_worker_with_the_same_bits(cluster, tmp_path):
    rows = np.random.default_rng(1).normal(size=(200, 3))
    np.save(tmp_path / "rows.npy", rows)
    study = STUDY | {"data": {"file": tmp_path / "rows.npy", "inputs": [0, 1], "targets": [2]}}
    victim = next(iter(cluster.workers.values())).process.process._process
    killed_at = []

    def kill_a_worker_midway(done, total):
        if done >= total // 3 and not killed_at:
            victim.kill()
            killed_at.append(done)

    address, out = cluster.scheduler_address, tmp_path / "out"
    remote = fixloop.sweep(
        study, scheduler=address, out=out, report=False, progress=kill_a_worker_midway
    )
    local = fixloop.sweep(study, workers=1)
    assert killed_at[0] < 20
    assert not victim.is_alive()
    assert remote.rows == local.rows
    assert len((out / "journal.jsonl").read_text().splitlines()) == len(remote) == 30
    for there, here in zip(remote, local, strict=True):
        np.testing.assert_equal((there.theta, dict(there.log)), (here.theta, dict(here.log)))


def test_a_cell_carries_its_files_rows_to_the_worker(cluster, tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, np.random.default_rng(1).normal(size=(200, 3)))
    cell = load_study(STUDY | {"data": {"file": path, "inputs": [0, 1], "targets": [2]}}).cell()
    with dask_workers.cluster(cluster.scheduler_address) as pool:
        rows = pool.executor.submit(lambda cell: path.unlink() or len(cell.file.samples), cell)
        assert rows.result() == 200


def test_a_users_datapath_reaches_the_workers_as_data(cluster, tmp_path):
    rosetta = (Path(__file__).parents[2] / "examples/datapaths/rosetta.py").read_text("utf-8")
    (tmp_path / "mine.py").write_text(rosetta, "utf-8")
    keys = {"layers": [2, 1], "bias": False, "steps": 30, "seeds": 2, "pretraining": {"steps": 0}}
    study = load_study(keys | {"datapath": f"{tmp_path}/mine.py:step"})
    (tmp_path / "mine.py").unlink()
    remote = fixloop.sweep(study, scheduler=cluster.scheduler_address)
    assert remote.rows == fixloop.sweep(study, workers=1).rows
    assert all(row["verdict"] for row in remote.rows)


def test_workers_with_other_code_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(work, "code_digest", lambda: "edited on this machine")
    with pytest.raises(InputError, match="a worker has other code"):
        fixloop.sweep(STUDY, scheduler=cluster.scheduler_address)


def test_a_scheduler_that_does_not_answer_is_bad_input_and_overwrites_nothing(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(dask_workers, "_CONNECT_SECONDS", 0.2)
    rows = fixloop.sweep(STUDY | {"seeds": 1}, out=tmp_path, workers=1, report=False).rows
    with socket.socket() as ours:  # bound, so that the port is nobody else's, but not listening
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            fixloop.sweep(STUDY, out=tmp_path, overwrite=True, scheduler=address)
    assert [run.summary for run in fixloop.load(tmp_path)] == rows


@pytest.mark.nightly
def test_a_lost_scheduler_is_one_error_and_logs_no_traceback(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    with distributed.LocalCluster(n_workers=0, **ON_LOOPBACK) as doomed:

        def stop_the_scheduler(_done, _total):
            doomed.close()

        with pytest.raises(InputError, match="lost the Dask scheduler"):
            fixloop.sweep(STUDY, scheduler=doomed.scheduler_address, progress=stop_the_scheduler)
    assert not [it for it in caplog.records if it.exc_info and it.name == "distributed.client"]
