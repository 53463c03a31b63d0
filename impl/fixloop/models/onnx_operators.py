"""What each supported ONNX operator adds to the network that leads up to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.models.model import (
    SUPPORTED,
    Dense,
    Model,
    activated,
    check_depth,
    leaky_relu,
    numbers_of,
)
from fixloop.models.scaling import InputScaling

_ACTIVATIONS = {"Relu": "relu", "Tanh": "tanh", "Sigmoid": "sigmoid"}
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_LABELLING = ("ArgMax", "ZipMap", "ArrayFeatureExtractor", "Normalizer", "Cast", "Identity")


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor that depends on the input, and the network that gives it."""

    shape: tuple[int, ...] | None = None  # None until something states it
    rows: int = 1
    by_column: bool | None = None  # whether a sample is a column; None until an operator shows it
    layers: tuple[Dense, ...] = ()
    scaling: tuple[Floats, Floats] | None = None  # each input's offset and divisor
    stage: Literal["layers", "complement", "classes"] = "layers"
    classes: tuple[str | int, ...] = ()

    @property
    def sizes(self) -> tuple[int, ...]:
        if self.shape is None:
            raise InputError("needs the size of the input, which the file does not state")
        return self.shape

    def each_sample(self, constant: Any) -> Floats:
        """What each value of a sample meets when `constant` is broadcast over the batch."""
        values = numbers_of("its constant", constant)
        shape = (1,) * (values.ndim - len(self.sizes)) + self.sizes
        spread = np.broadcast_to(values, shape)
        rows = (spread.T if self.by_column else spread).reshape(self.rows, -1)
        if (rows != rows[0]).any():
            raise InputError("is not supported: it treats the rows of a batch differently")
        return np.array(rows[0])

    def as_model(self) -> Model:
        if self.stage == "complement":
            raise InputError("Sub is not supported after the last layer")
        model = Model.of(self.layers, gives_classes=self.stage == "classes")
        scaling = InputScaling.of(*self.scaling) if self.scaling else None
        return replace(model, scaling=scaling, classes=self.classes)


@dataclass(frozen=True)
class Node:
    operator: str
    operands: list[Any]
    attributes: dict[str, Any]

    @property
    def signals(self) -> list[Signal]:
        return [it for it in self.operands if isinstance(it, Signal)]

    def operand(self, place: int) -> Any:
        return self.operands[place] if place < len(self.operands) else None


def apply(node: Node) -> Signal | NDArray[np.int64]:
    signal = node.signals[0]
    if node.operator == "Shape":
        return np.array(signal.sizes[node.attributes.get("start") : node.attributes.get("end")])
    if signal.stage != "layers":
        return _after_the_classes(node, signal)
    if node.operator not in _OPERATORS:
        raise InputError(f"is not supported; {SUPPORTED}")
    if len(node.signals) > 1:
        raise InputError(f"is not supported: it joins two branches; {SUPPORTED}")
    return _OPERATORS[node.operator](node, signal)


def _product(node: Node, signal: Signal) -> Signal:
    """Gemm is alpha·A′·B′ + beta·C, where ′ may transpose. MatMul is its plainest case."""
    flips = [bool(node.attributes.get(key)) for key in ("transA", "transB")]
    if signal is node.operand(2):
        raise InputError("is not supported with the signal as its addend")
    second = signal is node.operands[1]
    matrix = numbers_of("its matrix", node.operands[not second])
    if matrix.ndim != 2:
        raise InputError(f"has weights of shape {matrix.shape}, which is no matrix")
    weight = node.attributes.get("alpha", 1.0) * (
        matrix if flips[not second] != second else matrix.T
    )
    result = _dense(signal, weight, takes_columns=flips[second] != second, gives_columns=second)
    if node.operand(2) is None:
        return result
    return _biased(result, node.attributes.get("beta", 1.0) * result.each_sample(node.operand(2)))


def _dense(
    signal: Signal, weight: Floats, takes_columns: bool = False, gives_columns: bool = False
) -> Signal:
    outputs, inputs = weight.shape
    shape = signal.shape or ((inputs, signal.rows) if takes_columns else (signal.rows, inputs))
    shape = shape[::-1] if takes_columns else shape
    rows = shape[0] if signal.by_column is None else signal.rows
    if signal.by_column not in (None, takes_columns) or math.prod(shape[:-1]) != rows:
        raise InputError("is not supported: it does not take each sample as one whole vector")
    if shape[-1] != inputs:
        raise InputError(f"takes {inputs} values, but is given {shape[-1]}")
    shape = (outputs, rows) if gives_columns else (*shape[:-1], outputs)
    layers = (*signal.layers, Dense(weight))
    check_depth(len(layers))
    return replace(signal, shape=shape, rows=rows, by_column=gives_columns, layers=layers)


def _biased(signal: Signal, bias: Floats) -> Signal:
    last = signal.layers[-1]
    total = bias if last.bias is None else last.bias + bias
    return replace(signal, layers=(*signal.layers[:-1], replace(last, bias=total)))


def _arithmetic(node: Node, signal: Signal) -> Signal:
    """Before the first layer it scales the inputs, and after a product it is a bias."""
    second, operator = signal is node.operands[1], node.operator
    constant = signal.each_sample(node.operands[not second])
    if second and operator == "Sub" and _is_probability(signal) and constant == 1:
        return replace(signal, stage="complement")
    if second and operator in ("Sub", "Div"):
        raise InputError("is not supported with the signal as its second operand")
    if not signal.layers:
        offset = {"Add": -constant, "Sub": constant}.get(operator, 0 * constant)
        divisor = {"Mul": 1 / constant, "Div": constant}.get(operator, np.ones_like(constant))
        return _scaled(signal, offset, divisor)
    if operator in ("Mul", "Div") or signal.layers[-1].activation:
        raise InputError("is not supported here: only the input may be scaled or normalised")
    return _biased(signal, constant if operator == "Add" else -constant)


def _scaler(node: Node, signal: Signal) -> Signal:
    if signal.layers:
        raise InputError("is not supported here: only the input may be scaled")
    offset, scale = node.attributes.get("offset", 0.0), node.attributes.get("scale", 1.0)
    return _scaled(signal, signal.each_sample(offset), 1 / signal.each_sample(scale))


def _scaled(signal: Signal, offset: Floats, divisor: Floats) -> Signal:
    if signal.scaling:
        first_offset, first_divisor = signal.scaling
        offset, divisor = first_offset + offset * first_divisor, first_divisor * divisor
    if not (np.isfinite(offset + divisor).all() and divisor.all()):
        raise InputError("multiplies or divides an input by zero")
    return replace(signal, scaling=(offset + 0.0, divisor), by_column=bool(signal.by_column))


def _activation(node: Node, signal: Signal) -> Signal:
    kind = _ACTIVATIONS.get(node.operator) or leaky_relu(
        _single(node.attributes.get("alpha", 0.01))
    )
    return replace(signal, layers=activated(signal.layers, kind))


def _single(value: float) -> float:
    """The short decimal that an attribute was before it was stored in binary32."""
    return float(str(np.float32(value)))


def _reshape(node: Node, signal: Signal) -> Signal:
    """The order of the values stays, so the next layer can check that each sample is whole."""
    if signal.by_column:
        raise InputError("is not supported where the samples are columns")
    if signal.shape is None and node.operator == "Flatten" and node.attributes.get("axis", 1) == 1:
        return signal
    return replace(signal, shape=_new_shape(node, signal.sizes), by_column=False)


def _new_shape(node: Node, old: tuple[int, ...]) -> tuple[int, ...]:
    blank = np.broadcast_to(0, old)
    if node.operator == "Flatten":
        axis = node.attributes.get("axis", 1)
        return math.prod(old[:axis]), math.prod(old[axis:])
    if node.operator == "Reshape":
        return blank.reshape([size or old[at] for at, size in enumerate(node.operands[1])]).shape
    given = node.attributes.get("axes", node.operand(1))
    axes = None if given is None else tuple(map(int, given))
    return (
        blank.squeeze(axes) if node.operator == "Squeeze" else np.expand_dims(blank, axes or ())
    ).shape


def _transpose(node: Node, signal: Signal) -> Signal:
    if len(signal.sizes) != 2 or node.attributes.get("perm", [1, 0]) != [1, 0]:
        raise InputError("is supported only for swapping rows and columns")
    by_column = None if signal.by_column is None else not signal.by_column
    return replace(signal, shape=signal.sizes[::-1], by_column=by_column)


def _cast(node: Node, signal: Signal) -> Signal:
    if node.attributes["to"] not in _FLOATS:
        raise InputError("is supported only into floating point")
    return signal


def _choice(node: Node, signal: Signal) -> Signal:
    """Softmax, LogSoftmax or ArgMax: what came before gave logits."""
    if not signal.layers:
        raise InputError("is not supported before the first layer")
    axis = node.attributes.get("axis", 0 if node.operator == "ArgMax" else -1) % len(signal.sizes)
    features = 0 if signal.by_column else len(signal.sizes) - 1
    if axis != features or signal.sizes[axis] != len(signal.layers[-1].weight):
        raise InputError(f"is not supported along axis {axis}, which is not that of the classes")
    return replace(signal, stage="classes")


def _linear_model(node: Node, signal: Signal) -> Signal:
    """scikit-learn's linear and logistic regressions."""
    classes, given = _classes(node), node.attributes
    outputs = len(given.get("intercepts", ())) or len(classes) or given.get("targets", 1)
    weight = numbers_of("its matrix", given["coefficients"]).reshape(outputs, -1)
    result = _dense(signal, weight)
    if "intercepts" in given:
        result = _biased(result, result.each_sample(given["intercepts"]))
    transform = given.get("post_transform", b"NONE").decode()
    if classes and transform == "LOGISTIC" and _is_mirrored(result.layers[-1]):
        last = result.layers[-1]
        # sigmoid(z) is the softmax of (−z/2, z/2).
        halved = Dense(last.weight / 2, None if last.bias is None else last.bias / 2)
        result = replace(result, layers=(*signal.layers, halved))
    elif transform not in (("NONE", "SOFTMAX") if classes else ("NONE",)):
        raise InputError(f"is not supported with the post_transform {transform:.20}")
    return replace(result, stage="classes", classes=classes) if classes else result


def _is_mirrored(layer: Dense) -> bool:
    parts = [it for it in (layer.weight, layer.bias) if it is not None]
    return len(layer.weight) == 2 and all(np.array_equal(it[0], -it[1]) for it in parts)


def _is_probability(signal: Signal) -> bool:
    return bool(signal.layers) and signal.layers[-1].is_one_probability


def _after_the_classes(node: Node, signal: Signal) -> Signal:
    """The operators that turn probabilities into labels change no layer."""
    pair = node.operator == "Concat" and [it.stage for it in node.signals] == [
        "complement",
        "layers",
    ]
    if pair and node.signals[1].layers == signal.layers:
        return replace(signal, stage="classes")
    if signal.stage == "complement" or node.operator not in (*_LABELLING, *_RESHAPING):
        raise InputError("is not supported after a softmax or the class probabilities")
    return replace(signal, classes=_classes(node) or signal.classes)


def _classes(node: Node) -> tuple[str | int, ...]:
    labels: Any = next(
        (it for key, it in node.attributes.items() if key.startswith("classlabels")), []
    )
    if node.operator == "ArrayFeatureExtractor":
        labels = node.operands[0].tolist()
    return tuple(it.decode() if isinstance(it, bytes) else it for it in labels)


_OPERATORS: dict[str, Callable[[Node, Signal], Signal]] = {
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    **dict.fromkeys((*_ACTIVATIONS, "LeakyRelu"), _activation),
    **dict.fromkeys(_RESHAPING, _reshape),
    **dict.fromkeys(("Identity", "Dropout"), lambda _, signal: signal),
    **dict.fromkeys(("Softmax", "LogSoftmax", "ArgMax"), _choice),
    **dict.fromkeys(("LinearClassifier", "LinearRegressor"), _linear_model),
    "Scaler": _scaler,
    "Transpose": _transpose,
    "Cast": _cast,
}
