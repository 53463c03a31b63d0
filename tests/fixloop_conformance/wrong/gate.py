"""Wrong gates, and wrong transformers under them."""

import math

from fixloop_conformance.wrong import wrong
from fixloop_oracle import gate
from fixloop_oracle.arithmetic import Refusal


@wrong("gate:log", caught_by="GATE-1")
def gate_entropy_in_bits(right, x):
    return right(x) / math.log(2)


@wrong("gate:entropy", caught_by="GATE-1")
def gate_entropy_never_negative(right, move, arithmetic):
    return abs(right(move, arithmetic))


@wrong("gate:observe", caught_by="GATE-2")
def gate_lag_of_one(right, figures, difference, arithmetic):
    new = right(figures, difference, arithmetic)
    return new._replace(change=new.entropy - figures.entropy)


@wrong("gate:step", caught_by="GATE-2")
def gate_observes_every_tensor(right, settings, state, weights, gradients, unobserved):
    return right(settings, state, weights, gradients)


@wrong("gate:is_cold", caught_by="GATE-3")
def gate_warm_one_step_early(right, age, tensor):
    return right(age + 1, tensor)


@wrong("gate:is_oscillating", caught_by="GATE-3")
def gate_oscillates_at_exactly_30_percent(right, tensor):
    return 10 * sum(map(gate.flips, tensor)) >= 3 * len(tensor)


@wrong("gate:flips", caught_by="GATE-3")
def gate_counts_tiny_flips(right, weight):
    return weight.change * weight.last_change < 0


@wrong("gate:is_diverging", caught_by="GATE-3")
def gate_diverges_on_falling_entropy(right, tensor, arithmetic):
    return right([weight._replace(change=abs(weight.change)) for weight in tensor], arithmetic)


@wrong("gate:is_stable", caught_by="GATE-3")
def gate_lets_changes_cancel(right, tensor, arithmetic):
    return abs(gate.mean([weight.change for weight in tensor], arithmetic)) < 0.01


@wrong("gate:entropy_verdict", caught_by="GATE-3")
def gate_puts_diverging_first(right, age, tensor, arithmetic):
    verdict = right(age, tensor, arithmetic)
    both = verdict == "oscillating" and gate.is_diverging(tensor, arithmetic)
    return "diverging" if both else verdict


@wrong("gate:release", caught_by="GATE-4")
def gate_without_a_drift_channel(right, verdict, drifted, drift_eps):
    return verdict


@wrong("gate:release", caught_by="GATE-4")
def gate_releases_oscillation_too(right, verdict, drifted, drift_eps):
    return "released" if verdict in ("stable", "oscillating") and drifted > drift_eps else verdict


@wrong("gate:release", caught_by="GATE-4")
def gate_releases_at_the_threshold(right, verdict, drifted, drift_eps):
    return right(verdict, math.nextafter(drifted, math.inf), drift_eps)


@wrong("gate:drift", caught_by="GATE-4")
def gate_drift_not_relative(right, weights, gradient, arithmetic):
    return arithmetic.norm(gradient)


@wrong("gate:arm_verdict", caught_by="GATE-5")
def gate_off_still_damps_oscillation(right, arm, verdict, drifted, drift_eps):
    return verdict if verdict == "oscillating" else right(arm, verdict, drifted, drift_eps)


@wrong("gate:judge", caught_by="GATE-5")
def gate_off_stops_the_observer(right, settings, age, tensor, seen, arithmetic):
    blind = seen._replace(differences=None) if settings["arm"] == "off" else seen
    return right(settings, age, tensor, blind, arithmetic)


@wrong("gate:resume", caught_by="GATE-6")
def gate_checkpoint_without_the_older_figures(right, state):
    figures = [[gate.Figures(weight.entropy) for weight in tensor] for tensor in state.figures]
    return right(state._replace(figures=figures))


@wrong("gate:tensor_sizes", caught_by="GATE-7")
def gate_one_scale_for_all_tensors(right, loop):
    return [loop.parameter_count]


@wrong("gate_transformer:_Model.gelu", caught_by="GATE-8")
def transformer_with_the_sigmoid_gelu(right, model, z):
    tape = model.tape
    return tape.product(z, tape.affine(tape.tanh(tape.affine(z, 0.851)), 0.5, 0.5))


@wrong("gate_transformer:_Model.attend", caught_by="GATE-8")
def transformer_right_loss_but_no_gradient_to_the_keys(right, model, query, keys, values):
    detached = [[model.tape.node(node.value) for node in key] for key in keys]
    return right(model, query, detached, values)


@wrong("gate_training:rate", caught_by="GATE-9")
def transformer_rate_without_decay(right, name, learning_rate, predictions):
    return right(name, learning_rate, 0)


@wrong("gate_training:is_observed", caught_by="GATE-9")
def transformer_observes_layer_norm(right, name):
    return True


@wrong("gate_training:variable", caught_by="GATE-10")
def gate_switch_set_by_zero(right, environment, name):
    return environment.get(name) or None


@wrong("gate_training:environment_arm", caught_by="GATE-10")
def gate_entropy_only_beats_off(right, environment):
    return "entropy_only" if environment.get("EIGS_OBS_ENTROPY_ONLY") == "1" else right(environment)


@wrong("gate_training:environment_threshold", caught_by="GATE-10")
def gate_ignores_a_bad_threshold(right, environment):
    try:
        return right(environment)
    except Refusal:
        return None
