"""The state of a run, as kernels see it."""

from typing import NamedTuple

from fixloop.compiler.record import Floats, Integers, Record, Records
from fixloop.controllers.dispatch import Control
from fixloop.formats.network import Network


class Status(Record):
    step: int
    row: int  # where the next batch starts
    stopped: bool
    squared_error: float
    loss: float
    curvature: float
    instability: float
    alpha: float  # as decided; after `commit`, as cast
    alpha_least: float
    alpha_greatest: float
    infeasible: bool
    lost_updates: int  # over the whole run


class Machine(NamedTuple):
    network: Network
    control: Control
    status: Records  # one Status
    rate: float  # η after its cast
    mean_squared: bool  # the loss is `mse`, not `half_sse`
    loss_factor: float
    previous_theta: Floats
    previous_gradient: Floats
    activation_energy: Floats
    delta_energy: Floats
    overflows: Integers  # layers × counters, over the whole run


class Data(NamedTuple):
    """Inputs and targets, flat, a row after another."""

    x: Floats
    y: Floats
    rows: int
