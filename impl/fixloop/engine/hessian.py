"""The exact Hessian of the real-valued loss (clauses HESSIAN-1 and HESSIAN-2)."""

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats

MAX_HESSIAN_PARAMETERS = 2000
HESSIAN_FIELDS = ("lambda_max", "hessian_norm", "spectral_radius", "throttled_radius")
_JACOBIAN_VALUES = 1 << 21  # samples are taken in blocks, so memory does not grow with the batch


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
    blocks = [_by_parameter(s, a, loop.bias) for s, a in zip(sensitivities, inputs, strict=True)]
    jacobian = np.concatenate(blocks, axis=2).reshape(-1, len(theta))
    cross = np.zeros((len(theta), len(theta)))
    for later in range(1, len(parts)):
        delta = np.einsum("so,soj->sj", output - y, sensitivities[later])
        # ∂a/∂z of this layer's input, for each earlier layer in turn.
        path = np.eye(inputs[later].shape[1]) * (inputs[later] > 0)[:, None, :]
        for earlier in range(later - 1, -1, -1):
            columns = np.concatenate([place.ravel() for place in places[earlier]])
            terms = delta.T @ _by_parameter(path, inputs[earlier], loop.bias).reshape(len(x), -1)
            cross[np.ix_(places[later][0].ravel(), columns)] = terms.reshape(-1, len(columns))
            if earlier:
                path = _times(path, parts[earlier][0]) * (inputs[earlier] > 0)[:, None, :]
    return jacobian.T @ jacobian + cross + cross.T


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
