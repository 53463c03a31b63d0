"""One training step, in the order of the clauses. It changes nothing: it returns what happened."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from fixloop_oracle import additions, controllers, curvature, datapath, optimizers, schedules
from fixloop_oracle.arithmetic import Scalar, Vector, finite
from fixloop_oracle.datapaths.parts import Proposal, Rows, Scaled
from fixloop_oracle.loop import Layer, Loop, pack
from fixloop_oracle.network import Kept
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
    kept: Kept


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
    made: Kept  # by the optimiser, the schedule and the rounding


def counters(loop: Loop, settings: Settings) -> list[str]:
    """The datapath's, and then the controller's."""
    law = controllers.laws()[settings["name"]]
    of_law = law.counters(settings, loop) if law.counters else []
    return [*loop.design.counters(loop), *additions.counters(loop), *of_law]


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
        theta=loop.learning_part(proposal.layers),
        gradient=gradient,
        raw_update=pack(proposal.raw_update),
        previous_theta=loop.learning_part(loop.unpack(state.previous_theta)),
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
    each = zip(scales, pack(proposal.raw_update), loop.parameters(proposal.casts), strict=True)
    return loop.unpack_learning([datapath.scaled_update(a, raw, it.update) for a, raw, it in each])


def at_this_step(loop: Loop, state: State) -> Loop:
    """OPTIMIZER-6: everything sees η_t in place of η."""
    if loop.choices.schedule["name"] == "constant":
        return loop
    word = loop.casts()[0].named[loop.design.learning_rate_role]
    rate = schedules.rate(loop, state.step, state.kept, word)
    return replace(loop, rate=rate, learning_rate=loop.arithmetic.number(rate))


def propose(loop: Loop, state: State, x: Rows, y: Rows) -> Proposal:
    proposal = loop.design.propose(loop, loop.unpack(state.theta), state.datapath, x, y)
    if "optimizer" not in loop.design.uses:
        return proposal
    theta, gradient = loop.learning_part(proposal.layers), pack(proposal.gradient)
    raw, made = optimizers.propose(loop, theta, gradient, state.kept, proposal.casts)
    return replace(proposal, raw_update=loop.unpack_learning(raw), made=made)


def take(loop: Loop, settings: Settings, state: State, x: Rows, y: Rows) -> Step:
    """Raises NonFinite where DATAPATH-9 makes the step void."""
    law, loop = controllers.laws()[settings["name"]], at_this_step(loop, state)
    proposal = propose(loop, state, x, y)
    seen = observe(loop, settings, state, proposal)
    decision = law.decide(settings, state.controller, seen)
    scales = datapath.cast_scales(loop, decision.alpha)
    update = scale_updates(loop, scales, proposal) if proposal.raw_update else []
    shared_scale = scales[0] if scales and not isinstance(decision.alpha, list) else Fraction(1)
    scaled = Scaled(update, shared_scale, state.step, state.kept)
    layers, memory, rounded = loop.design.commit(loop, proposal, scaled, state.datapath)
    if law.rail:
        layers = law.rail(settings, loop, layers, proposal.casts)
    made = proposal.made | (rounded or {}) | schedules.advance(loop, state.step, state.kept)
    counted = counters(loop, settings)
    return Step(proposal, seen, decision, scales, update, layers, memory, counted, made)


def next_state(state: State, step: Step) -> State:
    return State(
        step=state.step + 1,
        theta=pack(step.layers),
        previous_theta=state.theta,
        previous_gradient=step.seen.gradient,
        instability=step.seen.instability,
        controller=list(step.decision.state),
        datapath=step.memory,
        kept={name: step.made.get(name, before) for name, before in state.kept.items()},
    )


def tensors(step: Step) -> dict[str, list[Any]]:
    """The step opened up as its datapath names it, with None for a tensor that a layer lacks."""
    loop, proposal, others = step.seen.loop, step.proposal, [None] * (len(step.layers) - 1)
    opened: dict[str, list[Any]] = {
        "input": [proposal.passes[0].inputs, *others],
        "target": [*others, proposal.targets],
        "accumulator": [forward.sums for forward in proposal.passes],
        "activation": [forward.activation for forward in proposal.passes],
        "activated": [forward.activated for forward in proposal.passes],
        "delta": [delta or None for delta in proposal.deltas],
    }
    like_theta = {
        "{}_gradient": proposal.gradient,
        "raw_{}_update": proposal.raw_update,
        "{}_update": step.update,
        "{}": step.layers,
    }
    for name in additions.parameter_tensors(loop):
        like_theta["{}_" + name] = loop.unpack_learning(step.made[name])
    for name, layers in like_theta.items():
        opened[name.format("weight")] = [layer.weight or None for layer in layers]
        opened[name.format("bias")] = [layer.bias or None for layer in layers]
    opened |= proposal.own_tensors
    return {name: opened[name] for name in (*loop.design.tensors(True), *additions.tensors(loop))}
