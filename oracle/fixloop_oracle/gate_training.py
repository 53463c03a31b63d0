"""GATE-9 and GATE-10: the transformer's training step, and the choice of its arm."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from fixloop_oracle import gate
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.observation import Settings

Tensors = dict[str, list[float]]  # each in row order


class State(NamedTuple):
    weights: Tensors
    predictions: int = 0
    observer: gate.State | None = None


def rate(name: str, learning_rate: float, predictions: int) -> float:
    share = 1.0 if name in ("embedding", "output") else 0.1
    return share * (learning_rate / math.log(math.e + predictions))


def is_observed(name: str) -> bool:
    return not name.endswith(("_gain", "_bias"))


def step(
    settings: Settings, learning_rate: float, state: State, gradient: Tensors, predictions: int
) -> tuple[list[float], State]:
    """GATE-9, given the gradient of a window with this many predictions. Also gives the scales."""
    names = list(state.weights)
    verdicts, observer = gate.step(
        settings,
        state.observer,
        [state.weights[name] for name in names],
        [gradient[name] for name in names],
        [i for i, name in enumerate(names) if not is_observed(name)],
    )
    scales = [gate.scale(verdict) for verdict in verdicts]
    weights = {}
    for name, scale in zip(names, scales, strict=True):
        factor = scale * rate(name, learning_rate, state.predictions)
        pairs = zip(state.weights[name], gradient[name], strict=True)
        weights[name] = [w - factor * g for w, g in pairs]
    return scales, State(weights, state.predictions + predictions, observer)


def variable(environment: Mapping[str, str], name: str) -> str | None:
    value = environment.get(name, "")
    return None if value in ("", "0") else value


def environment_arm(environment: Mapping[str, str]) -> str | None:
    if variable(environment, "EIGS_OBS_SCALE_OFF"):
        return "off"
    return "entropy_only" if variable(environment, "EIGS_OBS_ENTROPY_ONLY") else None


def environment_threshold(environment: Mapping[str, str]) -> float | None:
    text = variable(environment, "EIGS_OBS_DRIFT_EPS")
    try:
        return None if text is None else gate.checked(gate.DEFAULTS | {"drift_eps": text})[1]
    except ValueError:
        raise Refusal(f"EIGS_OBS_DRIFT_EPS={text} is no threshold") from None


def first_given(option: Any, from_environment: Any, default: Any) -> tuple[Any, str]:
    if option is not None:
        return option, "option"
    return (default, "default") if from_environment is None else (from_environment, "environment")


def choose(arm: str | None, drift_eps: float | None, environment: Mapping[str, str]) -> Settings:
    """GATE-10."""
    chosen, source = {}, {}
    for key, option, found in (
        ("arm", arm, environment_arm(environment)),
        ("drift_eps", drift_eps, environment_threshold(environment)),
    ):
        chosen[key], source[key] = first_given(option, found, gate.DEFAULTS[key])
    gate.checked(chosen)
    return {**chosen, "chosen_by": source}
