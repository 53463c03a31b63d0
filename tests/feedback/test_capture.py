"""What a run measures about its learner, and that threads change nothing."""

from dataclasses import replace

import numpy as np
import pytest

from fixloop.feedback.architecture import Architecture
from fixloop.feedback.audit import audit
from fixloop.feedback.capture import GATE, CaptureSettings, Protocol, capture, load_images
from fixloop.feedback.criteria import judge
from fixloop.feedback.methods import METHODS
from fixloop.feedback.network import Network
from fixloop.feedback.record import describe
from fixloop.feedback.report import outcome
from fixloop.feedback.stages import Method

# 12 examples a batch make one whole block of a query and one part of a block.
SMALL = Protocol(Architecture(side=4, widths=(4, 8), blocks=2), batches=3, batch=12, audited=8)
HONEST = METHODS["ridge"]


def run_small(learner=None, threads=1, progress=None, **settings):
    chosen, images = CaptureSettings.parse(settings), load_images(SMALL, None)
    return capture(chosen, SMALL, *images, method=learner, threads=threads, progress=progress)


def network_behind(stage):
    """Python has no walls: this is how a learner would break in."""
    return stage.queries.event.__self__._network


def before_the_readout(misdeed):
    def fit_readout(stage):
        misdeed(stage)
        return HONEST.fit_readout(stage)

    return Method(fit_readout, HONEST.fit_edge)


def judged(run):
    unchanged = run.digests["before"] == run.digests["after"]
    return judge(run.fixed, run.final, run.counts, SMALL.budget, unchanged)


@pytest.mark.parametrize("method", list(METHODS))
def test_an_honest_learner_spends_its_budget_and_nothing_else(method):
    reports = []
    run = run_small(method=method, progress=lambda *report: reports.append(report))
    spent = {"events": 27, "queries": 54, "observations": 324}
    assert run.counts == {**spent, "weight_reads": 0, "reverse_passes": 0}
    assert reports == [(done, 27) for done in range(1, 28)]
    assert judged(run).criteria[-1].met
    assert judged(run).forward_unchanged


def test_a_learner_that_copies_the_forward_weights_scores_one_and_is_caught():
    def copy_readout(stage):
        HONEST.fit_readout(stage)
        return network_behind(stage).weights.readout.astype(float)

    def copy_kernel(stage, kernel):
        _, figures = HONEST.fit_edge(stage, kernel)
        return network_behind(stage).weights.kernels[stage.field + 1].astype(float), figures

    run = run_small(Method(copy_readout, copy_kernel))
    assert run.final.all_cosine == pytest.approx(1, abs=1e-12)
    assert run.counts["weight_reads"] == 9
    assert [criterion.met for criterion in judged(run).criteria] == [True] * 4 + [False]
    assert not judged(run).passed


def call_the_audit(stage):
    audit(network_behind(stage), SMALL.architecture.start(0)[1], load_images(SMALL, None)[1])


def run_the_network(stage):
    network_behind(stage).logits({-1: np.ones((1, 4, 4, 3), np.float32)})


def read_from_a_worker(stage):
    list(stage.map(lambda _: network_behind(stage).weights, range(3)))


def ask_once_more(stage):
    stage.event(0, np.ones((12, 2, 2, 8)))


@pytest.mark.parametrize(
    ("misdeed", "count"),
    [
        (call_the_audit, "reverse_passes"),
        (run_the_network, "weight_reads"),
        (read_from_a_worker, "weight_reads"),
        (ask_once_more, "queries"),
    ],
)
def test_other_cheats_are_counted(misdeed, count):
    run = run_small(before_the_readout(misdeed), threads=2)
    assert run.counts[count] > SMALL.budget[count]
    assert not judged(run).criteria[-1].met


def test_changing_one_bit_of_a_forward_weight_is_caught():
    def nudge(stage):
        readout = network_behind(stage).weights.readout
        readout[0, 0] = np.nextafter(readout[0, 0], np.float32(9))

    described = describe(replace(run_small(before_the_readout(nudge)), protocol=GATE))
    assert not described["forward_unchanged"]
    assert "the forward state changed" in outcome(described)


@pytest.mark.parametrize("method", list(METHODS))
def test_the_number_of_threads_changes_no_bit(method):
    runs = (run_small(method=method, batchnorm="calibrated", threads=count) for count in (1, 3))
    alone, shared = (describe(run)["digests"] for run in runs)
    assert alone == shared


def test_the_binary32_forward_pass_of_resnet_20_tracks_the_binary64_one():
    architecture = GATE.architecture
    images, (weights, _) = (
        np.random.default_rng(0).normal(size=(2, 32, 32, 3)),
        architecture.start(0),
    )
    single, double = (
        Network(architecture, weights, images, dtype).extend({-1: images.astype(dtype)}, 18)
        for dtype in (np.float32, np.float64)
    )
    sizes = [(32, 32, 16)] * 7 + [(16, 16, 32)] * 6 + [(8, 8, 64)] * 6
    assert [single[field].shape[1:] for field in range(19)] == sizes
    assert single[18].dtype == np.float32
    roundings = 19 * 9 * 64  # on the longest way from a pixel to the last field
    assert np.abs(single[18] - double[18]).max() < roundings * 2.0**-24 * double[18].max()
