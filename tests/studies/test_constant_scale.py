import numpy as np
import pytest

from fixloop.studies.constant_scale import ConstantScale, ScaleCounter, constant_scale


@pytest.mark.parametrize(
    ("scales", "expected"),
    [
        ([0.25] * 991 + [1.0] * 9, ConstantScale(0.25, 0.991)),
        ([0.25] * 990 + [1.0] * 10, None),
        ([0.0] * 10, ConstantScale(0.0, 1.0)),
        ([1.0] * 1000, None),
        ([0.25, 0.5] * 500, None),
        ([[0.5, 0.5]] * 10, ConstantScale(0.5, 1.0)),
        ([[0.5, 1.0]] * 10, None),
        ([np.nan] * 10, None),
        ([], None),
    ],
)
def test_only_one_throttled_value_for_over_99_percent_is_flagged(scales, expected):
    assert constant_scale(scales) == expected


def test_chunks_give_the_same_answer_after_many_other_values():
    scales = np.concatenate([np.linspace(0.9, 0.2, 3000), np.full(400_000, 0.125)])
    counter = ScaleCounter()
    for chunk in np.array_split(scales, 500):
        counter.add(chunk)
    assert counter.constant() == constant_scale(scales) == ConstantScale(0.125, 400_000 / 403_000)


@pytest.mark.parametrize("others", [9, 10])
def test_ruling_out_early_changes_no_answer(others):
    scales = np.full(1000, 0.5)
    scales[1 : 2 * others : 2] = 0.25
    counter = ScaleCounter(len(scales))
    counter.add(scales[:100])
    assert counter.is_ruled_out == (others == 10)
    counter.add(scales[100:])
    assert counter.constant() == constant_scale(scales)
    assert (counter.constant() is None) == (others == 10)
