from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop import InputError

EXPORTED = Path(__file__).parent / "exported"
MODEL = EXPORTED / "pytorch_script_sequential.onnx"  # 6, 48, 4, 3: leaky ReLU, tanh and softmax


def test_a_model_trains_as_its_settings_do_and_needs_its_file_no_more(draws, tmp_path):
    x, y = draws.normal(10, 3, (8, 4)), draws.integers(3, size=8)
    run = fixloop.train(x, y, model=EXPORTED / "scikit_classifier.onnx", precision="wide", steps=8)
    assert not np.array_equal(run.theta, run.settings["theta"])
    assert "scikit" not in str(run.settings)
    assert np.array_equal(fixloop.train(x, y, **run.settings).theta, run.theta)
    run.save(tmp_path / "run")
    assert np.array_equal(fixloop.load(tmp_path / "run").predict(x), run.predict(x))


def test_settings_that_agree_with_the_model_are_welcome(untrained):
    activation = ["leaky_relu", {"name": "tanh", "table_size": 64}]
    run = untrained(MODEL, 6, 3, layers=np.array([6, 48, 4, 3]), bias=True, activation=activation)
    assert run.settings["activation"][0]["slope"] == 0.1
    assert run.settings["activation"][1]["table_size"] == 64


def test_an_npz_file_takes_the_activation_that_it_is_given(untrained, tmp_path):
    np.savez(tmp_path / "m.npz", **{"0.weight": [[-1.0]], "1.weight": [[2.0]]})
    assert untrained(tmp_path / "m.npz", 1, 1).predict([[1.0]]) == 0
    found = untrained(tmp_path / "m.npz", 1, 1, activation="tanh").predict([[1.0]])
    assert found == pytest.approx(2 * np.tanh(-1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": [6, 3]}, r"layers is \[6, 3\], but the model's is \[6, 48, 4, 3\]"),
        ({"bias": False}, "bias is False, but the model's is True"),
        ({"theta": [0.0]}, "the model gives θ"),
        ({"activation": "relu"}, "activation is 'relu', but the model's is .*tanh"),
        ({"activation": [{"name": "leaky_relu", "slope": 0.2}, "tanh"]}, "leave `activation` out"),
        ({"output_activation": "tanh"}, "leave `output_activation` out"),
        ({"precision": "model"}, "needs a model with types"),
    ],
)
def test_a_conflict_is_an_error(settings, message, untrained):
    with pytest.raises(InputError, match=message):
        untrained(MODEL, 6, 3, **settings)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.pt", "never loaded.*torch.onnx.export"),
        ("m.pkl", "never loaded.*skl2onnx"),
        ("m.h5", "model.export"),
        ("m.txt", "give an .onnx or .npz file"),
        ("m.onnx", "not a whole ONNX file"),
        ("m.npz", "not a whole NumPy file"),
    ],
)
def test_a_pickle_is_never_loaded_whatever_its_name(name, message, tmp_path, untrained):
    marker = tmp_path / "made"
    (tmp_path / name).write_text(f"cos\nmkdir\n(V{marker}\ntR.")
    with pytest.raises(InputError, match=message):
        untrained(tmp_path / name, 1, 1)
    assert not marker.exists()


def test_without_a_model_layers_are_needed():
    with pytest.raises(InputError, match="give `layers`, or a `model`"):
        fixloop.train([[0.0]], [[0.0]])
