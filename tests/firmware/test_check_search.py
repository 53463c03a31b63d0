"""The parts of `check` that need no device: the lanes, the proofs and the search."""

import numpy as np
import pytest

import fixloop
from firmware.check_designs import DESIGNS, LMS, SMALL, each_design, trials_of
from firmware.jobs import make_job
from firmware.toolchain import simulate
from fixloop.firmware.checking.climbing import Climb
from fixloop.firmware.checking.faults import Faults
from fixloop.firmware.checking.search import WORK, search
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.export import export
from fixloop.firmware.replay import engine_for
from fixloop.progress import silent


@each_design
def test_without_faults_each_lane_is_the_engines_run(settings):
    trials, lanes = trials_of(settings), np.arange(4)
    model, stimulus = trials.model, Stimulus(trials.model, 4)
    codes = stimulus.drawn(len(lanes), np.random.default_rng(0))
    steps = list(trials.steps(stimulus, codes, Faults((), lanes)))
    for lane in lanes:
        job = stimulus.case(codes[:, lane]).job(model.design)
        recorded = engine_for(job).record(*job.phases[0], list(model.traced))
        for rows, at in zip(recorded, model.traced.values(), strict=True):
            found = [it[at][..., lane % it[at].shape[-1]].ravel() for it in steps]
            np.testing.assert_array_equal(found, rows)


@each_design
def test_the_fault_of_an_unreachable_bin_never_acts(settings):
    trials = trials_of(settings)
    stimulus = Stimulus(trials.model, 2)
    aims = np.flatnonzero([bool(it.proof) for it in trials.bins]).repeat(4)
    faults = Faults(trials.bins, aims)
    with np.errstate(all="ignore"):
        list(trials.steps(stimulus, stimulus.drawn(len(aims), np.random.default_rng(0)), faults))
    assert len(aims)
    assert [trials.bins[it] for it in aims[faults.acted]] == []


@pytest.mark.nightly
@each_design
def test_no_search_refutes_a_proof(settings):
    trials = trials_of(settings)
    proved = np.flatnonzero([bool(it.proof) for it in trials.bins])
    climb = Climb(trials, Stimulus(trials.model, 2), proved, {}, np.random.default_rng(0))
    while trials.work < WORK / 20 and climb.advance():
        pass
    assert [trials.bins[it] for it in climb.confirmed()] == []


@pytest.mark.nightly
@pytest.mark.parametrize("design", list(DESIGNS)[::2])
def test_the_exported_bench_is_never_blamed(design, tmp_path):
    export(make_job(**SMALL | DESIGNS[design]), tmp_path)
    simulate(tmp_path)
    assert fixloop.check(tmp_path, [tmp_path / "sim"], effort=0.03).passed


@pytest.mark.nightly
def test_a_fuller_trace_lets_more_bins_be_hit():
    trials = trials_of(LMS | {"datapath": "lms"}, ["weight"])
    everything = trials_of(LMS | {"datapath": "lms"})
    hits = [
        len(search(it, np.random.default_rng(0), 0.02, silent).cases) for it in (trials, everything)
    ]
    assert 0 < hits[0] < hits[1]
