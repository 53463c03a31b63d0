"""The exact Hessian of the real-valued loss (clauses HESSIAN-1 and HESSIAN-2)."""

import math
import threading
from collections.abc import Iterator

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats

MAX_HESSIAN_PARAMETERS = 2000
HESSIAN_FIELDS = ("lambda_max", "hessian_norm", "spectral_radius", "throttled_radius")
_JACOBIAN_VALUES = 1 << 21  # samples are taken in blocks, so memory does not grow with the batch
_this_thread = threading.local()


def check_hessian(loop: Loop, setting: str) -> None:
    if not loop.is_relu_network:
        raise InputError(f"the Hessian is known only for dense ReLU networks; set {setting} = 0")
    if loop.parameter_count > MAX_HESSIAN_PARAMETERS:
        raise InputError(
            f"{loop.parameter_count:,} parameters are over the Hessian's limit of "
            f"{MAX_HESSIAN_PARAMETERS:,}; set {setting} = 0"
        )


def hessian(loop: Loop, theta: Floats, x: Floats, y: Floats) -> Floats:
    """∂²L/∂θ² over all rows of x and y, with the ReLU pattern held."""
    theta, x, y = (np.asarray(values, float) for values in (theta, x, y))
    block = max(1, _JACOBIAN_VALUES // (len(theta) * max(loop.layers[1:])))
    summed = np.zeros((len(theta), len(theta)))
    with np.errstate(all="ignore"):
        for row in range(0, len(x), block):
            summed += _half_sse_hessian(loop, theta, x[row : row + block], y[row : row + block])
        return summed * (loop.loss_factor / len(x))


def hessian_figures(matrix: Floats, rate: float, alpha: float) -> tuple[float, ...]:
    """The values of HESSIAN_FIELDS."""
    if not np.isfinite(matrix).all():
        return (np.nan,) * len(HESSIAN_FIELDS)
    ends = np.linalg.eigvalsh(matrix)[[0, -1]]
    with np.errstate(over="ignore"):
        radii = (abs(1 - step * ends).max() for step in (rate, alpha * rate))
        return ends[1], abs(ends).max(), *radii


def _half_sse_hessian(loop: Loop, theta: Floats, x: Floats, y: Floats) -> Floats:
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
