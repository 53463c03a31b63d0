import pytest

from fixloop.sizing.cases import start_of, varied, with_fresh_data
from fixloop.sizing.conditions import Condition, search_conditions
from fixloop.studies.drift import Drift
from fixloop.studies.loading import load_study


@pytest.mark.parametrize(
    ("strength", "gains", "offset"), [(0.5, [2, 0.8, 1, -0.5], 1), (1.2, [3.6, 0.5, 1, -2.4], 2.4)]
)
def test_strength_moves_each_gain_and_offset(strength, gains, offset):
    (drift,) = Condition(strength).drifts((Drift(kind="ramp", gain=(3, 0.6, 1, -2), offset=2),))
    assert drift["gain"] == pytest.approx(gains)
    assert (drift["kind"], drift["offset"]) == ("ramp", offset)


@pytest.mark.parametrize(
    ("drift", "count"), [([], 2), ({"kind": "dead_input", "inputs": [0]}, 3), ({"gain": 2}, 5)]
)
def test_conditions_that_come_to_the_same_run_count_once(drift, count):
    start = start_of(load_study({"layers": [2, 1], "drift": drift}).cell(), 1)
    assert len(varied(start, search_conditions(1))) == count


def test_a_fixed_data_seed_keeps_its_teacher_but_not_its_rows():
    cell = load_study({"layers": [2, 3, 1], "data": {"seed": 7, "teacher_layers": [2, 1]}}).cell()
    one, other = (with_fresh_data(cell).but(seed=seed).plan().data for seed in (1, 2))
    assert (one.stream.x != other.stream.x).all()
    assert (one.stream.y == cell.plan().data.teacher(one.stream.x)).all()
