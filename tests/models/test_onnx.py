import json
import shutil
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from fixloop import InputError
from fixloop.models.reading import ModelFile
from models.graphs import reference, save_chain

EXPORTED = Path(__file__).parent / "exported"
W, B = np.arange(12.0).reshape(4, 3) / 10 - 0.5, np.array([0.5, -1.0, 0.25])
DENSE = ("Gemm", [..., W, B])
SQUARE = ("MatMul", [..., np.eye(3)])


def read(path):
    return ModelFile.of(path).read()


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def by_reference_evaluator(path, x):
    """The probabilities, where the file also gives labels. The evaluator has no ZipMap."""
    file = onnx.load(path)
    zip_maps = [node for node in file.graph.node if node.op_type == "ZipMap"]
    for node in zip_maps:
        node.op_type, node.domain = "Identity", ""
        node.ClearField("attribute")
    given = file.graph.input[0]
    shape = [-1, *(it.dim_value for it in given.type.tensor_type.shape.dim[1:])]
    feed = {given.name: x.astype(np.float32).reshape(shape)}
    return ReferenceEvaluator(file).run(None, feed)[-1].reshape(len(x), -1)


@pytest.mark.parametrize("path", sorted(EXPORTED.glob("*.onnx")), ids=lambda path: path.stem)
def test_a_real_export_answers_as_its_framework_does(path, untrained):
    x, expected = map(np.array, json.loads(path.with_suffix(".json").read_text()).values())
    run = untrained(path, x.shape[1], expected.shape[1])
    found = run.predict(x)
    if run.settings["loss"] == "cross_entropy":
        found = np.log(softmax(found)) if "view" in path.stem else softmax(found)
    assert found == pytest.approx(expected, abs=1e-5)
    assert found == pytest.approx(by_reference_evaluator(path, x), abs=1e-5)


def test_a_scaler_stays_in_front_of_the_layers_and_labels_are_kept():
    model = read(EXPORTED / "scikit_classifier.onnx")
    assert model.scaling.offset == pytest.approx([10] * 4, abs=1)
    assert model.scaling.divisor == pytest.approx([3] * 4, abs=1)
    assert model.classes == ("cat", "dog", "eel")


@pytest.mark.parametrize(("flip_a", "flip_b", "second"), list(product([0, 1], repeat=3)))
@pytest.mark.parametrize("addend", [None, "scalar", "each"])
def test_gemm_with_every_attribute(flip_a, flip_b, second, addend, tmp_path, draws, untrained):
    x = draws.normal(size=(5, 4))
    if second:
        fed, operands = x if flip_b else x.T, [W if flip_a else W.T, ...]
    else:
        fed, operands = x.T if flip_a else x, [..., W.T if flip_b else W]
    operands += {None: [], "scalar": [0.75], "each": [B[:, None] if second else B]}[addend]
    attributes = {"alpha": 0.5, "beta": -2.0, "transA": flip_a, "transB": flip_b}
    for shape in (fed.shape, ["rows" if size == 5 else size for size in fed.shape], None):
        path = save_chain(tmp_path / "m.onnx", shape, ("Gemm", operands, attributes))
        expected = reference(path, fed).T if second else reference(path, fed)
        assert untrained(path, 4, 3).predict(x) == pytest.approx(expected)


CHAINS = {
    "bias first": [("MatMul", [..., W]), ("Add", [B, ...]), ("Sub", [..., B / 3])],
    "no activation": [DENSE, ("Identity", [...]), ("Dropout", [...]), SQUARE],
    "a last activation": [DENSE, ("LeakyRelu", [...]), SQUARE, ("Tanh", [...])],
    "transposed weights": [("Transpose", [W.T]), ("MatMul", ["x", ...])],
    "columns": [("Transpose", [...]), ("MatMul", [W.T, ...]), ("Transpose", [...]), SQUARE],
    "spare axes": [("Unsqueeze", [..., [1]]), ("MatMul", [..., W]), ("Reshape", [..., [0, -1]])],
    "scaled twice": [("Mul", [2.0, ...]), ("Add", [..., W[:, 0]]), ("Div", [..., 3.0]), DENSE],
}


@pytest.mark.parametrize("name", CHAINS)
def test_other_ways_to_write_a_chain(name, tmp_path, draws, untrained):
    x, path = draws.normal(size=(5, 4)), save_chain(tmp_path / "m.onnx", ["n", 4], *CHAINS[name])
    assert untrained(path, 4, 3).predict(x) == pytest.approx(reference(path, x))


def test_one_probability_becomes_two_logits_under_cross_entropy(untrained, draws):
    path, x = EXPORTED / "keras_export_binary.onnx", draws.normal(size=(5, 6))
    logits = untrained(path, 6, 2, loss="cross_entropy").predict(x)
    assert softmax(logits)[:, 1:] == pytest.approx(untrained(path, 6, 1).predict(x))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([("Conv", [..., W])], r"Conv \(node 'step0'\) is not supported"),
        ([DENSE, ("BatchNormalization", [..., B, B, B, B])], "BatchNormalization .* not supported"),
        ([DENSE, ("Gelu", [...]), SQUARE], "Gelu .* not supported"),
        ([DENSE, SQUARE, ("Add", [..., "step0"])], "Add .* joins two branches"),
        ([DENSE, ("Softmax", [...]), SQUARE], "MatMul .* after a softmax"),
        ([DENSE, ("Softmax", [...], {"axis": 0})], "Softmax .* along axis 0"),
        ([DENSE, ("Relu", [...]), ("Softmax", [...])], "relu just before a softmax"),
        ([DENSE, ("Relu", [...]), ("Add", [..., B])], "Add .* only the input"),
        ([DENSE, ("Mul", [..., B])], "Mul .* only the input"),
        ([DENSE, ("Relu", [...]), ("Tanh", [...])], "Tanh .* must follow a dense layer"),
        ([DENSE, ("Cast", [...], {"to": 7})], "Cast .* floating point"),
        ([DENSE, DENSE], "takes 4 values, but is given 3"),
        ([("Reshape", [..., [-1, 2]]), ("MatMul", [..., W[:2]])], "one whole vector"),
        ([("Reshape", [..., [5, 5]]), DENSE], "Reshape .* do not fit"),
        ([("Sub", [1.0, ...]), DENSE], "Sub .* second operand"),
        ([("Mul", [..., 0.0]), DENSE], "by zero"),
        ([("Gemm", [..., W * np.nan])], "must be finite"),
        ([("Gemm", [..., "absent"])], "'absent', which no earlier node gives"),
        ([("DequantizeLinear", [W, 1.0]), ("MatMul", ["x", ...])], "DequantizeLinear"),
        ([("Quant", [...], {"domain": "qonnx.custom_op.general"})], "Quant .* belongs to 'qonnx"),
        ([("Identity", [...])], "no dense layer"),
        ([DENSE, SQUARE, ("Relu", ["step0"])], r"MatMul \(node 'step1'\) leads to no output"),
        ([DENSE, ("Relu", [...]), ("MatMul", ["step0", np.eye(3)])], "Relu .* leads to no output"),
        ([("Gemm", [..., W], {"alphb": 2.0})], "Gemm .* not valid ONNX.*alphb"),
        ([DENSE, *[SQUARE] * 64], "limit of 64 layers"),
    ],
)
def test_what_is_not_a_dense_chain_is_refused_by_name(steps, message, tmp_path):
    with pytest.raises(InputError, match=rf"m\.onnx: .*{message}"):
        read(save_chain(tmp_path / "m.onnx", ["n", 4], *steps))


def test_a_missing_weights_file_is_named(tmp_path):
    path = shutil.copy(EXPORTED / "pytorch_dynamo_sequential.onnx", tmp_path)
    with pytest.raises(InputError, match=r"weights file 'pytorch_dynamo_sequential\.onnx\.data'"):
        read(path)


def test_weights_outside_the_models_folder_are_not_read(tmp_path):
    name = "pytorch_dynamo_sequential.onnx"
    shutil.copy(EXPORTED / f"{name}.data", tmp_path / "weights")
    file = onnx.load(EXPORTED / name, load_external_data=False)
    for entry in (it for tensor in file.graph.initializer for it in tensor.external_data):
        entry.value = "../weights" if entry.key == "location" else entry.value
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / name).write_bytes(file.SerializeToString())
    with pytest.raises(InputError, match="in the model's folder"):
        read(tmp_path / "inner" / name)


def test_a_value_that_two_nodes_give_is_refused(tmp_path):
    file = onnx.load(save_chain(tmp_path / "m.onnx", ["n", 4], DENSE, SQUARE))
    file.graph.node[1].output[0] = file.graph.output[0].name = "step0"
    onnx.save(file, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="gives 'step0', which already has a value"):
        read(tmp_path / "m.onnx")


def test_weights_whose_offset_is_lost_are_not_read_from_the_files_start(tmp_path):
    name = "pytorch_dynamo_sequential.onnx"
    shutil.copy(EXPORTED / f"{name}.data", tmp_path)
    (tmp_path / name).write_bytes((EXPORTED / name).read_bytes().replace(b"offset", b"offsat"))
    with pytest.raises(InputError, match="unknown key 'offsat'"):
        read(tmp_path / name)


def test_a_huge_model_is_refused_from_its_stated_size(tmp_path):
    file = onnx.load(save_chain(tmp_path / "m.onnx", ["n", 4], DENSE))
    file.graph.initializer[0].dims[:] = [100_000, 100_000]
    onnx.save(file, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path / "m.onnx")


@pytest.mark.parametrize("count", [10, pytest.param(1000, marks=pytest.mark.nightly)])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(count, tmp_path, draws):
    refused = 0
    for path, _ in product(sorted(EXPORTED.glob("*.onnx")), range(count)):
        content = bytearray(path.read_bytes())
        content[draws.integers(len(content))] = draws.integers(256)
        (tmp_path / "m.onnx").write_bytes(content)
        try:
            assert np.isfinite(read(tmp_path / "m.onnx").theta).all()
        except InputError:
            refused += 1
    assert refused > count


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "fixloop.models.onnx_file", raising=False)
    with pytest.raises(InputError, match=r"pip install 'fixloop\[onnx\]'"):
        read(EXPORTED / "scikit_linear.onnx")
