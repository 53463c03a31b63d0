"""LOG-1 to LOG-5: a step's record. Figures are exact until one final rounding."""

import math
from fractions import Fraction
from typing import Any

from fixloop_oracle import additions, cosine, hessian, rails
from fixloop_oracle import step as stepping
from fixloop_oracle.arithmetic import ZERO, Arithmetic, Scalar, Vector, exact_dot, flatten
from fixloop_oracle.formats import Fixed, Format
from fixloop_oracle.loop import pack
from fixloop_oracle.observation import Settings
from fixloop_oracle.step import Step

Record = dict[str, Any]

PERCENTILES = (5, 50, 95)


def overflow_counts(step: Step) -> dict[str, list[int]]:
    """LOG-1."""
    return {name: [q.named[name].overflows for q in step.proposal.casts] for name in step.counters}


def is_lost(gradient: Fraction, before: Fraction, after: Fraction) -> bool:
    """LOG-2."""
    return gradient != 0 and after == before


def lost_updates(step: Step) -> list[int]:
    """LOG-2, for each layer."""
    parts = zip(step.proposal.gradient, step.proposal.layers, step.layers, strict=True)
    return [sum(map(is_lost, g.flat(), old.flat(), new.flat())) for g, old, new in parts]


def rail_pressure(values: Vector, format: Format) -> Fraction:
    """LOG-3."""
    if not values or not isinstance(format, Fixed):
        return ZERO
    high, low = format.highest * 19 / 20, format.lowest * 19 / 20
    above = sum(value >= high for value in values) if high > 0 else 0
    below = sum(value <= low for value in values) if low < 0 else 0
    return Fraction(above + below, len(values))


def pressed_tensors(step: Step, layer: int) -> dict[str, Vector]:
    """LOG-3: the values that stand for each counter."""
    pressed: dict[str, Vector] = {name: [] for name in step.counters}
    opened = stepping.tensors(step)
    loop = step.seen.loop
    added = {name: tensor.role for name, tensor in additions.tensors(loop).items()}
    for name, counter in {**loop.design.tensors(layer == len(step.layers) - 1), **added}.items():
        if counter in pressed and (tensor := opened[name][layer]):
            pressed[counter] += flatten(tensor) if isinstance(tensor[0], list) else tensor
    for counter, by_layer in step.proposal.also_pressed.items():
        pressed[counter] += flatten(by_layer[layer])
    if step.proposal.batch_sums:
        pressed["batch_accumulator"] = step.proposal.batch_sums[layer].flat()
    return pressed


def update_pressure(step: Step, layer: int, values: Vector) -> Fraction:
    """ROUNDING-1: the Δ of W and the Δ of b may each have a format of its own."""
    q, weights = step.proposal.casts[layer], len(flatten(step.layers[layer].weight))
    parts = {"weight": values[:weights], "bias": values[weights:]}
    pressed = (rail_pressure(v, q.update_of(part).format) * len(v) for part, v in parts.items())
    return sum(pressed, ZERO) / max(len(values), 1)


def or_null(figure: Scalar) -> Scalar | None:
    return figure if math.isfinite(figure) else None


def norm(values: Vector, arithmetic: Arithmetic) -> Scalar | None:
    """LOG-4."""
    return or_null(arithmetic.root(exact_dot(values, values)))


def percentile(ordered: Vector, percent: int) -> Fraction:
    """LOG-4."""
    position = Fraction((len(ordered) - 1) * percent, 100)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (position % 1) * (above - below)


def layer_output(step: Step, layer: int) -> Vector:
    """LOG-4: after the activation, if the layer has one."""
    passes = step.proposal.passes
    return flatten(passes[layer + 1].inputs if passes[layer + 1 :] else passes[layer].output)


def spread(values: Vector, full: bool) -> dict[str, Any]:
    """LOG-4: range and percentiles. Of no values they are null."""
    if not values:
        return dict.fromkeys(spread([ZERO], full))
    if not full:
        return {"min": min(values), "max": max(values)}
    ordered = sorted(values)
    percentiles = {f"p{percent:02}": percentile(ordered, percent) for percent in PERCENTILES}
    return {"min": ordered[0], "max": ordered[-1]} | percentiles


def change(before: Vector, after: Vector) -> Vector:
    return [new - old for old, new in zip(before, after, strict=True)]


def layer_record(step: Step, layer: int, full: bool) -> Record:
    arithmetic, q = step.seen.loop.arithmetic, step.proposal.casts[layer]
    before, after = step.proposal.layers[layer].flat(), step.layers[layer].flat()
    gradient = step.proposal.gradient[layer].flat()
    record = {
        "layer_weight_norm": norm(after, arithmetic),
        "layer_gradient_norm": norm(gradient, arithmetic) if gradient else None,
        "layer_update_norm": norm(change(before, after), arithmetic),
    }
    for name, values in (("activation", layer_output(step, layer)), ("gradient", gradient)):
        for figure, value in spread(values, full).items():
            record[f"{name}_{figure}"] = None if value is None else arithmetic.number(value)
    if full:
        for name, values in pressed_tensors(step, layer).items():
            pressure = rail_pressure(values, q.named[name].format)
            if name == "update":
                pressure = update_pressure(step, layer, values)
            record[f"rail_{name}"] = arithmetic.number(pressure)
    return record


def logged_scale(step: Step) -> Fraction:
    scales = step.scales or [Fraction(1)]
    return min(scales) if step.decision.logs_least else sum(scales, ZERO) / len(scales)


def network_record(step: Step, settings: Settings) -> Record:
    seen, loop, arithmetic = step.seen, step.seen.loop, step.seen.loop.arithmetic
    theta = pack(step.layers)
    moved = change(seen.theta, loop.learning_part(step.layers))
    scales, learns = step.scales or [Fraction(1)], bool(step.scales)
    return {
        "step": seen.step,
        "loss": seen.loss,
        "output_error": arithmetic.sqrt(
            step.proposal.squared_error / (loop.batch * loop.layers[-1])
        ),
        "curvature": seen.curvature if learns else None,
        "instability": seen.instability if learns else None,
        "alpha": arithmetic.number(logged_scale(step)),
        "alpha_least": arithmetic.number(min(scales)),
        "alpha_greatest": arithmetic.number(max(scales)),
        "infeasible": int(step.decision.infeasible),
        "cosine": cosine.update_cosine(moved, seen.gradient, arithmetic),
        "budget_cosine": cosine.budget_cosine(seen.raw_update, pack(step.update), arithmetic),
        "weight_norm": norm(theta, arithmetic),
        "gradient_norm": norm(seen.gradient, arithmetic) if learns else None,
        "update_norm": norm(moved, arithmetic),
        "gain": or_null(rails.gain(step.layers, settings.get("gain_norm", "row_l1"), arithmetic)),
        "active_gradients": sum(value != 0 for value in seen.gradient),
    }


def count_record(step: Step) -> Record:
    lost = lost_updates(step)
    overflows = {f"overflow_{name}": counts for name, counts in overflow_counts(step).items()}
    return {"lost_updates": sum(lost), "layer_lost_updates": lost} | overflows


def hessian_record(step: Step, hessian_every: int) -> Record:
    """HESSIAN-2."""
    seen, arithmetic = step.seen, step.seen.loop.arithmetic
    if seen.step % hessian_every or not additions.has_hessian(seen.loop):
        return dict.fromkeys(hessian.FIELDS)
    matrix = hessian.hessian(seen.loop, seen.theta, seen.passes[0].inputs, step.proposal.targets)
    alpha = arithmetic.number(logged_scale(step))
    rate = seen.rate * arithmetic.number(hessian.relative_gain(seen.loop))
    figures = hessian.figures(hessian.eigenvalues(matrix, arithmetic), rate, alpha)
    kept = hessian.FIELDS if additions.is_plain_descent(seen.loop) else hessian.FIELDS[:2]
    return {name: or_null(figure) if name in kept else None for name, figure in figures.items()}


def record(step: Step, settings: Settings, full: bool, hessian_every: int) -> Record:
    """Every field of `fields/ablation.toml` that this level of logging holds."""
    layers = [layer_record(step, layer, full) for layer in range(len(step.layers))]
    by_layer = {name: [layer[name] for layer in layers] for name in layers[0]}
    hessians = hessian_record(step, hessian_every) if hessian_every else {}
    return network_record(step, settings) | count_record(step) | by_layer | hessians


def is_logged(step_number: int, log_every: int) -> bool:
    """LOG-5."""
    return step_number % log_every == 0
