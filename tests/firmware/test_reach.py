"""The search skips changes that cannot reach the first difference, and never the true cause."""

import random

import pytest

from firmware.jobs import check, make_job, trace_lines
from fixloop.errors import InputError
from fixloop.firmware.format_changes import FormatChanges
from fixloop.firmware.reach import Reach

NETWORK = {"layers": [2, 3, 2], "batch": 2, "steps": 12, "precision": "tight", "gain": 8}


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """These runs are too short to repay compiling each of their programs."""
    monkeypatch.setenv("FIXLOOP_EVALUATOR", "numpy")


class Unsifted:
    def shows(self, cell, old, new):
        return True


def sifted(job, lines):
    result = check(job, lines)
    return None if result.passed else Reach(job, result.trace, result.difference)


def described(changes):
    return [change.description for change in changes]


def test_a_full_trace_leaves_only_the_cast_that_differs():
    job = make_job(**NETWORK)
    (change, *_) = (
        it
        for it in FormatChanges(job, Unsifted()).near()
        if it.description.startswith("update of layer 1: 1 fewer fraction")
    )
    left = described(FormatChanges(job, sifted(job, trace_lines(change.apply(job)))).near())
    assert change.description in left
    assert {it.split(":")[0] for it in left} == {
        "update",
        "update of layer 1",
        "rate",
        "every role but rate",
        "every role",
    }
    assert not [it for it in left if it.startswith("update") and "more integer" in it]


@pytest.mark.parametrize("faults", [6, pytest.param(150, marks=pytest.mark.nightly)])
@pytest.mark.parametrize("datapath", ["default", "enabol"])
def test_no_true_cause_is_skipped(datapath, faults):
    job, rng, shown = make_job(**NETWORK, datapath=datapath), random.Random(0), 0
    names = [str(place) for place in job.loop.program.by_place]
    for change in rng.sample(FormatChanges(job, Unsifted()).near(), faults):
        tensors = rng.sample(names, rng.choice([1, 4, len(names)]))
        notation, every = rng.choice(["codes", "hex", "real"]), rng.choice([1, 1, 3])
        try:
            lines = trace_lines(change.apply(job), tensors, notation, every)
        except InputError:
            continue
        if reach := sifted(job, lines):
            shown += 1
            assert change.description in described(FormatChanges(job, reach).near()), tensors
    assert shown > faults // 6
