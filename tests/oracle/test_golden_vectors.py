"""The oracle against answers it had no part in: AMD's headers and a Vitis simulation."""

import json
from decimal import Decimal
from fractions import Fraction
from importlib.resources import files

import numpy as np
import pytest

from fixloop_oracle.formats import cast
from fixloop_oracle.learner import train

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
