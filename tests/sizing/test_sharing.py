"""Where a search's runs happen changes nothing."""

import json
import subprocess
import sys

import pytest

from fixloop.sizing import sharing
from fixloop.studies.loading import load_study
from fixloop.sweeps import workers

STUDY = {
    "layers": [2, 1],
    "learning_rate": 0.1,
    "batch": 4,
    "steps": 100,
    "drift": {"step": 10, "gain": 2},
    "data": {"rows": 256, "held_out": 64},
    "pretraining": {"rows": 256, "steps": 500},
}
# In a process of its own, as the threads that other tests leave would rule out forking.
ON_ONE_AND_THREE = """
import json, sys, fixloop
from fixloop.sizing.runner import Runner

made_here, run = [], Runner.__call__
Runner.__call__ = lambda *given: made_here.append(None) or run(*given)
for workers in (1, 3):
    made_here.clear()
    sizing = fixloop.size(json.loads(sys.argv[1]), seeds=6, fresh=12, workers=workers)
    print(json.dumps([len(made_here), sizing.as_dict()]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_processes_take_many_brief_runs_and_change_no_result():
    printed = subprocess.check_output([sys.executable, "-c", ON_ONE_AND_THREE, json.dumps(STUDY)])
    (all_runs, alone), (own_runs, shared) = map(json.loads, printed.splitlines())
    assert own_runs < 0.8 * all_runs
    assert shared == alone


@pytest.mark.parametrize(
    ("changes", "suits"),
    [
        ({}, True),
        ({"sweep": {"steps": [100, 100_000]}}, False),
        ({"data": {"file": "rows.csv", "inputs": ["a", "b"], "targets": ["c"]}}, False),
    ],
)
def test_long_runs_and_files_stay_with_threads(tmp_path, monkeypatch, changes, suits):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "can_fork", lambda: True)
    rows = (f"{n % 7},{n % 5},{n % 7 - n % 5}\n" for n in range(1000))
    (tmp_path / "rows.csv").write_text("".join(["a,b,c\n", *rows]))
    assert sharing._suits_processes(load_study(STUDY | changes)) == suits
