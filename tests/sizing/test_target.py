"""The figures of docs/sizing.md: designs for studies drawn at random, tried on runs of their own.

Show them with `pytest -m nightly -s tests/sizing/test_target.py`.
"""

import os
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.studies.loading import load_study

pytestmark = pytest.mark.nightly

EXAMPLES = Path(__file__).parents[2] / "examples"
STUDIES = range(200, 224)
# A seed that fails tends to fail in most variations, so a study's rate rests on the count of seeds.
NEW_SEEDS = list(range(10_001, 10_201))


def drawn_study(number):
    draws = np.random.default_rng(number)
    inputs, outputs = int(draws.integers(2, 9)), int(draws.integers(1, 3))
    hidden = [int(draws.integers(3, 9))] * int(draws.integers(2))
    teacher = [max(2, size // 2) for size in hidden] * int(draws.integers(2))
    return {
        "layers": [inputs, *hidden, outputs],
        "learning_rate": float(draws.choice([0.03, 0.05, 0.1, 0.2])),
        "batch": int(draws.choice([2, 4, 8, 16])),
        "steps": int(draws.choice([200, 400, 600])),
        "controller": str(draws.choice(["none", "streaming_throttle", "dynamic_global_throttle"])),
        "error_target": float(draws.choice([0.05, 0.1, 0.2])),
        "data": {
            "noise": float(draws.choice([0, 0.1])),
            "teacher_layers": [inputs, *teacher, outputs],
        },
        "drift": {"step": 20, "gain": round(draws.uniform(1.3, 3.5), 1)},
    }


def recovered(study, precision, changes):
    changes = changes | {"precision": precision, "keep": "summaries"}
    rows = fixloop.sweep(study, changes=changes, workers=1).rows
    return {row["seed"] for row in rows if row["verdict"] == "recovered"}


def failures(study, sizing, variations):
    """The runs that the design fails where `wide` recovers, and those where `wide` does."""
    failed = runs = 0
    for changes in variations:
        in_wide = recovered(study, "wide", changes)
        failed += len(in_wide - recovered(study, sizing.precision, changes))
        runs += len(in_wide)
    return failed, runs


def variations_of(study):
    gain = study["drift"]["gain"]
    return [
        {"seeds": NEW_SEEDS, "drift.gain": each, "steps": length * study["steps"]}
        for each in (1, (1 + gain) / 2, gain, 1.15 * gain)
        for length in (1, 4)
    ]


def show(name, sizing, failed, runs):
    print(
        f"\n{name}: {sizing.status} in round {len(sizing.confirmations)}, {sizing.bits['sized']} "
        f"bits, {sizing.costs[0].total / sizing.costs[1].total:.0%} of wide's cost, "
        f"bound {sizing.failure_bound:.1%}; fails {failed} of {runs} new runs"
    )


def test_designs_fail_under_3_percent_of_new_runs_with_under_half_the_bits_of_wide():
    found = []
    for number in STUDIES:
        study = drawn_study(number)
        sizing = fixloop.size(study, workers=1)
        if sizing.status == "float_fails":
            print(f"\nstudy {number}: float fails")
            continue
        failed, runs = failures(study, sizing, variations_of(study))
        show(f"study {number}", sizing, failed, runs)
        assert not sizing.passed or failed < 0.03 * runs
        found.append((failed, runs, sizing.bits["sized"], sizing.bits["wide"]))
    failed, runs, bits, wide = np.sum(found, axis=0)
    print(f"{len(found)} studies: {failed} of {runs} runs fail, {bits / wide:.1%} of wide's bits")
    assert len(found) >= len(STUDIES) / 2
    assert failed < 0.03 * runs
    assert bits < wide / 2


@pytest.mark.parametrize(
    ("name", "file"), [("gas_turbine", "gt_2011.csv"), ("air_quality", "AirQualityUCI.csv")]
)
def test_the_design_for_a_public_file_holds_on_new_seeds_and_four_passes(name, file):
    path = Path(os.environ.get("FIXLOOP_DATA", "")) / file
    if not path.is_file():
        pytest.skip(f"needs {file} in FIXLOOP_DATA")
    study = load_study(EXAMPLES / f"{name}.toml", {"log.hessian_every": 0}, path)
    sizing = fixloop.size(study, workers=1)
    steps = study.cell().plan().steps
    common = {"seeds": NEW_SEEDS[:40], "controller": sizing.controller}
    failed, runs = failures(study, sizing, [common | {"steps": n * steps} for n in (1, 4)])
    show(name, sizing, failed, runs)
    assert sizing.passed
    assert failed < 0.03 * runs
