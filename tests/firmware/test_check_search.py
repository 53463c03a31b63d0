"""The parts of `check` that need no device: the lanes, the proofs and the search."""

import numpy as np
import pytest

import fixloop
from firmware.jobs import make_job
from firmware.toolchain import simulate
from fixloop.firmware.checking.bins import bins_of
from fixloop.firmware.checking.faults import Faults
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.search import search
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Trials
from fixloop.firmware.checking.view import View
from fixloop.firmware.export import export
from fixloop.firmware.replay import engine_for
from fixloop.firmware.trace import places
from fixloop.progress import silent

SMALL = {"layers": [2, 2, 2], "batch": 2, "precision": "tight", "controller": "none"}
LMS = {"layers": [2, 1], "batch": 1}
DESIGNS = {
    "throttle": {"controller": "dynamic_global_throttle", "batch": 3},
    "enabol": {"datapath": "enabol", "controller": "enabol_table"},
    "normalised": LMS | {"datapath": {"name": "lms", "normalised": True, "delay": 2}},
}
NIGHTLY_DESIGNS = {
    "wrapping": {"precision": "ap_fixed<10,4>"},
    "symmetric": {"precision": "ap_fixed<9,3,AP_RND_CONV,AP_SAT_SYM>"},
    "zeroing": {"precision": "ap_fixed<9,3,AP_TRN_ZERO,AP_SAT_ZERO>"},
    "long": {"precision": "ap_fixed<48,12,AP_RND,AP_SAT>"},
    "fused": {"datapath": {"name": "default", "sums": "fused", "reuse": 2}},
    "adam": {"optimizer": "adam", "precision": "wide"},
    "classifier": {"loss": "cross_entropy", "activation": "tanh"},
    "stochastic": {"weight_rounding": "stochastic"},
    "shifting": {"controller": "shift_throttle", "precision": "wide"},
}
each_design = pytest.mark.parametrize(
    "settings",
    [
        *(pytest.param(it, id=name) for name, it in DESIGNS.items()),
        *(
            pytest.param(it, id=name, marks=pytest.mark.nightly)
            for name, it in NIGHTLY_DESIGNS.items()
        ),
    ],
)


def trials_of(settings, traced=None):
    job = make_job(**SMALL | settings).cast()
    shown = (it for it in places(job.loop) if traced is None or it.name in traced)
    model = Model(job, View(tuple(shown), tuple(range(101))))
    return Trials(model, bins_of(model))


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
    trials = Trials(trials.model, [it._replace(proof=None) for it in trials.bins if it.proof])
    assert [trials.bins[it] for it in search(trials, np.random.default_rng(0), 0.1, silent)] == []


@pytest.mark.nightly
@each_design
def test_the_exported_bench_is_never_blamed(settings, tmp_path):
    export(make_job(**SMALL | settings), tmp_path)
    simulate(tmp_path)
    assert fixloop.check(tmp_path, [tmp_path / "sim"], effort=0.1).passed


@pytest.mark.nightly
def test_a_fuller_trace_lets_more_bins_be_hit():
    trials = trials_of(LMS | {"datapath": "lms"}, ["weight"])
    everything = trials_of(LMS | {"datapath": "lms"})
    hits = [len(search(it, np.random.default_rng(0), 0.02, silent)) for it in (trials, everything)]
    assert 0 < hits[0] < hits[1]
