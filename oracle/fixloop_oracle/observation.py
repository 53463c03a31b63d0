"""What a controller sees, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fixloop_oracle.arithmetic import Matrix, Scalar, Vector
from fixloop_oracle.datapath import Forward
from fixloop_oracle.datapaths.parts import AbsentBias
from fixloop_oracle.loop import Casts, Loop

Settings: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Observation:
    """Vectors are exact, and hold the parameters that learn in θ order.

    Scalars are numbers of `loop.arithmetic`.
    """

    loop: Loop
    step: int
    theta: Vector
    gradient: Vector
    raw_update: Vector
    previous_theta: Vector  # these two mean nothing at step 0
    previous_gradient: Vector
    passes: list[Forward]
    deltas: list[Matrix]
    loss: Scalar
    curvature: Scalar
    instability: Scalar
    casts: Sequence[Casts] = ()  # the step's own, for a law that counts overflows
    absent_biases: Sequence[AbsentBias] = ()

    @property
    def rate(self) -> Scalar:
        return self.loop.arithmetic.number(self.loop.rate)


class Decision(NamedTuple):
    alpha: Scalar | list[Scalar]  # before its cast: one scale, or one for each parameter
    state: Sequence[Scalar] = ()
    infeasible: bool = False
    tensors: Mapping[str, Any] = {}  # those that the law's clause names
    logs_least: bool = False  # whether the log's `alpha` is the least scale, and not the mean
