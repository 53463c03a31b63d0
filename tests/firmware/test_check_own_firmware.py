"""`check` on a hand-written learner, whose faults were chosen without sight of the search."""

import subprocess
import sys
from pathlib import Path

import pytest

import fixloop
from firmware.toolchain import build

pytestmark = pytest.mark.nightly
SOURCES = Path(__file__).parent / "own_firmware"

# Each fault, with the site and the words of the bin that must be among the suspects.
FAULTS = {
    "product wrap": ("products of sum_t.0", "range: it wraps"),
    "hidden wrap_below": ("hidden_t.0", "below the range: it wraps"),
    "miss wrap": ("miss_t.1", "range: it wraps"),
    "weight0 wrap": ("weight.0", "range: it wraps"),
    "bias1 wrap": ("bias.1", "range: it wraps"),
    "sum late_saturation": ("sum_t.0", "only at the end"),
    "dot late_saturation": ("dot_t.1", "only at the end"),
    "back late_saturation": ("back_t.0", "only at the end"),
    "out carry_wraps": ("out_t.1", "carries"),
    "change carry_wraps": ("change_t.1", "carries"),
    "product carry_wraps": ("products of sum_t.0", "carries"),
    "weight0 carry_wraps": ("weight.0", "carries"),
    "product negative_ties": ("products of sum_t.0", "negative tie"),
    "back negative_ties": ("back_t.0", "negative tie"),
    "weight0 positive_ties": ("weight.0", "positive tie"),
    "sum symmetric": ("sum_t.0", "most negative"),
    "dot symmetric": ("dot_t.1", "most negative"),
    "bias0 symmetric": ("bias.0", "most negative"),
    "flip wrap": ("flip_t.1", "range: it wraps"),
    "mask or_equal": ("delta_t.0", "sides are equal"),
    "dot bit_more": ("dot_t.1", "wider word"),
    "back bit_fewer": ("back_t.0", "top bit"),
    "delta bit_more": ("delta_t.0", "wider word"),
}
# Both move `flip` by one LSB at a limit, where `step` saturates either way.
INVISIBLE = {
    "miss symmetric": ("miss_t.1", "AP_SAT_SYM"),
    "flip bit_more": ("flip_t.1", "wider word"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The design and the device. One search serves every fault, as it never asks the device."""
    folder = tmp_path_factory.mktemp("own_firmware")
    build(folder, SOURCES / "learner.cpp")
    export = [sys.executable, "-m", "fixloop", "export", SOURCES / "study.toml", "--out", "design"]
    subprocess.run(export, cwd=folder, check=True)
    return folder


def checked(folder, fault="", **options):
    return fixloop.check(folder / "design", [folder / "sim", *fault.split()], **options)


@pytest.mark.parametrize("fault", ["", *INVISIBLE])
def test_a_device_with_the_right_weights_passes(folder, fault):
    assert checked(folder, fault).passed


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught_and_named_and_its_case_replays(folder, fault, tmp_path):
    failure = checked(folder, fault, out=tmp_path / "out").record["failure"]
    site, words = FAULTS[fault]
    assert any(site in it and words in it for it in failure["suspects"]), failure
    role = site.split()[-1].split(".")[0]
    assert all(role in it for it in failure["causes"][:1]), failure

    saved = Path(failure["folder"])
    subprocess.run([folder / "sim"], cwd=saved, check=True)
    sound = (saved / "trace" / "trace.txt").read_text()
    subprocess.run([folder / "sim", *fault.split()], cwd=saved, check=True)
    assert (saved / "trace" / "trace.txt").read_text() != sound


@pytest.mark.parametrize(("site", "corner"), INVISIBLE.values())
def test_a_fault_that_the_weights_never_show_is_proved_harmless(folder, site, corner):
    bins = [it for it in checked(folder).record["bins"] if it["site"] == site]
    chosen = [it for it in bins if corner in f"{it['corner']} {it['fault']}"]
    assert {it["status"] for it in chosen} == {"unreachable"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [("crash", "signal 6"), ("hang", "did not finish"), ("silent", "wrote no trace")],
)
def test_a_broken_bench_fails(folder, fault, message):
    assert message in checked(folder, f"bench {fault}", timeout=2).record["failure"]["message"]
