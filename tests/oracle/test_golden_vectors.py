"""The oracle against answers it had no part in: AMD's headers, a Vitis simulation, firmware."""

import json
from decimal import Decimal
from fractions import Fraction
from importlib.resources import files

import numpy as np
import pytest

from fixloop_oracle.datapath import batch_rows
from fixloop_oracle.formats import cast
from fixloop_oracle.learner import Learner, train
from fixloop_oracle.loop import Loop

VECTORS = files("fixloop_spec") / "vectors"


def lines(name):
    return [json.loads(line) for line in (VECTORS / name).read_text().splitlines()]


@pytest.mark.parametrize("name", ["casts.jsonl", "reported_faults.jsonl"])
def test_casts_match_in_every_bit(name):
    for line in lines(name):
        found = [cast(value, line["format"]) for value in line["inputs"]]
        assert found == line["expected"], line["format"]


@pytest.mark.parametrize("line", lines("loops.jsonl"), ids=lambda line: line["name"])
def test_runs_match_in_every_bit(line):
    call = {key: value for key, value in line.items() if key not in ("name", "expected")}
    run = train(**call, log="basic")
    found = run.log | {"theta": run.theta}
    assert {name: found[name] for name in line["expected"]} == line["expected"]


FIRMWARE = [line for line in lines("firmware.jsonl") if not line["name"].startswith("rosetta")]


@pytest.mark.parametrize("line", FIRMWARE, ids=lambda line: line["name"])
def test_firmware_runs_match_in_every_bit(line):
    data = ("name", "expected", "x", "y", "theta", "steps")
    loop = Loop.build(**{key: value for key, value in line.items() if key not in data})
    learner = Learner(loop, line["theta"], log="basic")
    found = {"alpha": [], "sample_loss": []}
    for step in range(line["steps"]):
        rows = batch_rows(step * loop.batch, loop.batch, len(line["x"]))
        opened = learner.step(*([line[name][row] for row in rows] for name in "xy"))
        found["alpha"].append(opened["log"]["alpha"])
        found["sample_loss"] += opened.get("sample_loss", [[]])[-1]
    found["theta"] = learner.theta
    assert {name: found[name] for name in line["expected"]} == line["expected"]


def test_no_firmware_run_is_missing():
    assert len(FIRMWARE) == 69


def test_losses_match_a_vitis_simulation():
    golden = json.loads((VECTORS / "vitis_log.json").read_text())
    x = np.random.default_rng(42).uniform(0, 1, (1000, 4))
    y = x @ np.array(golden["teacher"]).T
    x, y = (rows.astype(np.float32)[golden["order"]].tolist() for rows in (x, y))
    run = train(x, y, **golden["train"], log="basic", log_every=10)
    assert len(golden["loss_every_10_steps"]) == 200
    for loss, printed in zip(run.log["loss"], golden["loss_every_10_steps"], strict=True):
        sixth_digit = Fraction(10) ** (Decimal(printed).adjusted() - 5)
        assert abs(Fraction(loss) - Fraction(printed)) <= Fraction(1, 2**16) + sixth_digit / 2
