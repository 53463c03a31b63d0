"""From gradients to raw updates (clauses OPTIMIZER-1 to OPTIMIZER-4)."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from fixloop.learners.choice import COEFFICIENT, Choice, choose, coefficient, declare_coefficient
from fixloop.learners.network import Parameter
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer

UNDERFLOW = "underflow."  # starts the mark of a role's elements that underflow in a layer
Rule = Callable[[Parameter, Tensor], Tensor]
"""Gives a parameter's Δ_raw from its gradient."""


class Optimizer(Choice):
    """Plain SGD, and what the others share with it."""

    clause: ClassVar[str] = "DATAPATH-6"
    follows_gradient: ClassVar[bool] = True
    """Whether its step grows in proportion to the gradient."""
    weight_decay: float = Field(0.0, ge=0, le=1)

    @property
    def structure(self) -> dict[str, Any]:
        return {"name": self.name, "decays": self.weight_decay > 0}

    def rule(self, t: Tracer, rate: Tensor) -> Rule:
        """`rate` is −η, or η for an update that is subtracted."""
        return lambda parameter, gradient: parameter.cast_raw_update(rate * gradient)

    def gradient(self, t: Tracer, parameter: Parameter) -> Tensor:
        """With the pull of weight decay."""
        if not self.weight_decay:
            return parameter.gradient
        t.role("decayed_gradient", "gradient", fraction_bits=8)
        pulled = parameter.gradient + _constant(t, "weight_decay") * parameter
        name = f"{parameter.name}_decayed_gradient"
        return parameter.layer.cast("decayed_gradient", pulled, name)


class Momentum(Optimizer):
    clause: ClassVar[str] = "OPTIMIZER-2"
    beta: float = Field(0.9, ge=0, lt=1)

    def rule(self, t: Tracer, rate: Tensor) -> Rule:
        t.role("velocity", "gradient", integer_bits=4, fraction_bits=8)
        return partial(_momentum, rate, _constant(t, "beta"))


def _momentum(rate: Tensor, beta: Tensor, parameter: Parameter, gradient: Tensor) -> Tensor:
    velocity = _advanced(parameter, "velocity", gradient, lambda v, g: beta * v + g)
    return parameter.cast_raw_update(rate * velocity)


class Adam(Optimizer):
    clause: ClassVar[str] = "OPTIMIZER-3"
    follows_gradient: ClassVar[bool] = False
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.999, ge=0, lt=1)
    epsilon: float = Field(1e-8, gt=0)

    def rule(self, t: Tracer, rate: Tensor) -> Rule:
        t.role("first_moment", "gradient", fraction_bits=8)
        t.role("second_moment", "gradient", doubled=True, fraction_bits=10)
        t.role("moment_root", "first_moment")
        return partial(_adam, rate, _newest_share(t, "beta1"), _newest_share(t, "beta2"))


def _adam(
    rate: Tensor, first_share: Tensor, second_share: Tensor, parameter: Parameter, gradient: Tensor
) -> Tensor:
    first = _advanced(parameter, "first_moment", gradient, lambda m, g: m + first_share * (g - m))
    second = _advanced(
        parameter, "second_moment", gradient, lambda v, g: v + second_share * (g * g - v)
    )
    return parameter.cast_raw_update(rate * first, _divisor(parameter, second))


def _newest_share(t: Tracer, beta: str) -> Tensor:
    """(1 − β) / (1 − βⁿ) at the n-th step, which needs no power this way."""
    share = t.state(declare_coefficient(t), name=f"{beta}_share", start=1)
    total = share + _constant(t, beta)
    t.assign(share, t.divide(COEFFICIENT, share, total, counter=False, traced=False))
    return share


def _divisor(parameter: Parameter, second: Tensor) -> Tensor:
    """√v + ε, but at least a gradient's LSB: a v that underflowed must not make a large step."""
    layer = parameter.layer
    root = layer.square_root(
        "moment_root", layer.larger(second, 0), f"{parameter.name}_moment_root"
    )
    epsilon, least = (
        layer.cast("moment_root", value, counter=False, traced=False)
        for value in (
            layer.setting("optimizer.epsilon"),
            layer.larger(layer.lsb(parameter.gradient), layer.lsb(root)),
        )
    )
    return layer.larger(root + epsilon, least)


def _constant(t: Tracer, option: str) -> Tensor:
    return coefficient(t, t.setting(f"optimizer.{option}"))


def _advanced(
    parameter: Parameter, role: str, gradient: Tensor, law: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """A state of the parameter's shape, after this step."""
    layer, name = parameter.layer, f"{parameter.name}_{role}"
    state = layer.state(role, parameter.shape, name)
    uncast = law(state, gradient)
    new = layer.assign(state, layer.cast(role, uncast, name))
    layer.draft.mark(f"{UNDERFLOW}{role}.{layer.layer}.{name}", [(new == 0) & (uncast != 0)])
    return new


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Optimizer, "momentum": Momentum, "adam": Adam}
SGD = Optimizer.model_construct(name="sgd")


def parse_optimizer(spec: Any) -> Optimizer:
    return choose("optimizer", OPTIMIZERS, spec)
