"""DRIFT-9 to DRIFT-11: delay lines and class labels."""

import numpy as np
import pytest

from fixloop_conformance.capabilities.studies import data_file, oracle_batches
from fixloop_conformance.harness import clause, count

AS_THEY_COME = {"batch": 1, "pretraining": {"rows": 0}}


def seen(subject, study):
    count(1)
    return [np.vstack(side).tolist() for side in zip(*subject.drifted_batches(study), strict=True)]


def assert_as_the_oracle(subject, study):
    for found, expected in zip(subject.drifted_batches(study), oracle_batches(study), strict=True):
        assert all(map(np.array_equal, found, expected))
    count(1)


@clause("DRIFT-9")
def test_each_column_is_a_line_with_its_newest_value_first(subject):
    with data_file(np.array([[1, 10, 7], [2, 20, 8], [3, 30, 5], [4, 40, 6.0]])) as data:
        data |= {"taps": 3, "target_delay": 1, "scaling": "none"}
        x, y = seen(subject, AS_THEY_COME | {"layers": [6, 1], "data": data})
    assert x == [[2, 1, 0, 20, 10, 0], [3, 2, 1, 30, 20, 10], [4, 3, 2, 40, 30, 20]]
    assert y == [[7], [8], [5]]


@clause("DRIFT-9")
@pytest.mark.parametrize("skipped", [0, 5])
def test_taps_share_their_columns_scaling_and_drift_one_by_one(subject, skipped):
    drift = [{"step": 2, "gain": [1, 2, 3, 4, 5, 6]}]
    study = {"layers": [6, 1], "batch": 2, "drift": drift, "pretraining": {"rows": skipped}}
    with data_file(np.random.default_rng(0).uniform(90, 100, (16, 3))) as data:
        data |= {"taps": 3, "target_delay": 1, "scaling": "minmax"}
        assert_as_the_oracle(subject, study | {"data": data})


@clause("DRIFT-7", "DRIFT-9")
@pytest.mark.parametrize("datapath", ["lms", {"name": "lms", "leak": 0.5}])
@pytest.mark.parametrize("skipped", [0, 1])
def test_an_lms_filter_sees_its_codes_with_only_the_binary_point_moved(subject, datapath, skipped):
    study = {"layers": [2, 1], "datapath": datapath, "batch": 1}
    with data_file(np.array([[0, 3], [-512, -1], [300, 1], [77, -3.0]])) as data:
        study |= {"data": data | {"taps": 2}, "pretraining": {"rows": skipped, "steps": 0}}
        x, y = seen(subject, study)
        assert_as_the_oracle(subject, study)
    assert np.multiply(x, 512).tolist() == [[0, 0], [-512, 0], [300, -512], [77, 300]][skipped:]
    assert np.multiply(y, 4).tolist() == [[3], [-1], [1], [-3]][skipped:]


@clause("DRIFT-10")
@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ([2, 0, 2], True, [2, 0, 2]),
        ([10, -1, 3], True, [2, 0, 1]),
        ([3, 1, 2], True, [2, 0, 1]),
        ([2, 0, 2], [2, 7, 0], [0, 2, 0]),
    ],
)
def test_a_label_becomes_a_one_hot_row(subject, labels, classes, expected):
    with data_file(np.column_stack([[0.1, 0.5, 0.7], labels])) as data:
        study = AS_THEY_COME | {"layers": [1, 3], "data": data | {"classes": classes}}
        assert seen(subject, study)[1] == np.eye(3)[expected].tolist()


@clause("DRIFT-11")
@pytest.mark.parametrize("noise", [0, 0.5])
def test_generated_labels_follow_the_teacher_and_keep_their_noise(subject, noise):
    first, second = (
        [{"weight": it}] for it in ([[1, 0], [0, 1], [0, 1]], [[0, 1], [0, 0], [1, 0]])
    )
    data = {"teacher": first, "classes": True, "rows": 20, "noise": noise}
    drift = [{"kind": "teacher", "step": 2, "teacher": second}]
    study = {"layers": [2, 3], "batch": 20, "steps": 4, "data": data, "drift": drift}
    assert_as_the_oracle(subject, study)
