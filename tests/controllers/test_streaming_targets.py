"""What `streaming_throttle` is for, measured against the other controllers."""

from pathlib import Path

import numpy as np
import pytest

import fixloop

GRID = Path(__file__).parents[2] / "examples/controllers.toml"


def recovered(controller, seeds):
    changes = {"controller": controller, "seeds": seeds, "keep": "summaries"}
    rows = fixloop.sweep(changes=changes, workers=1).rows
    return {row["name"] for row in rows if row["verdict"] == "recovered"}


@pytest.mark.nightly
@pytest.mark.parametrize("seeds", [3, range(101, 111)])
def test_it_recovers_wherever_algorithm_1_does_in_the_built_in_study(seeds):
    baseline = recovered("dynamic_global_throttle", seeds)
    assert any(name.startswith("exp001-tight-full") for name in baseline)
    assert baseline - recovered("streaming_throttle", seeds) == set()


@pytest.mark.nightly
@pytest.mark.parametrize(("noise", "share_of_rival"), [(0, 0.5), (0.2, 1), (0.3, 1)])
def test_it_fails_less_often_than_the_best_other_controller(noise, share_of_rival):
    results = fixloop.sweep(GRID, changes={"data.noise": noise})
    failures = {
        name: np.mean(
            [r["verdict"] != "recovered" for r in results.rows if r["controller"] == name]
        )
        for name in results.axes["controller"]
    }
    ours = failures.pop("streaming_throttle")
    del failures["shift_throttle"]  # it has the same limits, so it is no rival
    assert ours <= share_of_rival * min(failures.values())
