"""OPTIMIZER-1 to OPTIMIZER-4: from G to Δ_raw, one parameter at a time."""

from fractions import Fraction
from typing import TypeAlias

from fixloop_oracle import datapath, terms
from fixloop_oracle.arithmetic import BINARY64, ZERO, Vector
from fixloop_oracle.choices import Choice
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.network import Casts, Kept, Network, Parameter
from fixloop_oracle.precision import Follows
from fixloop_oracle.terms import Term

Values: TypeAlias = dict[str, Term]  # one parameter's tensors, by role

COEFFICIENT = {"coefficient": Follows("rate", more_fraction_bits=14)}
DECAY = {"decayed_gradient": Follows("gradient", more_fraction_bits=8)}
OWN_ROLES: dict[str, dict[str, Follows]] = {
    "sgd": {},
    "momentum": {"velocity": Follows("gradient", more_integer_bits=4, more_fraction_bits=8)},
    "adam": {
        "first_moment": Follows("gradient", more_fraction_bits=8),
        "second_moment": Follows("gradient", doubled=True, more_fraction_bits=10),
        "moment_root": Follows("first_moment"),
    },
}
STATES = {"sgd": (), "momentum": ("velocity",), "adam": ("first_moment", "second_moment")}
BETAS = ("beta1", "beta2")


def tensor_roles(optimizer: Choice) -> dict[str, Follows]:
    """The roles that have a tensor for W and one for b, causes first."""
    return (DECAY if optimizer["weight_decay"] else {}) | OWN_ROLES[optimizer["name"]]


def roles(optimizer: Choice) -> dict[str, Follows]:
    return COEFFICIENT | tensor_roles(optimizer) if tensor_roles(optimizer) else {}


def coefficient(value: float | Fraction, q: Casts) -> Term:
    """C."""
    return terms.setting(q.named["coefficient"], value)


def start(network: Network) -> Kept:
    optimizer = network.choices.optimizer
    kept = {role: [ZERO] * network.learning_count for role in STATES[optimizer["name"]]}
    if optimizer["name"] == "adam" and network.learning_count:
        kept["moment_gains"] = [coefficient(1, network.casts()[0]).value] * len(BETAS)
    return kept


def decayed(gradient: Term, theta: Term, decay: float, q: Casts) -> Term:
    """OPTIMIZER-1: g."""
    return terms.cast(q.named["decayed_gradient"], gradient + coefficient(decay, q) * theta)


def underflows(given: Term, result: Term) -> bool:
    """OPTIMIZER-4."""
    value = BINARY64.number(given.unrounded) if given.floating else given.unrounded
    return value != 0 and result.value == 0


def cast_state(word: Quantizer, given: Term) -> Term:
    result = terms.cast(word, given)
    word.underflows += underflows(given, result)
    return result


def velocity(before: Term, g: Term, beta: float, q: Casts) -> Term:
    """OPTIMIZER-2."""
    return cast_state(q.named["velocity"], coefficient(beta, q) * before + g)


def moment(before: Term, sample: Term, gain: Term, word: Quantizer) -> Term:
    """OPTIMIZER-3: m, or v."""
    return cast_state(word, before + gain * (sample - before))


def next_gain(gain: Term, beta: float, q: Casts) -> Term:
    """OPTIMIZER-3: c for the next step."""
    return terms.divide(q.named["coefficient"], gain, gain + coefficient(beta, q))


def adam_divisor(root: Term, epsilon: float, q: Casts) -> Term:
    """OPTIMIZER-3."""
    word = q.named["moment_root"]
    least = max(terms.lsb(q.gradient.format), terms.lsb(word.format))
    return terms.larger(root + terms.setting(word, epsilon), terms.setting(word, least))


def adam_moments(before: Values, g: Term, gains: Vector, q: Casts) -> Values:
    first, second = (terms.of(q.named["coefficient"], gain) for gain in gains)
    m = moment(before["first_moment"], g, first, q.named["first_moment"])
    v = moment(before["second_moment"], g * g, second, q.named["second_moment"])
    root = terms.square_root(q.named["moment_root"], terms.larger(v, terms.fixed(0)))
    return {"first_moment": m, "second_moment": v, "moment_root": root}


def descend(
    network: Network, parameter: Parameter, theta: Fraction, gradient: Fraction, kept: Kept
) -> tuple[Fraction, Values]:
    """One parameter's Δ_raw, and the tensors on the way there."""
    optimizer, q, found = network.choices.optimizer, parameter.q, {}
    states = STATES[optimizer["name"]]
    before = {role: terms.of(q.named[role], kept[role][parameter.number]) for role in states}
    g = terms.of(q.gradient, gradient)
    if decay := optimizer["weight_decay"]:
        g = found["decayed_gradient"] = decayed(g, terms.of(parameter.word, theta), decay, q)
    if optimizer["name"] == "momentum":
        g = found["velocity"] = velocity(before["velocity"], g, optimizer["beta"], q)
    if optimizer["name"] != "adam":
        return datapath.raw_update(signed_rate(network), g.value, parameter.update), found
    found |= adam_moments(before, g, kept["moment_gains"], q)
    above = -terms.of(q.named["rate"], signed_rate(network)) * found["first_moment"]
    below = adam_divisor(found["moment_root"], optimizer["epsilon"], q)
    return terms.divide(parameter.update, above, below).value, found


def signed_rate(network: Network) -> Fraction:
    """FIRMWARE-2: with `subtract`, η stands where −η is written."""
    return -network.rate if network.datapath["subtract"] else network.rate


def next_gains(network: Network, gains: Vector, q: Casts) -> Vector:
    betas = (network.choices.optimizer[name] for name in BETAS)
    before = (terms.of(q.named["coefficient"], gain) for gain in gains)
    return [next_gain(gain, beta, q).value for gain, beta in zip(before, betas, strict=True)]


def propose(
    network: Network, theta: Vector, gradient: Vector, kept: Kept, casts: list[Casts]
) -> tuple[Vector, Kept]:
    """Δ_raw of the parameters that learn, and the optimiser's tensors and state by name."""
    each = zip(network.parameters(casts), theta, gradient, strict=True)
    steps = [descend(network, *one, kept) for one in each]
    names = tensor_roles(network.choices.optimizer)
    made = {name: [found[name].value for _, found in steps] for name in names}
    if "moment_gains" in kept:
        made["moment_gains"] = next_gains(network, kept["moment_gains"], casts[0])
    return [raw for raw, _ in steps], made
