"""records.md, checked with the standard library's JSON and the jsonschema package."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from fixloop_conformance.harness import clause, count, for_all
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.stored import schema_of

THROTTLED = st.just({"name": "dynamic_global_throttle"})
SMALL_RUN = call([[1.0]], [[0.0]], layers=[1, 1], theta=[1.0], steps=3)


def strict(text):
    return json.loads(text, parse_constant=lambda token: pytest.fail(f"{token} is not JSON"))


def stored(subject, case):
    with TemporaryDirectory() as folder:
        subject.train_and_store(Path(folder), **case)
        run = strict(Path(folder, "run.json").read_text("utf-8"))
        lines = Path(folder, "steps.jsonl").read_text("utf-8").splitlines()
    return run, [strict(line) for line in lines]


def validator(run, part):
    return Draft202012Validator(schema_of(run["kind"], part, run["schema_version"]))


@clause("RECORD-1")
@for_all(calls(steps=(2, 4), controllers=THROTTLED, lanes=False), examples=12)
def test_a_stored_run_fits_its_schemas(subject, case):
    run, rows = stored(subject, case.but(hessian_every=2))
    validator(run, "run").validate(run)
    for row in rows:
        validator(run, "steps").validate(row)
        assert run["log"]["named"] == [it for it in row if it.startswith(("overflow_", "rail_"))]
        lengths = {len(value) for value in row.values() if isinstance(value, list)}
        assert lengths == {run["log"]["lengths"]["layer"]} == {len(case["layers"]) - 1}
    assert [row["step"] for row in rows] == list(range(run["log"]["rows"]))
    assert sorted(run["log"]["levels"]) == ["full", "hessian"]


@clause("RECORD-1")
def test_the_schemas_refuse_a_missing_field_an_unknown_one_and_a_value_out_of_range(subject):
    run, rows = stored(subject, SMALL_RUN)
    for part, sound, bad in (("run", run, {"steps": -1}), ("steps", rows[0], {"alpha": 1.2})):
        fixed = [key for key in sound if key not in (*run["log"]["named"], "underflows")]
        lacking = [{key: sound[key] for key in sound if key != gone} for gone in fixed]
        spoilt = [*lacking, sound | {"unknown": 0}, sound | bad]
        count(len(spoilt))
        assert validator(run, part).is_valid(sound)
        assert not any(map(validator(run, part).is_valid, spoilt))


def assert_nothing_is_lost(subject, case):
    (run, rows), trained = stored(subject, case), subject.train(**case)
    assert run["theta"] == list(trained["theta"])
    for name, logged in trained["log"].items():
        expected = np.where(np.isfinite(logged), logged, np.nan)
        found = np.array([row[name] for row in rows], dtype=float)
        np.testing.assert_array_equal(found, expected, err_msg=name)


@clause("RECORD-2")
@for_all(calls(steps=(2, 4), controllers=THROTTLED, lanes=False), examples=12)
def test_every_number_reads_back_as_it_was_logged(subject, case):
    assert_nothing_is_lost(subject, case)


@clause("RECORD-2")
def test_a_run_that_leaves_binary64_is_still_strict_json(subject):
    case = SMALL_RUN.but(learning_rate=1e50, steps=10, hessian_every=2)
    assert subject.train(**case)["stopped"]
    assert_nothing_is_lost(subject, case)


@clause("RECORD-3")
@pytest.mark.parametrize(
    ("scales", "held"),
    [
        ([1.0] * 9 + [0.25] * 991, 0.25),
        ([1.0] * 10 + [0.25] * 990, None),
        ([1.0] * 1000, None),
        ([0.25, 0.25 + 2**-40] * 500, None),
    ],
    ids=["just over 99%", "exactly 99%", "never throttled", "two close values"],
)
def test_a_value_is_held_when_it_is_throttled_and_over_99_percent(subject, scales, held):
    assert subject.held_value(scales) == held
