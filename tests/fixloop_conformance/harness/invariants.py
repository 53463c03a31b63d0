"""The theorems that a log alone can be held to, whether of a drawn run or of a whole study."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fixloop_compare.bounds import SQUARES_SAFELY, gain_roundings, gamma
from fixloop_conformance.harness import cast_errors
from fixloop_conformance.harness.coverage import share, within
from fixloop_oracle.loop import Loop

UPDATE_COUNTERS = ("update", "weight", "bias")
GRADIENT_COUNTERS = ("accumulator", "activation", "delta", "batch_accumulator", "gradient")


def all_within(errors, bounds, what: str, steps=None) -> None:
    """`within`, for the element that uses the largest share of its bound. NaN is the worst."""
    __tracebackhide__ = True
    errors, bounds = (a.ravel() for a in np.broadcast_arrays(errors, bounds))
    if errors.size:
        with np.errstate(all="ignore"):
            worst = np.argmax(np.where(errors <= 0, 0, errors / bounds))
        place = f"element {worst}" if steps is None else f"step {steps[worst]:.0f}"
        within(errors[worst], bounds[worst], f"{what} at {place}")


def without_overflow(log, counters) -> np.ndarray:
    return sum(log[f"overflow_{name}"].sum(axis=1) for name in counters) == 0


def _squares_safely(*norms) -> np.ndarray:
    """The premise of BOUND-1."""
    least, greatest = SQUARES_SAFELY
    return np.all([(norm == 0) | ((least < norm) & (norm < greatest)) for norm in norms], axis=0)


class CosineBound(NamedTuple):
    applies: np.ndarray  # E < U
    shortfall: np.ndarray  # the most that 1 − cosine may be


@np.errstate(all="ignore")
def cosine_bounds(loop: Loop, log) -> dict[str, CosineBound]:
    """COSINE-3 for both cosines, whether or not the step meets its other premises."""
    alpha, count = log["alpha"], loop.parameter_count
    errors = cast_errors.update_errors(loop, alpha, log["gradient_norm"], log["weight_norm"])
    slack = 1 + gamma(count + 4)  # of a logged norm
    step = float(loop.rate) * log["gradient_norm"] / slack
    sines = {
        "cosine": errors.total * slack / (alpha * step),
        "budget_cosine": errors.scaled * slack / (alpha * np.maximum(step - errors.raw * slack, 0)),
    }
    safe = _squares_safely(log["gradient_norm"], log["weight_norm"], alpha * step)
    return {
        name: CosineBound(safe & (sine < 1), 1 - np.sqrt(1 - sine**2) + gamma(3 * count + 12))
        for name, sine in sines.items()
    }


def check_cosines(loop: Loop, log, at_least: float = 0.0) -> None:
    """COSINE-3, for a run without a rail."""
    __tracebackhide__ = True
    scalar = log["alpha_least"] == log["alpha_greatest"]
    eligible = scalar & without_overflow(log, UPDATE_COUNTERS)
    for name, bound in cosine_bounds(loop, log).items():
        at = eligible & bound.applies
        share(f"steps that the bound on {name} covers", at.sum(), len(at), at_least=at_least)
        all_within(1 - log[name][at], bound.shortfall[at], f"1 − {name}", log["step"][at])


def check_throttle(log, least: float) -> None:
    """THROTTLE-2. A cast without overflow keeps order, so it also holds for `least` and α cast."""
    __tracebackhide__ = True
    alpha = log["alpha"][np.argsort(log["instability"])]
    assert ((least <= alpha) & (alpha <= 1)).all(), f"α leaves [{least}, 1]"
    assert (np.diff(alpha) <= 0).all(), "α rises with S"


@np.errstate(all="ignore")
def check_curvature(loop: Loop, log, epsilon, lambda_max, at_least: float = 0.0) -> None:
    """CURVATURE-3, for one layer and logged steps in a row on one batch.

    `lambda_max` must not be below the true one. The first step only gives the second its ‖θ‖.
    """
    __tracebackhide__ = True
    slack = 1 + gamma(loop.parameter_count + loop.batch * loop.layers[-1] + 4)  # of logged norms
    theta_norm, moved = log["weight_norm"][:-1] * slack, log["update_norm"][1:-1]
    noise = cast_errors.gradient_noise(
        loop, lambda_max, theta_norm, log["output_error"][1:] * slack
    )
    bound = (lambda_max * moved + noise[1:] + noise[:-1]) / (moved + epsilon)
    bound *= 1 + gamma(3 * loop.parameter_count + 14)
    clean = without_overflow(log, GRADIENT_COUNTERS)
    clean &= _squares_safely(log["weight_norm"], log["gradient_norm"], log["update_norm"])
    at = clean[2:] & clean[1:-1]
    share("steps that the bound on C covers", at.sum(), len(at), at_least=at_least)
    all_within(log["curvature"][2:][at], bound[at], "C", log["step"][2:][at])


def check_gain(loop: Loop, gain, norms, k_max: float, steps=None) -> None:
    """RAIL-5. `norms` has a row a step, with each layer's norm or a bound on it."""
    __tracebackhide__ = True
    spectral = loop.controller.get("gain_norm") == "spectral"
    shapes = list(pairwise(loop.layers))
    slack, growth = 0.0, 1.0
    for layer, (inputs, outputs) in enumerate(shapes):
        spread = np.sqrt(inputs * outputs) if spectral else inputs
        others = np.delete(norms, layer, axis=1).prod(axis=1)
        slack += spread * cast_errors.largest_error(loop.precision[layer]["weight"]) * others
        growth *= cast_errors.narrowing(loop.precision[layer]["weight"], min(inputs, outputs))
        growth *= cast_errors.narrowing(loop.rate_format, 1)
    slack += (k_max + slack) * (growth - 1)
    roundings = 2 * gain_roundings(loop) + sum(min(shape) + 3 for shape in shapes) + 746
    all_within(gain - k_max, slack + (k_max + slack) * gamma(roundings), "gain − k_max", steps)
