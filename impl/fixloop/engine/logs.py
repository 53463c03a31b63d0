"""What a step writes to its log (clauses LOG-3, LOG-4, COSINE-1 and COSINE-2)."""

import functools
from typing import NamedTuple

import numpy as np

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import LANES, count, first, greatest, load, spread, total, where
from fixloop.compiler.record import Floats, Integers, Record, Records
from fixloop.controllers.gain import SPECTRAL, gain_of
from fixloop.engine.machine import Machine
from fixloop.engine.percentiles import percentiles
from fixloop.errors import InputError
from fixloop.formats.casting import Tensor
from fixloop.formats.network import COUNTERS, Network

Log = dict[str, np.ndarray]

MAX_LOG_BYTES = 2_000_000_000
_COUNTER_COUNT = len(COUNTERS)


class StepEntry(Record):
    step: int
    loss: float
    output_error: float
    curvature: float
    instability: float
    alpha: float
    alpha_least: float
    alpha_greatest: float
    infeasible: int
    cosine: float
    budget_cosine: float
    weight_norm: float
    gradient_norm: float
    update_norm: float
    gain: float
    lost_updates: int
    active_gradients: int


class LayerEntry(Record):
    layer_weight_norm: float
    layer_gradient_norm: float
    layer_update_norm: float
    layer_lost_updates: int
    activation_min: float
    activation_max: float
    gradient_min: float
    gradient_max: float


class PercentileEntry(Record):
    activation_p05: float
    activation_p50: float
    activation_p95: float
    gradient_p05: float
    gradient_p50: float
    gradient_p95: float


class Logbook(NamedTuple):
    """Room for a number of entries. Basic logs have none for the last two."""

    every: int
    entries: Integers  # one number: how many are written
    steps: Records  # of StepEntry
    layers: Records  # of LayerEntry: entries × layers
    overflows: Integers  # entries × layers × counters
    percentiles: Records  # of PercentileEntry: entries × layers
    rail_pressure: Floats  # entries × layers × counters


def open_logbook(entries: int, layers: int, full: bool, every: int) -> Logbook:
    limit = MAX_LOG_BYTES // _entry_bytes(layers, full)
    if entries > limit:
        raise InputError(
            f"a log of {entries:,} steps is over this network's limit of {limit:,}; raise log_every"
        )
    return _logbook(entries, layers, full, every)


@functools.cache
def _entry_bytes(layers: int, full: bool) -> int:
    _, _, *tables = _logbook(1, layers, full, 1)
    return sum(table.nbytes for table in tables)


def _logbook(entries: int, layers: int, full: bool, every: int) -> Logbook:
    return Logbook(
        every,
        np.zeros(1, np.int64),
        StepEntry.table(entries),
        LayerEntry.table((entries, layers)),
        np.zeros((entries, layers, _COUNTER_COUNT), np.int64),
        PercentileEntry.table((entries * full, layers)),
        np.zeros((entries * full, layers, _COUNTER_COUNT)),
    )


def read_logbook(logbook: Logbook, full: bool) -> Log:
    written = logbook.entries[0]
    tables = (logbook.steps, logbook.layers, logbook.percentiles)[: 2 + full]
    log = {name: table[name][:written] for table in tables for name in table.dtype.names or ()}
    counters = (("overflow", logbook.overflows), ("rail", logbook.rail_pressure))[: 1 + full]
    for prefix, table in counters:
        log |= {f"{prefix}_{name}": table[:written, :, i] for i, name in enumerate(COUNTERS)}
    return log


@inline
def write_entry(machine: Machine, logbook: Logbook, index: int) -> None:
    network, status, entry = machine.network, machine.status[0], logbook.steps[index]
    entry.step, entry.loss = status.step, status.loss
    outputs = network.layers[len(network.layers) - 1].target.length
    entry.output_error = np.sqrt(status.squared_error / outputs)
    entry.curvature, entry.instability = status.curvature, status.instability
    entry.alpha, entry.infeasible = status.alpha, status.infeasible
    entry.alpha_least, entry.alpha_greatest = status.alpha_least, status.alpha_greatest
    entry.gain = gain_of(network, machine.control.settings[0].gain_norm == SPECTRAL)
    _write_geometry(network, machine.previous_theta, entry, logbook.layers[index])
    for number, layer in enumerate(network.layers):
        row = logbook.layers[index, number]
        row.layer_lost_updates = layer.lost_updates
        entry.lost_updates += layer.lost_updates
        entry.active_gradients += layer.active_gradients
        row.activation_min, row.activation_max = _range(network.memory, _output(network, number))
        row.gradient_min, row.gradient_max = _range(network.memory, layer.gradient)
    if len(logbook.percentiles):
        _write_distributions(network, logbook.percentiles[index], logbook.rail_pressure[index])


@inline
def _output(network: Network, number: int) -> Tensor:
    """A layer's output, after its ReLU if it has one."""
    last = number + 1 == len(network.layers)
    return network.layers[number].activation if last else network.layers[number + 1].input  # type: ignore[no-any-return]


@inline
def _write_geometry(network: Network, previous: Floats, entry: StepEntry, rows: Records) -> None:
    """Norms and cosines."""
    # A float run that converges on zero has gradients whose squares would underflow.
    peak = 0.0
    for layer in network.layers:
        peak = max(peak, layer.gradient.peak)
    zoom = 2.0**400 if 0 < peak < 2.0**-300 else 1.0
    theta_sum = gradient_sum = change_sum = 0.0
    descent = raw_squares = update_squares = budget = spread(0.0)
    for number, layer in enumerate(network.layers):
        theta_squares = gradient_squares = change_squares = spread(0.0)
        for i in range(0, layer.gradient.length, LANES):
            mask, at = first(layer.gradient.length - i), layer.first_parameter + i
            theta, gradient = load(network.theta, at, mask), load(network.gradient, at, mask) * zoom
            change = (theta - load(previous, at, mask)) * zoom
            raw = load(network.raw_update, at, mask) * zoom
            update = load(network.memory, layer.update.start + i, mask) * zoom
            theta_squares = theta_squares + theta * theta
            gradient_squares = gradient_squares + gradient * gradient
            change_squares = change_squares + change * change
            raw_squares, update_squares = raw_squares + raw * raw, update_squares + update * update
            descent, budget = descent - change * gradient, budget + raw * update
        row = rows[number]
        row.layer_weight_norm = np.sqrt(total(theta_squares))
        row.layer_gradient_norm = np.sqrt(total(gradient_squares)) / zoom
        row.layer_update_norm = np.sqrt(total(change_squares)) / zoom
        theta_sum += total(theta_squares)
        gradient_sum += total(gradient_squares)
        change_sum += total(change_squares)
    entry.weight_norm = np.sqrt(theta_sum)
    entry.gradient_norm, entry.update_norm = (
        np.sqrt(gradient_sum) / zoom,
        np.sqrt(change_sum) / zoom,
    )
    entry.cosine = _cosine(total(descent), change_sum, gradient_sum)
    entry.budget_cosine = _cosine(total(budget), total(raw_squares), total(update_squares))


@inline
def _cosine(inner: float, left_squares: float, right_squares: float) -> float:
    lengths = np.sqrt(left_squares) * np.sqrt(right_squares)
    return min(max(inner / lengths, -1.0), 1.0) if 0 < lengths < np.inf else np.nan


@kernel
def _range(memory: Floats, tensor: Tensor) -> tuple[float, float]:
    negated_least = most = spread(-np.inf)
    for i in range(0, tensor.length, LANES):
        mask = first(tensor.length - i)
        lanes = load(memory, tensor.start + i, mask)
        negated_least = where(mask & (-lanes > negated_least), -lanes, negated_least)
        most = where(mask & (lanes > most), lanes, most)
    return -greatest(negated_least), greatest(most)


@inline
def _write_distributions(network: Network, rows: Records, rail_pressure: Floats) -> None:
    for number, layer in enumerate(network.layers):
        row = rows[number]
        figures = _percentiles(network, _output(network, number))
        row.activation_p05, row.activation_p50, row.activation_p95 = figures
        row.gradient_p05, row.gradient_p50, row.gradient_p95 = _percentiles(network, layer.gradient)
        # A later layer's input is its predecessor's activation, which has its own counter.
        for counter in range(1 if number else 0, _COUNTER_COUNT):
            tensor = network.rows[number].tensors[counter]
            rail_pressure[number, counter] = _rail_pressure(network.memory, tensor)


@inline
def _percentiles(network: Network, tensor: Tensor) -> tuple[float, float, float]:
    return percentiles(network.memory[tensor.start : tensor.start + tensor.length], network.scratch)


@inline
def _rail_pressure(memory: Floats, tensor: Tensor) -> float:
    high = 19 * tensor.highest * tensor.lsb if tensor.highest else np.inf
    low = 19 * tensor.lowest * tensor.lsb if tensor.lowest else -np.inf
    if tensor.lsb == 0 or tensor.length == 0 or 20 * tensor.peak < min(high, -low):
        return 0.0
    pressed = 0
    for i in range(0, tensor.length, LANES):
        lanes = 20.0 * load(memory, tensor.start + i, first(tensor.length - i))
        pressed += count((lanes >= high) | (lanes <= low))
    return pressed / tensor.length
