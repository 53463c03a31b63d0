"""What a controller is: settings, a law that scales the update, and perhaps a rail."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from fixloop.compiler.jit import kernel
from fixloop.compiler.record import Floats
from fixloop.formats.fixed import Format
from fixloop.formats.network import Network
from fixloop.settings import Settings


class Observation(NamedTuple):
    """What a step knows before it updates θ. Laws only read it."""

    step: int
    loss: float
    curvature: float
    instability: float
    learning_rate: float  # η after its cast
    loss_factor: float  # k: 2 / outputs for `mse`, 1 for `half_sse`
    theta: Floats
    gradient: Floats
    raw_update: Floats
    previous_theta: Floats  # these two are zero at the first step
    previous_gradient: Floats
    activation_energy: Floats  # per layer: the mean over the batch of ‖a‖², plus 1 with a bias
    delta_energy: Floats  # per layer: the sum over the batch of ‖δ‖²
    network: Network


class Decision(NamedTuple):
    alpha: float  # or PER_PARAMETER, once the law has filled `scales`
    infeasible: bool


PER_PARAMETER = -1.0


class Start(NamedTuple):
    """What defaults and the first state may depend on."""

    learning_rate: float
    network: Network


class ControllerSettings(Settings):
    """Kernels see each number, flag and choice (as its index) as a float of the same name."""

    name: str
    ema: float = Field(0.1, gt=0, le=1)
    epsilon: float = Field(0.001, gt=0)

    def check_rate(self, rate: Format) -> None:
        """Refuse settings that the `rate` format cannot serve."""

    def resolved(self, start: Start) -> Self:
        """Fill in the defaults that depend on the run."""
        return self

    def first_state(self, start: Start) -> Floats:
        return np.zeros(0)

    def layer_limits(self) -> list[float]:
        """Settings that come one per layer, for the rail."""
        return []


@kernel
def full_rate(settings: Any, state: Floats, observation: Observation, scales: Floats) -> Decision:
    return Decision(1.0, False)


@kernel
def no_rail(settings: Any, network: Network, limits: Floats) -> None:
    pass


@dataclass(frozen=True)
class Law:
    settings: type[ControllerSettings]
    scale: Callable[[Any, Floats, Observation, Floats], Decision] = full_rate
    rail: Callable[[Any, Network, Floats], None] = no_rail
    reads_energy: bool = False

    @property
    def adaptive(self) -> bool:
        return self.scale is not full_rate


@kernel
def sum_of_squares(values: Floats) -> float:
    """In order, as every bit of a controller's arithmetic is specified."""
    total = 0.0
    for value in values:
        total += value * value
    return total
