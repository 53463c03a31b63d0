"""One training step, in the order of the clauses. It changes nothing: it returns what happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from fixloop_oracle import backpass, controllers, curvature, datapath
from fixloop_oracle.arithmetic import Matrix, Scalar, Vector, finite
from fixloop_oracle.datapath import Forward, each_parameter
from fixloop_oracle.loop import Casts, Layer, Loop, pack
from fixloop_oracle.observation import Decision, Observation, Settings

Rows = Sequence[Sequence[Scalar]]


class State(NamedTuple):
    """All that one step hands to the next."""

    step: int
    theta: Vector
    previous_theta: Vector
    previous_gradient: Vector
    instability: Scalar
    controller: list[Scalar]


@dataclass(frozen=True)
class Proposal:
    """The step up to Δ_raw. Lists run over the layers."""

    casts: list[Casts]
    layers: list[Layer]
    targets: Matrix
    passes: list[Forward]
    squared_error: Scalar
    deltas: list[Matrix]
    batch_sums: list[Layer]
    gradient: list[Layer]
    raw_update: list[Layer]


@dataclass(frozen=True)
class Step:
    proposal: Proposal
    seen: Observation
    decision: Decision
    scales: Vector  # Q_rate(α) for each parameter
    update: list[Layer]
    layers: list[Layer]  # θ after the step and its rail


def propose(loop: Loop, theta: Vector, x: Rows, y: Rows) -> Proposal:
    casts, layers = loop.casts(), loop.unpack(theta)
    inputs = datapath.cast_batch(x, casts[0].input)
    targets = datapath.cast_batch(y, casts[-1].target)
    passes = datapath.forward(layers, inputs, casts)
    sse = datapath.squared_error(loop, passes[-1].activation, targets)
    deltas = backpass.deltas(loop, layers, passes, targets, casts)
    sums, gradient, raw_update = [], [], []
    for delta, forward, q in zip(deltas, passes, casts, strict=True):
        mean = partial(backpass.batch_mean, batch=loop.batch, gradient=q.gradient)
        descend = partial(datapath.raw_update, loop.rate, update=q.update)
        sums.append(backpass.batch_sums(delta, forward.inputs, loop.bias, q))
        gradient.append(each_parameter(mean, sums[-1]))
        raw_update.append(each_parameter(descend, gradient[-1]))
    return Proposal(casts, layers, targets, passes, sse, deltas, sums, gradient, raw_update)


def signals(
    loop: Loop, settings: Settings, state: State, gradient: Vector
) -> tuple[Scalar, Scalar]:
    """C and S, which are 0 at the first step."""
    if state.step == 0:
        return loop.arithmetic.number(0), loop.arithmetic.number(0)
    gradient_change = curvature.distance(gradient, state.previous_gradient, loop.arithmetic)
    theta_change = curvature.distance(state.theta, state.previous_theta, loop.arithmetic)
    proxy = curvature.proxy(gradient_change, theta_change, settings["epsilon"])
    return proxy, curvature.instability(state.instability, proxy, settings["ema"])


def observe(loop: Loop, settings: Settings, state: State, proposal: Proposal) -> Observation:
    gradient = pack(proposal.gradient)
    proxy, instability = signals(loop, settings, state, gradient)
    return Observation(
        loop=loop,
        step=state.step,
        theta=state.theta,
        gradient=gradient,
        raw_update=pack(proposal.raw_update),
        previous_theta=state.previous_theta,
        previous_gradient=state.previous_gradient,
        passes=proposal.passes,
        deltas=proposal.deltas,
        loss=finite(datapath.loss(loop, proposal.squared_error)),
        curvature=finite(proxy),
        instability=finite(instability),
    )


def scale_updates(loop: Loop, scales: Vector, proposal: Proposal) -> list[Layer]:
    parts = zip(loop.unpack(scales), proposal.raw_update, proposal.casts, strict=True)
    return [
        each_parameter(partial(datapath.scaled_update, update=q.update), scale, raw)
        for scale, raw, q in parts
    ]


def take(loop: Loop, settings: Settings, state: State, x: Rows, y: Rows) -> Step:
    """Raises NonFinite where DATAPATH-9 makes the step void."""
    law = controllers.laws()[settings["name"]]
    proposal = propose(loop, state.theta, x, y)
    seen = observe(loop, settings, state, proposal)
    decision = law.decide(settings, state.controller, seen)
    scales = datapath.cast_scales(loop, decision.alpha)
    update = scale_updates(loop, scales, proposal)
    layers = list(map(datapath.new_parameters, proposal.layers, update, proposal.casts))
    if law.rail:
        layers = law.rail(settings, loop, layers, proposal.casts)
    return Step(proposal, seen, decision, scales, update, layers)


def next_state(state: State, step: Step) -> State:
    return State(
        step=state.step + 1,
        theta=pack(step.layers),
        previous_theta=state.theta,
        previous_gradient=step.seen.gradient,
        instability=step.seen.instability,
        controller=list(step.decision.state),
    )


def tensors(step: Step) -> dict[str, list[Any]]:
    """The step opened up as logs.md lists it, with None for a tensor that a layer lacks."""
    proposal, others = step.proposal, [None] * (len(step.layers) - 1)
    opened: dict[str, list[Any]] = {
        "input": [proposal.passes[0].inputs, *others],
        "target": [*others, proposal.targets],
        "accumulator": [forward.sums for forward in proposal.passes],
        "activation": [forward.activation for forward in proposal.passes],
        "delta": list(proposal.deltas),
    }
    for name, layers in (
        ("{}_gradient", proposal.gradient),
        ("raw_{}_update", proposal.raw_update),
        ("{}_update", step.update),
        ("{}", step.layers),
    ):
        opened[name.format("weight")] = [layer.weight for layer in layers]
        opened[name.format("bias")] = [layer.bias or None for layer in layers]
    return opened
