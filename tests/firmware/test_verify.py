"""Locating a mismatch and naming its cause. The engine stands in for faulty firmware."""

from dataclasses import replace

import numpy as np
import pytest

from firmware.jobs import check, make_job, trace_lines
from fixloop.firmware import explain
from fixloop.firmware.job import Phase
from fixloop.firmware.verify import describe

SMALL = {"layers": [3, 2], "steps": 30}


def nightly(value):
    """A search on a sparse trace compiles several kernels."""
    return pytest.param(value, marks=pytest.mark.nightly)


def with_roles(job, **roles):
    return job.changed(precision=job.loop.precision.as_dict() | roles)


def causes(job, firmware, tensors=None, notation="codes"):
    explanation = check(job, trace_lines(firmware, tensors, notation)).explained().explanation
    return explanation.causes, describe(explanation)


def nudged(lines, start, element, by=1):
    (number,) = [n for n, line in enumerate(lines) if line.startswith(f"{start} ")]
    words = lines[number].split()
    words[2 + element] = str(int(words[2 + element]) + by)
    return [*lines[:number], " ".join(words), *lines[number + 1 :]]


@pytest.mark.parametrize("reference", ["engine", "oracle"])
def test_one_wrong_bit_is_located(reference):
    job = make_job()
    lines = nudged(trace_lines(job), "12 weight_gradient.1", 8, by=-1)
    mismatch = check(job, lines, reference).mismatch
    place, values = str(mismatch).splitlines()
    assert place == (
        "BACKPASS-4 failed at step 12: layer 1 weight gradient [1, 3], ap_fixed<20,8,AP_RND,AP_SAT>"
    )
    assert values.startswith(f"  {reference} ")
    assert values.endswith("1 LSB low")


def test_causes_come_before_effects_whatever_the_order_of_the_lines():
    job = make_job()
    lines = trace_lines(job, ["weight.0", "delta.0", "delta.1"])
    for start in ("3 weight.0", "3 delta.0", "3 delta.1"):
        lines = nudged(lines, start, 0)
    mismatch = check(job, lines).mismatch
    assert (mismatch.clause, mismatch.tensor, mismatch.layer) == ("BACKPASS-1", "delta", 1)


def test_a_negative_hex_word_is_shown_by_its_value():
    job = make_job(**SMALL)
    lines = trace_lines(job, ["bias.0"], "hex")
    lines[4] = "0 bias.0 ffff 0"
    assert "trace -0.0009765625 (code -1)" in check(job, lines).outcome()


def test_a_code_printed_without_its_sign_is_pointed_out():
    job = make_job(**SMALL)
    lines = trace_lines(job, ["weight.0"])
    element = [int(word) < 0 for word in lines[4].split()[2:]].index(True)
    assert "$signed" in check(job, nudged(lines, "0 weight.0", element, 2**16)).outcome()


def test_nan_in_a_trace_is_a_mismatch():
    job = make_job(**SMALL)
    lines = trace_lines(job, ["loss"])
    lines[6] = "2 loss nan"
    for header in ([], ["digits 3"]):
        assert check(job, [*lines[:4], *header, *lines[4:]]).mismatch.step == 2


def test_a_run_that_stops_cannot_pass():
    job = make_job(layers=[1, 1], precision="float", controller="none", learning_rate=1e30)
    lines = ["fixloop-trace 1", "steps 19 19", "tensors loss", "19 loss 1", "end"]
    assert check(job, lines).explained().mismatch.clause == "DATAPATH-9"


@pytest.mark.parametrize("notation", ["codes", nightly("hex"), nightly("real")])
def test_a_narrower_word_is_named(notation):
    job = make_job(**SMALL)
    firmware = with_roles(job, update="ap_fixed<13,6,AP_RND,AP_SAT>")
    found, text = causes(job, firmware, ["weight_update.0", "weight.0"], notation)
    assert found[0][0].startswith("update: 7 fewer fraction bits (ap_fixed<13,6,")
    assert found[0][0] in text


@pytest.mark.nightly
def test_several_changes_that_explain_a_trace_are_all_named():
    job = make_job(**SMALL, batch=1, loss="half_sse")
    firmware = with_roles(job, input="ap_fixed<16,8,AP_TRN,AP_SAT>")
    found, text = causes(job, firmware, ["loss"])
    assert [cause.partition(" (")[0] for (cause,) in found] == [
        "input: rounding AP_TRN",
        "input: no modes given, so AP_TRN and AP_WRAP",
    ]
    assert text.startswith("Each of 2 single changes explains the whole trace")


@pytest.mark.nightly
def test_inputs_read_as_float32_are_named():
    job = make_job(**SMALL, precision="ap_fixed<40,6>")
    phases = [Phase(x.astype(np.float32).astype(float), y, steps) for x, y, steps in job.phases]
    found, _ = causes(job, replace(job, phases=tuple(phases)), ["loss"])
    assert found == [["inputs read as float32"]]


@pytest.mark.nightly
def test_exported_codes_loaded_into_another_type_are_named():
    job = make_job(**SMALL)
    firmware = with_roles(job.cast(), weight="ap_fixed<20,6,AP_RND,AP_SAT>")
    ((cause,), *_), _ = causes(job, firmware, ["weight.0"])
    assert cause.startswith("weight: 4 more fraction bits")
    assert cause.endswith("loaded from exported codes")


@pytest.mark.nightly
def test_two_faults_are_named_together():
    job = make_job(**SMALL)
    firmware = with_roles(job, target="ap_fixed<16,6>", weight="ap_fixed<14,6,AP_RND,AP_SAT>")
    found, text = causes(job, firmware, ["target", "weight.0"])
    assert [change.partition(" (")[0] for change in found[0]] == [
        "target: hls4ml's default ap_fixed<16,6>",
        "weight: 2 fewer fraction bits",
    ]
    assert "pairs of changes" in text


def test_a_change_that_explains_only_a_part_is_no_cause():
    job = make_job(**SMALL)
    lines = trace_lines(with_roles(job, input="ap_fixed<16,6>"), ["input"])
    explanation = check(job, nudged(lines, "25 input", 0)).explained().explanation
    assert (explanation.causes, explanation.closest_step) == ([], 25)
    assert "Closest: input: hls4ml's default" in describe(explanation)


def test_a_change_that_passes_only_a_few_more_steps_is_not_called_closest():
    job = make_job(**SMALL)
    lines = trace_lines(with_roles(job, input="ap_fixed<16,6>"), ["input"])
    explanation = check(job, nudged(lines, "4 input", 0)).explained().explanation
    assert describe(explanation).startswith("Nothing explains the trace")
    assert "Closest" not in describe(explanation)


def test_a_search_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(explain, "MAX_WORK", 10**7)
    job = make_job(**SMALL)
    explanation = check(job, nudged(trace_lines(job), "5 input", 0)).explained().explanation
    assert (explanation.causes, explanation.exhaustive) == ([], False)
    assert "reached its limit" in describe(explanation)


@pytest.mark.parametrize("precision", ["wide", nightly("float")])
@pytest.mark.parametrize(
    "tensor", ["raw_weight_update.0", nightly("weight_update.0"), nightly("weight.0")]
)
def test_the_learning_rate_that_updates_imply_is_named(precision, tensor):
    job = make_job(**SMALL, precision=precision)
    found, _ = causes(job, job.changed(learning_rate=0.0371), [tensor], "hex")
    assert found[0] == ["the learning rate is 0.0371, not 0.05"]


@pytest.mark.nightly
def test_a_rate_times_the_batch_size_is_named_from_the_losses_alone():
    job = make_job(**SMALL)
    found, _ = causes(job, job.changed(learning_rate=0.15), ["loss"])
    assert found == [["the learning rate is 0.15, not 0.05"]]


@pytest.mark.nightly
def test_a_doubled_constant_of_the_controller_is_named():
    job = make_job(**SMALL)
    firmware = job.changed(controller={"name": "dynamic_global_throttle", "beta": 0.1})
    ((cause,),), _ = causes(job, firmware, ["alpha"])
    assert cause == f"the controller's beta is 0.1, not {job.loop.rate}"


def test_a_change_that_fails_at_the_same_step_is_not_called_closest():
    job = make_job(**SMALL)
    lines = trace_lines(with_roles(job, input="ap_fixed<16,6>"), ["input", "target"])
    explanation = check(job, nudged(lines, "0 target", 0, by=77)).explained().explanation
    assert (explanation.causes, explanation.closest) == ([], None)
