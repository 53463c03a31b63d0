"""check.md, on devices that are the oracle: in the design's formats, or with one of them wrong."""

from functools import cache

import numpy as np

from fixloop_compare.learner import ArrayLearner
from fixloop_conformance.harness import clause

WORD, LSB = "ap_fixed<6,3,AP_RND,AP_SAT>", 1 / 8
ROLES = ("input", "target", "weight", "bias", "accumulator", "activation", "gradient", "update")
FORMATS = dict.fromkeys((*ROLES, "batch_accumulator", "rate"), WORD)
DESIGN = {"layers": [2, 1], "bias": False, "loss": "half_sse", "batch": 1, "learning_rate": 0.5}
QUIET_RUN = {"x": [[0.25, 0.5]], "y": [[0.0]], "theta": [0.0, 0.0]}


class OracleDevice:
    """It shows only its last weights."""

    def __init__(self, **formats):
        self._settings = DESIGN | {"precision": FORMATS | formats, "controller": "none"}

    def run(self, inputs, targets, weights):
        learner = ArrayLearner(self._settings, weights * LSB, "basic")
        learner.advance(inputs[:, 0] * LSB, targets[:, 0] * LSB, len(inputs), 0)
        return {"weight.0": [learner.theta / LSB]}


def checked(subject, device):
    return subject.check_device(device, **QUIET_RUN, **DESIGN, precision=FORMATS, controller="none")


@cache
def sound(subject):
    return checked(subject, OracleDevice())


def statuses(subject, site, corner, fault=""):
    bins = (it for it in sound(subject)["bins"] if it["site"] == site and fault in it["fault"])
    return {it["status"] for it in bins if corner in it["corner"]}


@clause("CHECK-1")
def test_each_cast_of_a_sum_has_its_own_corners(subject):
    bins = [it for it in sound(subject)["bins"] if it["site"] == "accumulator.0"]
    for part in ("products", "sums"):
        corners = " ".join(it["corner"] for it in bins if it["part"] == part)
        for corner in (
            "above the",
            "below the",
            "carries",
            "negative tie",
            "zero",
            "most negative",
        ):
            assert corner in corners
        assert ("comes back" in corners) == (part == "sums")


@clause("CHECK-2")
def test_a_device_with_the_fault_of_a_hit_bin_fails(subject):
    assert statuses(subject, "weight.0", "above the range", "wraps") == {"hit"}
    assert not checked(subject, OracleDevice(weight=WORD.replace("SAT", "WRAP")))["passed"]


@clause("CHECK-3")
def test_a_cast_between_equal_formats_is_proved_never_to_overflow(subject):
    assert statuses(subject, "activation.0", "the range") == {"unreachable"}
    assert "unreachable" not in statuses(subject, "delta.0", "the range")


@clause("CHECK-4")
def test_a_sound_device_passes_and_one_that_ignores_its_inputs_fails(subject):
    class Idle:
        def run(self, inputs, targets, weights):
            return {"weight.0": [np.zeros(2)]}

    assert sound(subject)["passed"]
    assert not checked(subject, Idle())["passed"]


@clause("CHECK-5")
def test_a_failure_keeps_only_the_values_that_it_needs(subject):
    failure = checked(subject, OracleDevice(gradient=WORD.replace("SAT", "WRAP")))["failure"]
    assert failure["steps"] == 1
    assert failure["nonzero_values"] <= 3  # an input, with a target or a weight or both
