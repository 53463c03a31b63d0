"""Writing, loading and validating logs, and the report."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.storage.validation import validate
from fixloop.studies.store import save_run

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def runs():
    x = np.random.default_rng(0).uniform(0, 1, (1000, 4))
    call = {
        "layers": [4, 8, 2],
        "batch": 8,
        "precision": "wide",
        "controller": "streaming_throttle",
    }
    return {n: fixloop.train(x, np.sin(x[:, :2]), steps=n, **call) for n in (500, 20_000)}


@pytest.mark.parametrize("steps", [500, 20_000])
class TestLogs:
    def test_write(self, benchmark, runs, steps, tmp_path):
        """Write a full 4-8-2 log of {steps:,} steps."""
        folders = (tmp_path / str(number) for number in count())
        benchmark.pedantic(lambda: save_run(runs[steps], next(folders)), rounds=2)
        megabytes = (tmp_path / "0" / "steps.jsonl").stat().st_size / 1e6
        benchmark.extra_info["note"] = f"{megabytes:.1f} MB"
        assert (tmp_path / "0" / "steps.jsonl").read_bytes().count(b"\n") == steps

    def test_load(self, benchmark, runs, steps, tmp_path):
        """Load and check a full 4-8-2 log of {steps:,} steps."""
        save_run(runs[steps], tmp_path)
        run = benchmark.pedantic(fixloop.load, [tmp_path], rounds=2)
        assert np.array_equal(run.log["loss"], runs[steps].log["loss"])

    def test_validate(self, benchmark, runs, steps, tmp_path):
        """Validate a full 4-8-2 log of {steps:,} steps."""
        save_run(runs[steps], tmp_path)
        validation = benchmark.pedantic(validate, [tmp_path], rounds=2)
        assert (validation.passed, validation.rows) == (True, steps)

    def test_plot(self, benchmark, runs, steps, tmp_path):
        """`run.plot()` of {steps:,} steps, saved as PNG."""
        benchmark.pedantic(runs[steps].plot, [tmp_path / "run.png"], rounds=1)
        assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("what", "study", "changes", "target"),
    [
        ("one run", {"layers": [4, 2]}, {}, None),
        ("the built-in study", "builtin", {}, 6),
        # The page's cost does not depend on the length of runs whose logs are not kept.
        ("a 41 × 41 × 3 map", EXAMPLES / "stability_map.toml", {"steps": 20, "drift.step": 0}, 2),
    ],
    ids=["one", "builtin", "map"],
)
def test_report(benchmark, what, study, changes, target, tmp_path):
    """report.html for {what}."""
    fixloop.sweep(study, changes=changes, out=tmp_path, report=False)
    page = tmp_path / "report.html"
    benchmark.pedantic(fixloop.load(tmp_path).write_report, [page], rounds=1)
    benchmark.extra_info["note"] = f"{page.stat().st_size / 1e6:.2f} MB"
    if target:
        benchmark.extra_info["target_seconds"] = target
    assert "<img" in page.read_text("utf-8")
