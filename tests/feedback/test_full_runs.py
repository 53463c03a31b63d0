"""ResNet-20 on CIFAR-10. Without the data these are skipped, which the nightly job reports."""

import shutil
from pathlib import Path

import pytest

from fixloop.feedback.audit import audit
from fixloop.feedback.capture import GATE, capture, load_images
from fixloop.feedback.network import Network
from fixloop.feedback.record import KIND, describe
from fixloop.feedback.report import write_report
from fixloop.feedback.survey import RUNS, meets_target, survey
from fixloop.storage.reading import read_run

REPORT = Path(__file__).parents[2] / "reports" / "feedback"

# Early and all-layer cosines on seed 0, from two independent programs that agree to 0.001.
INDEPENDENT = {
    "v6-fresh-seed0": (0.002, 0.072),
    "v6-calibrated-seed0": (0.000, 0.068),
    "ridge-fresh-seed0": (0.228, 0.446),
    "ridge-calibrated-seed0": (0.038, 0.293),
}
AGREEMENT = 0.0015  # that 0.001, and their rounding


@pytest.fixture(scope="module")
def cifar(data_dir):
    if not (data_dir / "cifar10").is_dir():
        pytest.skip("no CIFAR-10: put its binary files in the folder cifar10 of FIXLOOP_DATA")
    return load_images(GATE, data_dir / "cifar10")


def cosines(run):
    return run["early_cosine"], run["all_cosine"]


def check_figures(settings, run):
    assert (run["events"], run["queries"], run["observations"]) == (380, 760, 48_640)
    assert run["criteria"][-1]["met"]
    assert run["finite"]
    assert run["forward_unchanged"]
    if settings.method == "context_probes":
        assert meets_target(run)
    else:
        assert cosines(run) == pytest.approx(INDEPENDENT[settings.name], abs=AGREEMENT)
    if settings.method == "v6":
        assert run["passed"] is False
        assert "overshoots at 18 of 18 edges" in run["cause"]


def test_on_real_images_the_forward_weights_score_one_and_fixed_hfa_nothing(cifar):
    forward, fixed = GATE.architecture.start(0)
    network, (_, test) = Network(GATE.architecture, forward), cifar
    exact, unfitted = audit(network, forward, test), audit(network, fixed, test)
    assert exact.cosines == pytest.approx(1, abs=1e-9)
    assert cosines(unfitted._asdict()) == pytest.approx((-0.001, 0.003), abs=AGREEMENT)


def test_the_committed_report_follows_from_its_records(tmp_path):
    copy = shutil.copytree(REPORT, tmp_path / "feedback")
    assert survey(copy, None) == (REPORT / "README.md").read_text(encoding="utf-8")
    for settings in RUNS:
        check_figures(settings, read_run(REPORT / settings.name, KIND))


def test_a_passing_run_is_shown_as_one(tmp_path):
    run = read_run(REPORT / "context_probes-calibrated-seed10", KIND)
    write_report(tmp_path, run)
    shown = (tmp_path / "report.html").read_text("utf-8")
    assert "Capture gate passed" in shown
    assert "own method, not V6" in shown
    assert "chosen ridge" in shown


@pytest.mark.nightly
@pytest.mark.parametrize("settings", RUNS, ids=lambda settings: settings.name)
def test_full_run(cifar, settings):
    run = describe(capture(settings, GATE, *cifar))
    check_figures(settings, run)
    committed = read_run(REPORT / settings.name, KIND)
    assert cosines(run) == pytest.approx(cosines(committed), abs=AGREEMENT)
