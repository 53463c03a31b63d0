"""fixloop.Gate, as a user's own loop calls it."""

import numpy as np
import pytest

import fixloop
from fixloop import InputError


def wandering(shape=(3, 4), steps=12):
    rng = np.random.default_rng(0)
    return np.cumsum(rng.normal(0, 0.05, (steps, *shape)), axis=0)


def verdicts_of(arrange, pick, steps):
    gate, found = fixloop.Gate(), []
    for weights in steps:
        gate.scales(arrange(weights), arrange(weights))
        found.append(pick(gate.verdicts))
    return found


def test_an_array_a_list_and_a_dict_are_answered_in_kind():
    w = np.ones(3)
    assert fixloop.Gate().scales(w, w) == 1.0
    assert fixloop.Gate().scales((w, w), [w, w]) == [1.0, 1.0]
    assert fixloop.Gate().scales({"a": w, 7: w}, {7: w, "a": w}) == {"a": 1.0, 7: 1.0}


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, lambda w: w.reshape(2, 3, 2), lambda w: np.repeat(w, 2, 1)[:, ::2]],
)
def test_shape_and_memory_order_do_not_matter(arrange):
    expected = verdicts_of(np.ravel, str, wandering())
    assert len(set(expected)) > 2
    assert verdicts_of(arrange, str, wandering()) == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble, np.uint8, bool, ">f8"])
def test_any_real_dtype_is_read_as_its_values(dtype):
    steps = np.abs(wandering() * 20).astype(dtype)
    typed, plain = fixloop.Gate(), fixloop.Gate()
    for weights in steps:
        assert typed.scales(weights, weights) == plain.scales(*[weights.astype(float)] * 2)
    assert typed.state["observer"].tolist() == plain.state["observer"].tolist()


def test_a_complex_weight_counts_as_two_real_ones():
    steps = wandering()
    assert verdicts_of(lambda w: w.view(complex), str, steps) == verdicts_of(np.ravel, str, steps)


def test_scalars_and_empty_tensors_are_tensors_too():
    gate = fixloop.Gate()
    for _ in range(3):
        scales = gate.scales([2.0, np.zeros((0, 3))], [0.0, np.zeros((0, 3))])
    assert (scales, gate.verdicts) == ([0.5, 1.0], ["stable", "cold"])


def test_updates_in_place_and_a_changing_key_order_are_followed():
    gate, weights, found = fixloop.Gate(), {"w": np.zeros((3, 4)), "still": np.ones(2)}, []
    for values in wandering():
        weights["w"][...] = values
        weights = dict(reversed(weights.items()))
        gate.scales(weights, weights)
        found.append(gate.verdicts["w"])
    assert found == verdicts_of(np.ravel, str, wandering())


def test_shares_leave_out_the_cold_steps():
    gate, w = fixloop.Gate(), np.ones(2)
    assert set(gate.share.values()) == {0}
    for gradient in (w, w, w, 0 * w, 0 * w, 0 * w):
        gate.scales(w, gradient)
    assert {name: part for name, part in gate.share.items() if part} == {
        "stable": 0.75,
        "released": 0.25,
    }


def test_the_state_goes_through_savez_without_pickle(tmp_path):
    steps, whole, resumed = wandering(), fixloop.Gate(), fixloop.Gate()
    for weights in steps[:5]:
        whole.scales({"w": weights}, {"w": weights})
    np.savez(tmp_path / "gate.npz", **whole.state)
    with np.load(tmp_path / "gate.npz", allow_pickle=False) as saved:
        resumed.state = saved
    for weights in steps[5:]:
        assert resumed.scales({"w": weights}, {"w": weights}) == whole.scales(*[{"w": weights}] * 2)
    assert resumed.share == whole.share


@pytest.mark.parametrize(
    ("weights", "gradients", "message"),
    [
        ([np.ones(3)], [np.ones(2)], r"tensor 0: \(2,\) against \(3,\)"),
        ([np.ones(3)], [], "gradients: there is no tensor"),
        ([np.ones(4)], [np.ones(4)], "last call's in the size of tensor 0: 4 against 3"),
        ({"w": np.ones(3)}, {"w": np.ones(3)}, "tensor w: 3 against absent"),
        ([np.ones(3)], [np.array([1, np.nan, 1])], "gradients: tensor 0 holds NaN"),
        ([np.array(list("abc"))], [np.ones(3)], "weights: tensor 0 is not an array of numbers"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(weights, gradients, message):
    gate = fixloop.Gate()
    gate.scales([np.ones(3)], [np.ones(3)])
    before = gate.state
    with pytest.raises(InputError, match=message):
        gate.scales(weights, gradients)
    np.testing.assert_equal(gate.state, before)


def test_bad_settings_are_named():
    with pytest.raises(InputError, match=r"arm: .*'two_channel', not 'both'"):
        fixloop.Gate("both")
    with pytest.raises(InputError, match="did you mean 'gain'"):
        fixloop.Gate(unobserved="gian").scales({"gain": 1.0}, {"gain": 1.0})


@pytest.mark.parametrize("change", [{"observer": np.zeros(3)}, {"sizes": [5, -2]}, {"names": 3}])
def test_a_state_that_does_not_fit_together_is_refused(change):
    gate = fixloop.Gate()
    gate.scales([np.ones(2), 1.0], [np.ones(2), 1.0])
    with pytest.raises(InputError, match="not the state of a gate"):
        gate.state = gate.state | change
