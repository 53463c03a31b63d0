import pytest

from fixloop.diffing import sampling
from fixloop.diffing.precision_loss import measure_run

COARSE = "ap_fixed<9,6,AP_RND,AP_SAT>"


def measure(study, stretches=(range(6),)):
    return measure_run(sampling.Sample(study.cell(), stretches))


@pytest.mark.parametrize(
    ("role", "layer"),
    [("target", None), ("activation", 1), ("update", 0), ("batch_accumulator", 1)],
)
def test_the_one_coarse_format_among_fine_ones_comes_first(small_study, role, layer):
    coarse = {role: COARSE} if layer is None else {"layers": {str(layer): {role: COARSE}}}
    loss = measure(small_study(precision={"preset": "wide"} | coarse, controller="none"))
    worst, *others = loss.as_dict()["formats"]
    assert (worst["role"], worst["layer"], worst["format"]) == (role, layer, COARSE)
    assert len(others) == 16


def test_a_lone_format_accounts_for_all_the_error_in_theta(small_study):
    loss = measure(small_study(precision={"input": COARSE}, layers=[3, 2], bias=False))
    assert loss.formats["input", None].relative == loss.tensors["weight", 0].relative > 1e-3


def test_one_rounding_errs_by_at_most_half_an_lsb(small_study):
    row = measure(small_study(precision={"input": COARSE})).as_dict()["tensors"][0]
    assert row["tensor"] == "input"
    assert 0.4 < row["max_error_lsbs"] <= 0.5
    assert row["max_error"] == row["max_error_lsbs"] / 8


def test_float_loses_next_to_nothing_even_in_stretches_apart(small_study):
    loss = measure(small_study(precision="float"), (range(2), range(5, 7), range(7, 9)))
    assert loss.steps == 6
    assert 0 < max(tensor.relative for tensor in loss.tensors.values()) < 1e-12


def test_updates_that_round_away_count_as_zeroed(small_study):
    loss = measure(small_study(precision={"weight": COARSE}, learning_rate=1e-4))
    bias = loss.tensors["bias", 1]
    assert (bias.zeroed, bias.relative) == (bias.values, 1)


def test_overflows_are_counted(small_study):
    loss = measure(small_study(precision={"input": "ap_fixed<8,1,AP_RND,AP_SAT>"}))
    assert [name for name, counts in loss.overflows.items() if any(counts)] == ["input"]
