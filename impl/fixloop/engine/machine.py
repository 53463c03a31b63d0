"""The state of a run, as kernels see it."""

from typing import NamedTuple

import numpy as np

from fixloop.compiler.record import Floats, Integers, Record, Records
from fixloop.controllers.dispatch import Control, build_control
from fixloop.controllers.law import ControllerSettings, Observation, Start
from fixloop.engine.loop import Loop
from fixloop.formats.network import COUNTERS, Network, build_network

_NO_CONTROLLER = ControllerSettings(name="none")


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
    outputs: Floats = np.empty(0)  # if not empty, takes each step's ŷ
    first_step: int = 0  # the step whose ŷ comes first in `outputs`


def observe(machine: Machine) -> Observation:
    network, status = machine.network, machine.status[0]
    return Observation(
        status.step,
        status.loss,
        status.curvature,
        status.instability,
        machine.rate,
        machine.loss_factor,
        network.theta,
        network.gradient,
        network.raw_update,
        machine.previous_theta,
        machine.previous_gradient,
        machine.activation_energy,
        machine.delta_energy,
        network,
    )


def build_machine(loop: Loop, batch: int) -> Machine:
    """A machine at step 0, with θ all zero and no controller yet."""
    network = build_network(loop.layers, loop.bias, batch, loop.precision)
    parameters, layers = len(network.theta), len(network.layers)
    return Machine(
        network=network,
        control=build_control(_NO_CONTROLLER, Start(loop.rate, network)),
        status=Status.table(1),
        rate=loop.rate,
        mean_squared=loop.loss == "mse",
        loss_factor=loop.loss_factor,
        previous_theta=np.zeros(parameters),
        previous_gradient=np.zeros(parameters),
        activation_energy=np.zeros(layers),
        delta_energy=np.zeros(layers),
        overflows=np.zeros((layers, len(COUNTERS)), np.int64),
    )
