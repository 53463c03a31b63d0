"""drift.md: what each step sees equals the oracle's in every bit."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.capabilities.studies import data_file, oracle_batches, oracle_probe
from fixloop_conformance.harness import clause, count, for_all, share

INPUTS, OUTPUTS, STEPS = 3, 2, 12
KINDS = ("step", "ramp", "spike", "dead_input", "teacher")

# Hundredths, few of which binary64 holds, so that the order of operations shows.
numbers = st.integers(-400, 400).map(lambda hundredths: hundredths / 100)
per_input = numbers | st.lists(numbers, min_size=INPUTS, max_size=INPUTS)


@st.composite
def teachers(draw):
    generator = np.random.default_rng(draw(st.integers(0, 2**16)))
    sizes = draw(st.sampled_from([(INPUTS, OUTPUTS), (INPUTS, 4, OUTPUTS)]))
    return [
        {
            "weight": generator.normal(size=(outputs, inputs)).tolist(),
            "bias": (generator.uniform(0.5, 2, outputs)).tolist(),
        }
        for inputs, outputs in pairwise(sizes)
    ]


@st.composite
def drifts(draw, kinds, targets=("stay",)):
    kind = draw(st.sampled_from(kinds))
    drift = {"kind": kind, "step": draw(st.integers(0, STEPS - 2))}
    if kind == "teacher":
        return drift | {"teacher": draw(teachers())}
    drift["targets"] = draw(st.sampled_from(targets))
    if kind == "dead_input":
        dead = st.lists(st.integers(0, INPUTS - 1), min_size=1, unique=True)
        return drift | {"inputs": draw(dead), "value": draw(numbers)}
    drift |= {"gain": draw(per_input), "offset": draw(per_input)}
    drift |= draw(st.sampled_from([{}, {"clip": [-0.7, 1.3]}]))
    return drift | ({"length": draw(st.integers(1, STEPS + 3))} if kind == "ramp" else {})


@st.composite
def studies(draw, drift, most=1):
    data = {"teacher": draw(teachers()), "rows": draw(st.integers(1, 30)), "held_out": 5}
    return {
        "layers": [INPUTS, OUTPUTS],
        "steps": STEPS,
        "batch": draw(st.integers(1, 4)),
        "seeds": [draw(st.integers(0, 1000))],
        "pretraining": {"steps": 0},
        "data": data | {"noise": draw(st.sampled_from([0, 0.3]))},
        "drift": draw(st.lists(drift, min_size=1, max_size=most)),
    }


def check_batches(subject, study):
    found, expected = subject.drifted_batches(study), oracle_batches(study)
    assert len(found) == len(expected) == STEPS
    for step, pair in enumerate(zip(found, expected, strict=True)):
        for name, got, wanted in zip("xy", *pair, strict=True):
            np.testing.assert_array_equal(got, wanted, f"{name} at step {step}")


@clause("DRIFT-1")
@for_all(studies(drifts(["step"]), most=2), examples=30)
def test_step(subject, study):
    check_batches(subject, study)
    share("runs that clip", any("clip" in drift for drift in study["drift"]), at_least=0.1)


@clause("DRIFT-2")
@for_all(studies(drifts(["ramp"])), examples=30)
def test_ramp(subject, study):
    check_batches(subject, study)
    (ramp,) = study["drift"]
    share("ramps that end within the run", ramp["step"] + ramp["length"] < STEPS, at_least=0.1)


@clause("DRIFT-3")
@for_all(studies(drifts(["spike"]), most=2), examples=20)
def test_spike(subject, study):
    check_batches(subject, study)


@clause("DRIFT-4")
@for_all(studies(drifts(["dead_input"])), examples=20)
def test_dead_input(subject, study):
    check_batches(subject, study)


@clause("DRIFT-5")
@for_all(studies(drifts(KINDS, targets=("follow", "stay")), most=4), examples=60)
def test_targets_under_several_drifts(subject, study):
    check_batches(subject, study)
    kinds = [drift["kind"] for drift in study["drift"]]
    share("runs that change teacher", "teacher" in kinds, at_least=0.05)
    share("runs with label noise", study["data"]["noise"] > 0, at_least=0.1)


@clause("DRIFT-6")
@for_all(studies(drifts(KINDS, targets=("follow", "stay")), most=3), examples=40)
def test_held_out_rows_are_seen_as_the_last_step_would(subject, study):
    last_spike = {"kind": "spike", "step": STEPS - 1, "gain": 9}
    study = study | {"drift": [*study["drift"], last_spike]}
    for got, wanted in zip(subject.drifted_held_out(study), oracle_probe(study), strict=True):
        np.testing.assert_array_equal(got, wanted)


@clause("DRIFT-6")
@pytest.mark.parametrize(
    "variant",
    [{"precision": "tight"}, {"controller": "clip_norm"}, {"learning_rate": 0.3}],
    ids=lambda variant: next(iter(variant)),
)
def test_variants_see_the_same_rows_and_none_that_is_held_out(subject, variant):
    teacher = [{"weight": [[1.0, -2.0, 0.5]]}]
    study = {"layers": [3, 1], "steps": 20, "batch": 5, "data": {"teacher": teacher, "rows": 100}}
    rows = np.concatenate([x for x, _ in subject.drifted_batches(study)])
    again = np.concatenate([x for x, _ in subject.drifted_batches(study | variant)])
    np.testing.assert_array_equal(again, rows)
    assert not np.isin(subject.drifted_held_out(study | variant)[0], rows).any()
    count(len(rows))


def readings():
    """Readings of 100 ± 1, a column that wakes up at row 9, a constant one, and a target."""
    table = np.random.default_rng(0).normal([100, 500, 0, 7], [1, 300, 0, 2], (31, 4))
    table[:9, 1], table[:, 2] = 0.3, -4.1
    return table


@clause("DRIFT-6", "DRIFT-7")
@pytest.mark.parametrize("scaling", ["standard", "minmax", "power_of_two", "none"])
@pytest.mark.parametrize("rows", [0, 7])
def test_a_files_readings_drift_and_are_then_scaled(subject, scaling, rows):
    drift = [
        {"kind": "ramp", "step": 2, "gain": 1.1, "offset": [0, 5, 1], "length": 4},
        {"kind": "dead_input", "step": 8, "inputs": [0]},
    ]
    study = {"layers": [3, 1], "batch": 2, "pretraining": {"rows": rows, "steps": 0}}
    with data_file(readings()) as data:
        study |= {"drift": drift, "data": data | {"scaling": scaling}}
        found = [*subject.drifted_batches(study), subject.drifted_held_out(study)]
        expected = [*oracle_batches(study), oracle_probe(study)]
    assert len(found) - 1 == (31 - rows) // 2
    for pair in zip(found, expected, strict=True):
        for got, wanted in zip(*pair, strict=True):
            # A mean of 31 values near 100 is off by at most 31 × 100 × 2⁻⁵³, under 10⁻¹².
            np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-11)
    count(len(found))


@clause("DRIFT-8")
@pytest.mark.parametrize(("pretraining", "first"), [({}, 0), ({"steps": 0}, 0), ({"rows": 5}, 5)])
def test_a_given_model_starts_as_it_is_in_the_files_units(subject, pretraining, first):
    study = {"layers": [3, 1], "batch": 2, "theta": [0.0625, 0, 0, 1], "learning_rate": 1e-7}
    with data_file(readings()) as data:
        study |= {"pretraining": pretraining, "data": data}
        batches = subject.drifted_batches(study)
        assert len(batches) == (31 - first) // 2
        evidence = subject.study_run(study)["evidence"]
    x, y = map(np.concatenate, zip(*batches, strict=True))
    taken = readings()[first : first + (31 - first) // 2 * 2]
    np.testing.assert_array_equal(np.hstack([x, y]), taken)
    error = np.square(taken[:, 0] / 16 + 1 - taken[:, 3]).mean()
    assert evidence["frozen_stream_error"] == pytest.approx(error)
    count(len(x))
