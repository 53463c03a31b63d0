"""The exact Hessian of the real-valued loss (clauses HESSIAN-1 and HESSIAN-2)."""

import functools
import math
import threading
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats

MAX_HESSIAN_PARAMETERS = 2000
_JACOBIAN_VALUES = 1 << 21  # samples are taken in blocks, so memory does not grow with the batch
_FEATURE_VALUES = 1 << 16  # of the matrices that go together: they stay in the cache
_NONE = np.zeros(0, np.intp)
_this_thread = threading.local()


def check_hessian(loop: Loop, setting: str) -> None:
    if not loop.is_relu_network:
        raise InputError(f"the Hessian is known only for dense ReLU networks; set {setting} = 0")
    if loop.parameter_count > MAX_HESSIAN_PARAMETERS:
        raise InputError(
            f"{loop.parameter_count:,} parameters are over the Hessian's limit of "
            f"{MAX_HESSIAN_PARAMETERS:,}; set {setting} = 0"
        )


def hessian(loop: Loop, theta: ArrayLike, x: ArrayLike, y: ArrayLike) -> Floats:
    """∂²L/∂θ² over all rows of x and y, with the ReLU pattern fixed."""
    matrix: Floats = hessians(loop, *(np.asarray(it, float)[None] for it in (theta, x, y)))[0]
    return matrix


@np.errstate(all="ignore")
def hessians(loop: Loop, thetas: Floats, x: Floats, y: Floats) -> Floats:
    """One for each row of `thetas`. x and y hold a batch for each, or one for all."""
    (count, size), samples = thetas.shape, x.shape[1]
    block = max(1, _JACOBIAN_VALUES // (size * max(loop.layers[1:])))
    summed = np.zeros((count, size, size))
    for row in range(0, samples, block):
        rows = (np.ascontiguousarray(it[:, row : row + block].mT) for it in (x, y))
        inputs, targets = (np.broadcast_to(it, (count, *it.shape[1:])) for it in rows)
        _add_half_sse_hessians(summed, loop, thetas, inputs, targets)
    summed *= loop.loss_factor / samples
    return summed


def _add_half_sse_hessians(
    summed: Floats, loop: Loop, thetas: Floats, x: Floats, y: Floats
) -> None:
    """x and y have a column for each sample."""
    if len(loop.layers) > 3:
        for matrix, theta, inputs, targets in zip(summed, thetas, x, y, strict=True):
            matrix += _deep_hessian(loop, theta, inputs.T, targets.T)
        return
    network = _shallow_network(loop.layers, loop.bias)
    most = max(_FEATURE_VALUES // (network.features * max(x.shape[2], network.features)), 1)
    for start in range(0, len(thetas), most):
        some = slice(start, start + most)
        summed[some] += network.hessians(thetas[some], x[some], y[some])


class _ShallowNetwork:
    """With one hidden layer at most, ∂ŷ/∂θ of each parameter is a feature times a direction.

    Only the feature depends on the sample, so one matrix of summed products of features serves all
    outputs. In order, the features are those of the hidden layer's parameters, the last layer's
    inputs, and the errors of the outputs.
    """

    def __init__(self, layers: tuple[int, ...], bias: bool) -> None:
        *earlier, units, outputs = layers
        self._units, self._outputs, self._bias = units, outputs, bias
        self._unit_of = _rows_and_columns(units, earlier[0], bias)[0] if earlier else _NONE
        self._output_of, input_of = _rows_and_columns(outputs, units, bias)
        self._hidden = hidden = len(self._unit_of)
        self.features = hidden + units + bias + outputs
        feature_of = np.concatenate([np.arange(hidden), hidden + input_of])
        self._pairs = feature_of[:, None] * self.features + feature_of

    def hessians(self, thetas: Floats, x: Floats, y: Floats) -> Floats:
        hidden, outputs = self._hidden, self._outputs
        weights = thetas[:, hidden : hidden + outputs * self._units].reshape(
            -1, outputs, self._units
        )
        features = self._features(thetas, weights, x, y)
        products = features @ features.mT
        directions = np.zeros((len(thetas), outputs, thetas.shape[1]))
        directions[:, :, :hidden] = weights[:, :, self._unit_of]
        directions[:, self._output_of, np.arange(hidden, thetas.shape[1])] = 1
        matrices: Floats = products.reshape(len(thetas), -1).take(self._pairs, axis=1)
        matrices *= directions.mT.copy() @ directions
        # A hidden unit's parameters and the weights that leave it also meet through the error.
        own = np.arange(hidden)[:, None]
        leaving = hidden + self._unit_of[:, None] + self._units * np.arange(outputs)
        matrices[:, own, leaving] += products[:, :hidden, -outputs:]
        matrices[:, leaving, own] = matrices[:, own, leaving]
        return matrices

    def _features(self, thetas: Floats, weights: Floats, x: Floats, y: Floats) -> Floats:
        features = _room((len(thetas), self.features, x.shape[2]))
        hidden, units, outputs = self._hidden, self._units, self._outputs
        last_inputs = features[:, hidden : hidden + units]
        last_inputs[:] = self._hidden_layer(thetas, x, features) if hidden else x
        features[:, hidden + units : -outputs] = 1
        biases = thetas[:, -outputs:, None] if self._bias else 0
        features[:, -outputs:] = weights @ last_inputs + biases - y
        return features

    def _hidden_layer(self, thetas: Floats, x: Floats, features: Floats) -> Floats:
        """Fills in its parameters' features, and returns its activations."""
        count, inputs, samples = x.shape
        end = self._units * inputs
        z = thetas[:, :end].reshape(count, -1, inputs) @ x
        z += thetas[:, end : self._hidden, None] if self._bias else 0
        active = (z > 0).astype(float)
        by_weight = features[:, :end].reshape(count, -1, inputs, samples)
        np.multiply(active[:, :, None], x[:, None], out=by_weight)
        features[:, end : self._hidden] = active[:, : self._hidden - end]
        return np.maximum(z, 0, out=z)


_shallow_network = functools.lru_cache(maxsize=4)(_ShallowNetwork)


def _rows_and_columns(rows: int, columns: int, bias: bool) -> NDArray[np.intp]:
    """Of each of a layer's parameters, in θ order. The biases are one more column."""
    weights, biases = np.indices((rows, columns)), np.indices((rows, int(bias)))
    return np.hstack([weights.reshape(2, -1), biases.reshape(2, -1) + np.c_[[0, columns]]])


def _deep_hessian(loop: Loop, theta: Floats, x: Floats, y: Floats) -> Floats:
    parts, places = loop.unpack(theta), loop.unpack(np.arange(len(theta)))
    inputs, output = _forward(parts, x)
    # ∂ŷ/∂z for each layer, from the last: samples × outputs × units.
    sensitivities = [np.broadcast_to(np.eye(y.shape[1]), (len(x), y.shape[1], y.shape[1]))]
    for (weight, _), activation in zip(parts[:0:-1], inputs[:0:-1], strict=True):
        sensitivities.insert(0, _times(sensitivities[0], weight) * (activation > 0)[:, None, :])
    cross = np.zeros((len(theta), len(theta)))
    for later in range(1, len(parts)):
        delta = np.einsum("so,soj->sj", output - y, sensitivities[later])
        weights, active = places[later][0], inputs[later] > 0
        # Of the layer just before, each of this layer's inputs depends on one row alone.
        own = np.column_stack(places[later - 1][: 1 + loop.bias])
        given = np.column_stack([inputs[later - 1], np.ones((len(x), int(loop.bias)))])
        terms = delta.T @ np.einsum("su,si->sui", active.astype(float), given).reshape(len(x), -1)
        cross[weights[:, :, None], own] = terms.reshape(len(weights), *own.shape)
        for earlier, path in _paths(parts, inputs, later):
            columns = np.concatenate([place.ravel() for place in places[earlier]])
            terms = delta.T @ _by_parameter(path, inputs[earlier], loop.bias).reshape(len(x), -1)
            cross[weights.reshape(-1, 1), columns] = terms.reshape(-1, len(columns))
    jacobian = _transposed_jacobian(sensitivities, inputs, loop)
    return jacobian @ jacobian.T + cross + cross.T


def _transposed_jacobian(sensitivities: list[Floats], inputs: list[Floats], loop: Loop) -> Floats:
    """∂ŷ/∂θ, with a row for each parameter, as NumPy is quick only along long rows."""
    samples, outputs, _ = sensitivities[0].shape
    rows, start = _room((loop.parameter_count, samples * outputs)), 0
    for sensitivity, given in zip(sensitivities, inputs, strict=True):
        by_z = np.ascontiguousarray(sensitivity.reshape(samples * outputs, -1).T)
        end = start + len(by_z) * given.shape[1]
        by_weight = rows[start:end].reshape(len(by_z), given.shape[1], -1)
        np.multiply(by_z[:, None], given.repeat(outputs, axis=0).T.copy(), out=by_weight)
        start = end + len(by_z) * loop.bias
        rows[end:start] = by_z[: start - end]
    return rows


def _paths(
    parts: list[tuple[Floats, Floats]], inputs: list[Floats], later: int
) -> Iterator[tuple[int, Floats]]:
    """∂a/∂z of one layer's input, for each layer that lies two or more before it."""
    if later > 1:
        path = np.eye(inputs[later].shape[1]) * (inputs[later] > 0)[:, None, :]
        for earlier in range(later - 2, -1, -1):
            path = _times(path, parts[earlier + 1][0]) * (inputs[earlier + 1] > 0)[:, None, :]
            yield earlier, path


def _room(shape: tuple[int, ...]) -> Floats:
    """It is this thread's until it asks again: fresh memory would cost more than the sums do."""
    size = math.prod(shape)
    if len(getattr(_this_thread, "room", ())) < size:
        _this_thread.room = np.empty(size)
    room: Floats = _this_thread.room
    return room[:size].reshape(shape)


def _forward(parts: list[tuple[Floats, Floats]], x: Floats) -> tuple[list[Floats], Floats]:
    """Each layer's input, and the output."""
    inputs: list[Floats] = []
    z = x
    for weight, bias in parts:
        inputs.append(np.maximum(z, 0) if inputs else x)
        z = inputs[-1] @ weight.T + (bias if bias.size else 0)
    return inputs, z


def _times(stack: Floats, weight: Floats) -> Floats:
    """stack @ weight, as one matrix product."""
    return (stack.reshape(-1, len(weight)) @ weight).reshape(*stack.shape[:2], -1)


def _by_parameter(by_z: Floats, inputs: Floats, bias: bool) -> Floats:
    """From derivatives by a layer's z to derivatives by its W and b, in θ order."""
    by_weight = np.einsum("soj,si->soji", by_z, inputs).reshape(*by_z.shape[:2], -1)
    return np.concatenate([by_weight, by_z], axis=2) if bias else by_weight
