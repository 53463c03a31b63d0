"""An ONNX file: its graph is followed from the input, with constants worked out on the way."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from fixloop.errors import InputError
from fixloop.models.model import Model, check_stored_values
from fixloop.models.onnx_operators import Node, Signal, apply

MAX_NODES = 10_000
_ROWS = 7  # stands for a batch of any size
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_EXTERNAL_KEYS = ("location", "offset", "length", "checksum", "basepath")
# Exporters use these to build shapes and to lay out weights.
_FOLDED = {"Constant", "Identity", "Cast", "Transpose", "Reshape", "Squeeze", "Unsqueeze"}
_FOLDED |= {"Gather", "Slice", "Concat", "Sqrt", "Reciprocal", "Neg"}

Values = dict[str, Signal | NDArray[Any]]


def read_onnx(path: Path) -> Model:
    file = _parsed(path)
    values = _starting_values(file.graph, path.parent)
    opsets = {it.domain: it.version for it in file.opset_import}
    stored = 0
    for node in file.graph.node:
        try:
            result = _result(node, values, opsets)
            _check_node(node, values, file)
        except InputError as error:
            raise _refusal(node, error) from None
        values |= dict.fromkeys(filter(None, node.output), result)
        stored += 0 if isinstance(result, Signal) else result.size
        check_stored_values(stored)
    model = _network([values.get(it.name) for it in file.graph.output])
    _check_all_used(file.graph, values)
    return model


def _refusal(node: onnx.NodeProto, cause: object) -> InputError:
    name = node.name or next(iter(node.output), "")
    return InputError(f"{node.op_type!s:.60} (node {name!r:.80}) {cause}")


def _check_node(node: onnx.NodeProto, values: Values, file: onnx.ModelProto) -> None:
    """A damaged name would otherwise drop a layer, or an attribute such as the biases."""
    if taken := [name for name in node.output if name in values]:
        raise InputError(f"gives {taken[0]!r:.80}, which already has a value")
    context = onnx.checker.C.CheckerContext()
    try:
        context.ir_version = file.ir_version
        context.opset_imports = {it.domain: it.version for it in file.opset_import}
        onnx.checker.check_node(node, context)
    except (onnx.checker.ValidationError, TypeError, ValueError) as error:
        raise InputError(f"is not valid ONNX: {str(error).splitlines()[0]:.160}") from None


def _check_all_used(graph: onnx.GraphProto, values: Values) -> None:
    needed = {it.name for it in graph.output}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
        elif any(isinstance(values.get(name), Signal) for name in node.output):
            raise _refusal(node, "leads to no output, so the file is damaged or has a spare branch")


def _parsed(path: Path) -> onnx.ModelProto:
    try:
        file = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise InputError("is not a whole ONNX file") from None
    if not file.graph.node:
        raise InputError("holds no ONNX graph")
    if len(file.graph.node) > MAX_NODES:
        raise InputError(f"has {len(file.graph.node):,} nodes, over the limit of {MAX_NODES:,}")
    return file


def _starting_values(graph: onnx.GraphProto, folder: Path) -> Values:
    check_stored_values(sum(abs(math.prod(it.dims)) for it in graph.initializer))
    values: Values = {it.name: _array(it, folder) for it in graph.initializer}
    inputs = [it for it in graph.input if it.name not in values]
    if len(inputs) != 1:
        names = ", ".join(repr(it.name) for it in inputs[:4])
        raise InputError(f"has {len(inputs)} inputs without values ({names}); a network has one")
    return values | {inputs[0].name: _input(inputs[0])}


def _array(tensor: onnx.TensorProto, folder: Path) -> NDArray[Any]:
    if strays := [it.key for it in tensor.external_data if it.key not in _EXTERNAL_KEYS]:
        raise InputError(f"cannot read {tensor.name!r}: it has the unknown key {strays[0]!r:.40}")
    try:
        return numpy_helper.to_array(tensor, str(folder))
    except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError):
        place = {it.key: it.value for it in tensor.external_data}.get("location")
        cause = f"its weights file {place!r} must be whole, and a plain file in the model's folder"
        raise InputError(
            f"cannot read {tensor.name!r}: {cause if place else 'it is damaged'}"
        ) from None


def _input(declared: onnx.ValueInfoProto) -> Signal:
    sizes = [max(it.dim_value, 0) for it in declared.type.tensor_type.shape.dim]
    sizes = [1, *sizes] if len(sizes) == 1 else sizes
    if not sizes or not all(sizes[1:]):
        return Signal()
    shape = (sizes[0] or _ROWS, *sizes[1:])
    check_stored_values(math.prod(shape))
    return Signal(shape, shape[0])


def _result(node: onnx.NodeProto, values: Values, opsets: dict[str, int]) -> Signal | NDArray[Any]:
    if node.domain not in _DOMAINS:
        raise InputError(f"is not supported: it belongs to {node.domain!r:.60}")
    if missing := [name for name in node.input if name and name not in values]:
        raise InputError(f"takes {missing[0]!r}, which no earlier node gives")
    operands = [values.get(name) for name in node.input]
    try:
        with np.errstate(all="ignore"):
            if not any(isinstance(it, Signal) for it in operands):
                return _folded(node, values, opsets)
            attributes = {it.name: helper.get_attribute_value(it) for it in node.attribute}
            return apply(Node(node.op_type, operands, attributes))
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, AttributeError):
        raise InputError("has operands or attributes that do not fit it") from None


def _folded(node: onnx.NodeProto, values: Values, opsets: dict[str, int]) -> NDArray[Any]:
    if node.op_type not in _FOLDED:
        raise InputError("is not supported; export the model in floating point, constants folded")
    if any(it.t.external_data or it.HasField("sparse_tensor") for it in node.attribute):
        raise InputError("is not supported with sparse or external values")
    operands = {name: np.asarray(values[name]) for name in node.input if name}
    sizes = [operands[name].size for name in node.input if name]
    check_stored_values(math.prod(sizes) if node.op_type == "Gather" else sum(sizes))
    inputs, outputs = (
        list(map(helper.make_empty_tensor_value_info, names)) for names in (operands, node.output)
    )
    graph = helper.make_graph([node], "constant", inputs, outputs)
    results: Any = ReferenceEvaluator(graph, opsets=opsets).run(None, operands)
    return np.asarray(results[0])


def _network(outputs: list[Any]) -> Model:
    signals = [it for it in outputs if isinstance(it, Signal)]
    if not signals:
        raise InputError("none of its outputs depends on its input")
    if any(it.layers != signals[0].layers for it in signals):
        raise InputError("has outputs from different layers; export it with only the last")
    return max(signals, key=lambda it: len(it.classes)).as_model()
