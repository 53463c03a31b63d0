"""PROGRAM-15 on whole runs. Left to itself, a subject may give short runs to one back end only."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from fixloop_conformance.core import test_datapath, test_firmware
from fixloop_conformance.harness import clause, for_all, words
from fixloop_conformance.harness.calls import calls, layer_sizes
from fixloop_conformance.harness.datapath_calls import runs
from fixloop_conformance.harness.laws import NAMES, THROTTLE, controllers
from fixloop_conformance.harness.reference import vectors

LAYERS = [9, 3, 2]


def back_ends(subject):
    """Each as a subject of its own."""
    return [SimpleNamespace(train=partial(subject.train_on, name)) for name in subject.back_ends()]


def in_one_shape(case):
    """Code is compiled for each shape, so the default run keeps to one."""
    return case.but(
        x=np.resize(case["x"], (5, LAYERS[0])),
        y=np.resize(case["y"], (5, LAYERS[-1])),
        theta=np.resize(case["theta"], sum(layer_sizes(LAYERS, bias=True))) / 2,
        layers=LAYERS,
        bias=True,
        batch=2,
        loss="mse",
    )


DRAWN = calls(regimes=words.FIXED, depths=(2,), steps=(3,), controllers=controllers(THROTTLE))


@clause("PROGRAM-15")
@for_all(DRAWN.map(in_one_shape), examples=5)
def test_every_back_end_gives_the_oracles_run(subject, case):
    for back_end in back_ends(subject):
        test_firmware.check_whole_run(back_end, case)


@clause("PROGRAM-15")
@pytest.mark.nightly
@pytest.mark.parametrize("name", ["default", "enabol", "eclair", "lms"])
@for_all(
    lambda name: runs(name, controllers(*(["none"] if name == "eclair" else NAMES))), examples=12
)
def test_every_back_end_gives_the_oracles_run_of_any_learner(subject, name, case):
    for back_end in back_ends(subject):
        test_firmware.check_whole_run(back_end, case)


def golden(check, lines, kind):
    """The first of each kind is in the default run, as each costs a compile."""
    firsts = {kind(line): line for line in reversed(lines)}.values()
    return [
        pytest.param(check, it, id=it["name"], marks=[] if it in firsts else [pytest.mark.nightly])
        for it in lines
    ]


@clause("PROGRAM-15")
@pytest.mark.parametrize(
    ("check", "line"),
    golden(test_datapath.test_golden_runs, vectors("loops.jsonl"), lambda line: None)
    + golden(
        test_firmware.test_golden_runs_of_firmware,
        test_firmware.GOLDEN,
        lambda line: line["name"].partition("-")[0],
    ),
)
def test_every_back_end_gives_the_golden_runs(subject, check, line):
    for back_end in back_ends(subject):
        check(back_end, line)
