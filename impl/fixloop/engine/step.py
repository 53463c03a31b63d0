"""One step, in two halves with the controller between them, and the loop around it."""

import numpy as np

from fixloop.compiler.jit import announce_compiling, entry, inline
from fixloop.compiler.lanes import LANES, count, first, load, store
from fixloop.compiler.record import Floats
from fixloop.controllers.dispatch import run_law, run_rail
from fixloop.controllers.law import PER_PARAMETER, sum_of_squares
from fixloop.engine import backpass, datapath
from fixloop.engine.curvature import observe_curvature
from fixloop.engine.logs import Logbook, write_entry
from fixloop.engine.machine import Data, Machine, observe
from fixloop.formats.elementwise import cast_cyclic, cast_quotient
from fixloop.formats.mac import UNGATED
from fixloop.formats.network import Network

# What `drive` does. A Python controller's driver asks for the halves in turn.
LOAD, PREDICT, PROPOSE, INPUT_GRADIENT, DECIDE, COMMIT = 1, 2, 4, 8, 16, 32

_observe = inline(observe)


@entry
def drive(machine: Machine, data: Data, logbook: Logbook, steps: int, phases: int) -> None:
    """Run `phases` of up to `steps` steps. It is the only entry, so each kernel compiles once."""
    network, status = machine.network, machine.status[0]
    if phases & LOAD:
        _load_theta(network, data.x)
    for _ in range(steps):
        if phases & (PREDICT | PROPOSE):
            _predict(network, data, status.row)
        if phases & PROPOSE and not propose(machine, data):
            status.stopped = True
            return
        if phases & INPUT_GRADIENT:
            _input_gradient(network)
        if phases & DECIDE:
            _decide(machine)
        if phases & COMMIT:
            if not commit(machine):
                status.stopped = True
                return
            _close_step(machine, data, logbook)


announce_compiling(drive, "fixloop: compiling the engine; this happens once and takes 10 to 30 s")


@inline
def propose(machine: Machine, data: Data) -> bool:
    """From the forward pass to Δ_raw, C and S. Returns whether all is finite."""
    network, status = machine.network, machine.status[0]
    memory, layers, batch = network.memory, network.layers, network.batch
    last = layers[len(layers) - 1]
    cast_cyclic(memory, data.y, status.row * last.outputs, last.target)
    status.squared_error = datapath.squared_error(memory, last)
    status.loss = status.squared_error / (batch * (last.outputs if machine.mean_squared else 2))
    backpass.output_gradient(memory, last, machine.mean_squared)
    for index in range(len(layers) - 1, 0, -1):
        layer, below = layers[index], layers[index - 1]
        backpass.propagate(memory, layer, batch, below.activation.start)
        sums = layer.back_accumulator
        datapath.keep_where_positive(memory, sums, below.activation, sums)
        cast_quotient(memory, sums, 1.0, below.delta)
    finite = True
    for layer in layers:
        backpass.parameter_gradient(memory, layer, batch)
        datapath.raw_update(memory, layer, machine.rate)
        finite &= layer.activation.peak < np.inf
        finite &= layer.delta.peak < np.inf and layer.gradient.peak < np.inf
    observe_curvature(machine)
    if machine.control.reads_energy:
        _observe_energy(machine)
    return finite and status.loss < np.inf and status.instability < np.inf


@inline
def commit(machine: Machine) -> bool:
    """From the scale to the new θ. If that is not finite, restores θ and returns False."""
    network, control, status = machine.network, machine.control, machine.status[0]
    if np.isnan(status.alpha):
        return False
    _copy(network.theta, machine.previous_theta)
    _copy(network.gradient, machine.previous_gradient)
    if status.alpha == PER_PARAMETER:
        datapath.scale_each_update(network.memory, network.layers, control.scales, status)
    else:
        datapath.scale_update(network.memory, network.layers, status)
    for layer in network.layers:
        datapath.apply_update(network.memory, layer)
        if not (layer.weight.peak < np.inf and layer.bias.peak < np.inf):
            _copy(machine.previous_theta, network.theta)
            return False
    run_rail(control.rail, (control.settings[0], network, control.limits))
    return True


@inline
def _load_theta(network: Network, theta: Floats) -> None:
    for layer in network.layers:
        start = layer.first_parameter
        cast_cyclic(network.memory, theta, start, layer.weight)
        cast_cyclic(network.memory, theta, start + layer.weight.length, layer.bias)
        layer.weight.overflows = layer.bias.overflows = 0


@inline
def _predict(network: Network, data: Data, row: int) -> None:
    memory, layers = network.memory, network.layers
    cast_cyclic(memory, data.x, row * layers[0].inputs, layers[0].input)
    for index, layer in enumerate(layers):
        datapath.forward(memory, layer, network.batch)
        if index + 1 < len(layers):
            z = layer.activation
            datapath.keep_where_positive(memory, z, z, layers[index + 1].input)


@inline
def _input_gradient(network: Network) -> None:
    layer = network.layers[0]
    backpass.propagate(network.memory, layer, network.batch, UNGATED)
    cast_quotient(network.memory, layer.back_accumulator, 1.0, layer.input_gradient)


@inline
def _observe_energy(machine: Machine) -> None:
    memory, batch = machine.network.memory, machine.network.batch
    for index, layer in enumerate(machine.network.layers):
        inputs = sum_of_squares(memory[layer.input.start :][: layer.input.length])
        machine.activation_energy[index] = inputs / batch + (layer.bias.length > 0)
        machine.delta_energy[index] = sum_of_squares(
            memory[layer.delta.start :][: layer.delta.length]
        )


@inline
def _decide(machine: Machine) -> None:
    control, status = machine.control, machine.status[0]
    arguments = (control.settings[0], control.state, _observe(machine), control.scales)
    status.alpha, status.infeasible = run_law(control.law, arguments)


@inline
def _close_step(machine: Machine, data: Data, logbook: Logbook) -> None:
    status = machine.status[0]
    _count_lost_updates(machine)
    logged = logbook.every == 1 or status.step % logbook.every == 0
    entry = logbook.entries[0]
    if logged:
        write_entry(machine, logbook, entry)
        logbook.entries[0] += 1
    for layer, row in enumerate(machine.network.rows):
        for tensor in row.tensors:
            if tensor.overflows and tensor.counter >= 0:
                machine.overflows[layer, tensor.counter] += tensor.overflows
                if logged:
                    logbook.overflows[entry, layer, tensor.counter] += tensor.overflows
                tensor.overflows = 0
    if len(data.outputs):
        output = machine.network.layers[len(machine.network.layers) - 1].activation
        start = (status.step - data.first_step) * output.length
        _copy(machine.network.memory[output.start :][: output.length], data.outputs[start:])
    status.step += 1
    status.row = (status.row + machine.network.batch) % data.rows


@inline
def _count_lost_updates(machine: Machine) -> None:
    network = machine.network
    for layer in network.layers:
        lost = active = 0
        end = layer.first_parameter + layer.gradient.length
        for i in range(layer.first_parameter, end, LANES):
            mask = first(end - i)
            pushed = load(network.gradient, i, mask) != 0.0
            still = load(network.theta, i, mask) == load(machine.previous_theta, i, mask)
            lost, active = lost + count(pushed & still), active + count(pushed)
        layer.lost_updates, layer.active_gradients = lost, active
        machine.status[0].lost_updates += lost


@inline
def _copy(source: Floats, result: Floats) -> None:
    for i in range(0, len(source), LANES):
        mask = first(len(source) - i)
        store(result, i, mask, load(source, i, mask))
