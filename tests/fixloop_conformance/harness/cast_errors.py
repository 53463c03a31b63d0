"""bounds.md in numbers: how far casts can carry a step from real-valued math."""

import math
from typing import NamedTuple

import numpy as np

from fixloop_compare.bounds import ROUNDOFF
from fixloop_oracle.backpass import loss_factor
from fixloop_oracle.formats import FLOAT32, Fixed, Format
from fixloop_oracle.loop import Loop


def largest_error(format: Format) -> float:
    if not isinstance(format, Fixed):
        return 2.0**-149 if format is FLOAT32 else math.ulp(0.0)
    return float(format.lsb) / (1 if format.rounding.startswith("AP_TRN") else 2)


def roundoff(format: Format) -> float:
    """u_F. A cast to binary32 rounds to binary64 first."""
    if isinstance(format, Fixed):
        return 0.0
    return 2.0**-24 + 2 * ROUNDOFF if format is FLOAT32 else ROUNDOFF


def _gamma(format: Format, roundings: int) -> float:
    return roundings * roundoff(format) / (1 - roundings * roundoff(format))


def narrowing(format: Format, roundings: int) -> float:
    """The factor by which that many casts to binary32 can raise a size. Other formats give 1."""
    return 1 + _gamma(format, roundings) * (format is FLOAT32)


def cast_error(format: Format, size, error):
    return error + largest_error(format) + _gamma(format, 2) * (abs(size) + error)


def mac_error(format: Format, terms: int, size, error):
    return error + terms * largest_error(format) + _gamma(format, terms) * (size + error)


class StepErrors(NamedTuple):
    """BOUND-2 for each tensor and layer, and whether a hidden z is near a kink."""

    of: dict[str, list[np.ndarray]]
    near_a_kink: bool


def step_errors(loop: Loop, theta: list, real: dict) -> StepErrors:
    """`real` is the opened real-valued step from `theta`."""
    layers = [(abs(np.array(w, float)), abs(np.array(b, float))) for w, b in loop.unpack(theta)]
    z = [np.array(values, float) for values in real["activation"]]
    delta = [abs(np.array(values, float)) for values in real["delta"]]
    inputs = [abs(np.array(real["input"][0], float)), *(np.maximum(v, 0) for v in z[:-1])]
    z_errors, input_errors = _forward_errors(loop, layers, inputs, z)
    errors = {"activation": z_errors, "delta": _delta_errors(loop, layers, z, delta, z_errors[-1])}
    for number, roles in enumerate(loop.precision):
        factors = {"weight": (inputs[number], input_errors[number])}
        if loop.bias:
            factors["bias"] = (np.ones(loop.batch), np.zeros(loop.batch))
        for name, (a, a_error) in factors.items():
            summed = _outer_error(roles, delta[number], errors["delta"][number], a, a_error)
            for tensor, error in _parameter_errors(loop, number, name, real, summed).items():
                errors.setdefault(tensor, []).append(error)
    near = any((abs(v) <= error).any() for v, error in zip(z[:-1], z_errors, strict=False))
    return StepErrors(errors, near)


def _forward_errors(loop, layers, inputs, z):
    z_errors, input_errors = [], [np.zeros_like(inputs[0])]
    for roles, (weight, bias), a, values in zip(loop.precision, layers, inputs, z, strict=True):
        size = a @ weight.T + (bias if loop.bias else 0)
        summed = mac_error(roles["accumulator"], a.shape[1] + 1, size, input_errors[-1] @ weight.T)
        z_errors.append(cast_error(roles["activation"], values, summed))
        input_errors.append(z_errors[-1] * (values > 0))
    return z_errors, input_errors


def _delta_errors(loop, layers, z, delta, output_error):
    k = float(loss_factor(loop))
    errors = [cast_error(loop.precision[-1]["gradient"], delta[-1], k * output_error)]
    for above in range(len(layers) - 1, 0, -1):
        weight, accumulator = layers[above][0], loop.precision[above]["accumulator"]
        summed = mac_error(accumulator, len(weight), delta[above] @ weight, errors[0] @ weight)
        error = cast_error(loop.precision[above - 1]["gradient"], delta[above - 1], summed)
        errors.insert(0, error * (z[above - 1] > 0))
    return errors


def _outer_error(roles, delta, delta_error, a, a_error):
    term_errors = delta_error.T @ (a + a_error) + delta.T @ a_error
    return mac_error(roles["batch_accumulator"], len(a), delta.T @ a, term_errors) / len(a)


def _parameter_errors(loop, layer, name, real, error):
    """From the error of a batch mean on through G and Δ to the new W or b."""
    errors = {}
    for tensor, role, factor in (
        (f"{name}_gradient", "gradient", 1),
        (f"{name}_update", "update", float(loop.rate)),
        (name, name, 1),
    ):
        values = np.array(real[tensor][layer], float)
        error = errors[tensor] = cast_error(loop.precision[layer][role], values, factor * error)
    return errors


def gradient_noise(loop: Loop, lambda_max, theta_norm, output_error):
    """BOUND-5: N, for one layer."""
    (roles,), (inputs, outputs), batch = loop.precision, loop.layers, loop.batch
    k = float(loss_factor(loop))
    input_size = np.sqrt(np.maximum(lambda_max, 0) / k)
    terms = math.sqrt(inputs + 1) * input_size * theta_norm
    z_error = cast_error(
        roles["activation"], terms, mac_error(roles["accumulator"], inputs + 1, terms, 0)
    )
    delta = k * (math.sqrt(outputs) * output_error + z_error)
    delta_error = cast_error(roles["gradient"], delta, k * z_error)
    sizes, errors = batch * input_size * delta, batch * input_size * delta_error
    mean_error = mac_error(roles["batch_accumulator"], batch, sizes, errors) / batch
    element = cast_error(roles["gradient"], input_size * delta, mean_error)
    return math.sqrt(loop.parameter_count) * element


class UpdateErrors(NamedTuple):
    """COSINE-3: E₁, E₂ and E."""

    raw: np.ndarray
    scaled: np.ndarray
    total: np.ndarray


def update_errors(loop: Loop, alpha, gradient_norm, theta_norm) -> UpdateErrors:
    step = float(loop.rate) * gradient_norm
    update = _norm_of_largest_errors(loop, "update", "update")
    relative = _largest_roundoff(loop, "update")
    raw = update + relative * step
    scaled = np.where(alpha == 1, 0, update + relative * alpha * (step + raw))
    parameters = _norm_of_largest_errors(loop, "weight", "bias")
    parameters += _largest_roundoff(loop, "weight", *["bias"] * loop.bias) * theta_norm
    return UpdateErrors(raw, scaled, alpha * raw + scaled + parameters)


def _largest_roundoff(loop: Loop, *roles: str) -> float:
    return max(roundoff(layer[role]) for layer in loop.precision for role in roles)


def _norm_of_largest_errors(loop: Loop, weight_role: str, bias_role: str) -> float:
    parts = []
    for roles, inputs, outputs in zip(loop.precision, loop.layers, loop.layers[1:], strict=False):
        parts.append(math.sqrt(inputs * outputs) * largest_error(roles[weight_role]))
        parts.append(math.sqrt(loop.bias * outputs) * largest_error(roles[bias_role]))
    return math.hypot(*parts)
