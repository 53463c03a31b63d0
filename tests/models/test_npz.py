import numpy as np
import pytest

from fixloop import InputError
from fixloop.models.reading import ModelFile

FIRST, SECOND = np.arange(12.0).reshape(3, 4), np.arange(6.0).reshape(2, 3) - 9  # out × in
B1, B2 = np.array([1.0, 2, 3]), np.array([4.0, 5])
THETA = np.concatenate([FIRST.ravel(), B1, SECOND.ravel(), B2])
SQUARE = np.arange(9.0).reshape(3, 3)


def read(folder, arrays, **options):
    np.savez(folder / "m.npz", **arrays)
    return ModelFile.of({"file": folder / "m.npz", **options}).read()


@pytest.mark.parametrize(
    ("names", "turned"),
    [
        ("0.weight 0.bias 2.weight 2.bias", False),
        ("net.fc2.weight net.fc2.bias net.fc10.weight net.fc10.bias", False),
        ("hidden.weight hidden.bias head.weight head.bias", False),
        ("arr_0 arr_1 arr_2 arr_3", True),
        ("arr_0 arr_1 arr_2 arr_3", False),
        ("dense/kernel:0 dense/bias:0 dense_1/kernel:0 dense_1/bias:0", True),
        ("coefs_0 intercepts_0 coefs_1 intercepts_1", True),
        ("W1 b1 W2 b2", True),
        ("w0 b0 w1 b1", False),
        ("fc1_weights fc1_biases fc2_weights fc2_biases", True),
    ],
)
def test_the_layouts_that_people_use(names, turned, tmp_path):
    values = [it.T if turned else it for it in (FIRST, B1, SECOND, B2)]
    pairs = list(zip(names.split(), values, strict=True))
    for order in [pairs] if "head" in names else [pairs, pairs[::-1]]:
        model = read(tmp_path, dict(order))
        assert (model.layers, model.bias) == ((4, 3, 2), True)
        assert np.array_equal(model.theta, THETA)


def test_layers_without_biases(tmp_path):
    assert not read(tmp_path, {"0.weight": FIRST, "1.weight": SECOND}).bias
    model = read(tmp_path, {"arr_0": FIRST.T, "arr_1": SECOND.T, "arr_2": B2})
    assert model.theta.tolist() == [*FIRST.ravel(), 0, 0, 0, *SECOND.ravel(), *B2]


@pytest.mark.parametrize("arrays", [{"arr_0": SQUARE, "arr_1": B1}, {"W": SQUARE, "b": B1}])
def test_an_orientation_that_neither_names_nor_shapes_show_is_asked_for(arrays, tmp_path):
    with pytest.raises(InputError, match=r"either way round.*in_out.*out_in"):
        read(tmp_path, arrays)
    assert np.array_equal(read(tmp_path, arrays, weights="out_in").theta[:9], SQUARE.ravel())
    assert np.array_equal(read(tmp_path, arrays, weights="in_out").theta[:9], SQUARE.T.ravel())


def test_a_frameworks_names_settle_a_square_matrix(tmp_path):
    assert np.array_equal(read(tmp_path, {"fc.weight": SQUARE}).theta, SQUARE.ravel())
    assert np.array_equal(read(tmp_path, {"dense/kernel": SQUARE}).theta, SQUARE.T.ravel())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"conv.weight": np.ones((2, 1, 3, 3))}, "'conv.weight', of shape .* not the weight"),
        ({"0.weight": FIRST, "norm.weight": B1}, "'norm.weight'"),
        ({"0.weight": FIRST, "norm.running_mean": B1}, "'norm.running_mean'"),
        ({"arr_0": FIRST, "arr_1": B1, "arr_2": B1}, "'arr_2'"),
        ({"0.weight": FIRST, "1.bias": B1}, "'1.bias' is a bias"),
        ({"0.weight": FIRST, "0.bias": B2}, "3 outputs, but 2 biases"),
        ({"0.weight": FIRST, "1.weight": FIRST}, "layer 1 takes 4 values, but is given 3"),
        ({"arr_0": FIRST, "arr_1": B2}, "do not form a chain"),
        ({"0.weight": FIRST + np.inf}, "must be finite"),
        ({"0.weight": FIRST * 1j}, "not real numbers"),
        ({"arr_0": np.array({"0.weight": FIRST})}, "objects are never loaded"),
        ({"0.weight": np.zeros((2000, 1001), np.int8)}, "over the limit of 2,000,000"),
        ({}, "no dense layer"),
    ],
)
def test_other_arrays_are_refused_by_name(arrays, message, tmp_path):
    with pytest.raises(InputError, match=rf"m\.npz: .*{message}"):
        read(tmp_path, arrays)
