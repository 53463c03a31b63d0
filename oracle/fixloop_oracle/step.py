"""One training step, in the order of the clauses. It changes nothing: it returns what happened."""

from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from fixloop_oracle import controllers, curvature, datapath
from fixloop_oracle.arithmetic import Scalar, Vector, finite
from fixloop_oracle.datapath import each_parameter
from fixloop_oracle.datapaths.parts import Proposal, Rows, Scaled
from fixloop_oracle.loop import Layer, Loop, pack
from fixloop_oracle.observation import Decision, Observation, Settings


class State(NamedTuple):
    """All that one step hands to the next."""

    step: int
    theta: Vector
    previous_theta: Vector
    previous_gradient: Vector
    instability: Scalar
    controller: list[Scalar]
    datapath: Vector


@dataclass(frozen=True)
class Step:
    proposal: Proposal
    seen: Observation
    decision: Decision
    scales: Vector  # Q_rate(α) for each parameter
    update: list[Layer]
    layers: list[Layer]  # θ after the step and its rail
    memory: Vector  # the datapath's, for the next step
    counters: list[str]


def counters(loop: Loop, settings: Settings) -> list[str]:
    """The datapath's, and then the controller's."""
    law = controllers.laws()[settings["name"]]
    return [*loop.design.counters(loop), *(law.counters(settings, loop) if law.counters else [])]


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
        loss=finite(proposal.loss),
        curvature=finite(proxy),
        instability=finite(instability),
        casts=proposal.casts,
        absent_biases=proposal.absent_biases,
    )


def scale_updates(loop: Loop, scales: Vector, proposal: Proposal) -> list[Layer]:
    parts = zip(loop.unpack(scales), proposal.raw_update, proposal.casts, strict=True)
    return [
        each_parameter(partial(datapath.scaled_update, update=q.update), scale, raw)
        for scale, raw, q in parts
    ]


def take(loop: Loop, settings: Settings, state: State, x: Rows, y: Rows) -> Step:
    """Raises NonFinite where DATAPATH-9 makes the step void."""
    law, design = controllers.laws()[settings["name"]], loop.design
    proposal = design.propose(loop, loop.unpack(state.theta), state.datapath, x, y)
    seen = observe(loop, settings, state, proposal)
    decision = law.decide(settings, state.controller, seen)
    scales = datapath.cast_scales(loop, decision.alpha)
    update = scale_updates(loop, scales, proposal) if proposal.raw_update else []
    shared_scale = Fraction(1) if isinstance(decision.alpha, list) else scales[0]
    layers, memory = design.commit(loop, proposal, Scaled(update, shared_scale), state.datapath)
    if law.rail:
        layers = law.rail(settings, loop, layers, proposal.casts)
    return Step(proposal, seen, decision, scales, update, layers, memory, counters(loop, settings))


def next_state(state: State, step: Step) -> State:
    return State(
        step=state.step + 1,
        theta=pack(step.layers),
        previous_theta=state.theta,
        previous_gradient=step.seen.gradient,
        instability=step.seen.instability,
        controller=list(step.decision.state),
        datapath=step.memory,
    )


def tensors(step: Step) -> dict[str, list[Any]]:
    """The step opened up as its datapath names it, with None for a tensor that a layer lacks."""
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
    opened |= proposal.own_tensors
    return {name: opened[name] for name in step.seen.loop.design.tensors(True)}
