"""RAIL-1 to RAIL-4: the gain, and the rails that rescale parameters after an update."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

from fixloop_oracle import datapath, formats, throttle
from fixloop_oracle.arithmetic import Arithmetic, Matrix, Refusal, Scalar, Vector, finite, transpose
from fixloop_oracle.formats import Fixed, Quantizer
from fixloop_oracle.loop import Casts, Layer, Loop, pack
from fixloop_oracle.observation import Settings

MAX_SWEEPS = 30


def absolute_sum(line: Vector, arithmetic: Arithmetic) -> Scalar:
    return arithmetic.total(map(abs, arithmetic.numbers(line)))


def row_l1(weight: Matrix, arithmetic: Arithmetic) -> Scalar:
    return max(absolute_sum(row, arithmetic) for row in weight)


def rotate(p: list[Scalar], q: list[Scalar], arithmetic: Arithmetic) -> bool:
    """RAIL-1: make two vectors orthogonal in place, and say whether they had to turn."""
    a, b, c = arithmetic.dot(p, p), arithmetic.dot(q, q), arithmetic.dot(p, q)
    if not abs(c) > arithmetic.roundoff * max(a, b):
        return False
    zeta = (b - a) / (2 * c)
    t = 1 / (abs(zeta) + arithmetic.sqrt(1 + zeta * zeta))
    t = -t if zeta < 0 else t
    cos = 1 / arithmetic.sqrt(1 + t * t)
    sin = cos * t
    for i, (u, v) in enumerate(zip(p, q, strict=True)):
        p[i], q[i] = cos * u - sin * v, sin * u + cos * v
    return True


def spectral(weight: Matrix, arithmetic: Arithmetic) -> Scalar:
    """RAIL-1: the largest singular value, by one-sided Jacobi rotations."""
    lines = weight if len(weight) <= len(weight[0]) else transpose(weight)
    vectors = [arithmetic.numbers(line) for line in lines]
    for _ in range(MAX_SWEEPS):
        turned = [rotate(p, q, arithmetic) for p, q in combinations(vectors, 2)]
        if not any(turned):
            break
    return arithmetic.sqrt(max(arithmetic.dot(p, p) for p in vectors))


def gain(layers: list[Layer], gain_norm: str, arithmetic: Arithmetic) -> Scalar:
    """RAIL-1."""
    norm = {"row_l1": row_l1, "spectral": spectral}[gain_norm]
    product = arithmetic.number(1)
    for layer in layers:
        product = product * norm(layer.weight, arithmetic)
    return product


def cast_scale(scale: Scalar, loop: Loop) -> Fraction:
    """Q_rate(s), rounding down."""
    format = loop.rate_format
    floored = replace(format, rounding="AP_TRN") if isinstance(format, Fixed) else format
    return formats.cast(scale, floored)


def default_limit(factor: float, starting_size: Scalar) -> Scalar:
    if starting_size == 0:
        raise Refusal("zero starting weights give no default limit")
    return finite(factor * starting_size)


def gain_defaults(given: Settings, loop: Loop, theta: Vector, factor: float) -> Settings:
    gain_norm = given.get("gain_norm", "row_l1")
    starting_gain = gain(loop.unpack(theta), gain_norm, loop.arithmetic)
    k_max = given["k_max"] if "k_max" in given else default_limit(factor, starting_gain)
    return {"gain_norm": gain_norm, "k_max": k_max}


def static_defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    """RAIL-2."""
    return gain_defaults(given, loop, theta, 1.5)


def loose_defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    """RAIL-3."""
    return throttle.defaults(given, loop, theta) | gain_defaults(given, loop, theta, 4.0)


def layer_scale(k_max: Scalar, current_gain: Scalar, loop: Loop) -> Scalar:
    """RAIL-2: s."""
    return loop.arithmetic.power(
        k_max / current_gain, loop.arithmetic.ratio(1, len(loop.learning_layers))
    )


def scale_layer(layer: Layer, scale: Fraction, q: Casts) -> Layer:
    return datapath.cast_parameters(datapath.each_parameter(scale.__mul__, layer), q)


def global_scale(
    settings: Settings, loop: Loop, layers: list[Layer], casts: list[Casts]
) -> list[Layer]:
    """RAIL-2."""
    current_gain = gain(layers, settings["gain_norm"], loop.arithmetic)
    if not current_gain > settings["k_max"]:
        return layers
    scale = cast_scale(layer_scale(settings["k_max"], current_gain, loop), loop)
    scaled = [scale_layer(layers[n], scale, casts[n]) for n in loop.learning_layers]
    return loop.with_learning_part(layers, pack(scaled))


def largest_line_sum(weight: Matrix, arithmetic: Arithmetic) -> Scalar:
    return max(row_l1(weight, arithmetic), row_l1(transpose(weight), arithmetic))


def projection_defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    """RAIL-4."""
    if "kappa" in given:
        return {"kappa": given["kappa"]}
    sums = [largest_line_sum(layer.weight, loop.arithmetic) for layer in loop.unpack(theta)]
    return {"kappa": [default_limit(1.5, largest) for largest in sums]}


def project_line(line: Vector, kappa: Scalar, loop: Loop, weight: Quantizer) -> Vector:
    total = absolute_sum(line, loop.arithmetic)
    if not total > kappa:
        return line
    scale = cast_scale(kappa / total, loop)
    return [weight(scale * value) for value in line]


def project_layer(layer: Layer, kappa: Scalar, loop: Loop, q: Casts) -> Layer:
    """RAIL-4: rows, then columns."""
    rows = [project_line(row, kappa, loop, q.weight) for row in layer.weight]
    columns = [project_line(column, kappa, loop, q.weight) for column in transpose(rows)]
    return Layer(transpose(columns), layer.bias)


def projection(
    settings: Settings, loop: Loop, layers: list[Layer], casts: list[Casts]
) -> list[Layer]:
    """RAIL-4."""
    kappa = settings["kappa"]
    kappas = kappa if isinstance(kappa, Sequence) else [kappa] * len(layers)
    if len(kappas) != len(layers):
        raise Refusal(f"{len(layers)} layers cannot take {len(kappas)} values of kappa")
    projected = [project_layer(layers[n], kappas[n], loop, casts[n]) for n in loop.learning_layers]
    return loop.with_learning_part(layers, pack(projected))
