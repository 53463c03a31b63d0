"""SHIFT-1 and SHIFT-2: the streaming throttle's two limits, with α a power of two."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce

from fixloop_oracle import backpass, formats, shift_registers, terms
from fixloop_oracle.arithmetic import Refusal, Scalar, Vector, exact, flatten
from fixloop_oracle.formats import Fixed, Quantizer
from fixloop_oracle.loop import Loop
from fixloop_oracle.observation import Decision, Observation, Settings
from fixloop_oracle.program.operations import floor_log2
from fixloop_oracle.terms import Term

Registers = dict[str, dict[int, Term]]  # by name, and then by layer

MOST_HALVINGS = 15
LONGEST_SHIFT = 64


def defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    found = {"chi": 1.8, "polyak": 0.8}
    if not all(1 / 64 <= (found | given)[name] <= 64 for name in found):
        raise Refusal("chi and polyak must lie in [1/64, 64]")
    return found


def layers_with(loop: Loop) -> dict[str, list[int]]:
    return shift_registers.layers_with(loop.layers, loop.batch, loop.choices.frozen)


def counters(settings: Settings, loop: Loop) -> list[str]:
    return [*layers_with(loop), "stiffness"]


def lead(v: Term, zero: int = 0) -> int:
    return floor_log2(abs(v.value)) if v.value else zero


def shifted(v: Term, amount: int) -> Term:
    """v « amount."""
    factor = Fraction(2) ** min(max(amount, -LONGEST_SHIFT), LONGEST_SHIFT)
    return Term(Term(v.value * factor, v.floating).value, v.floating)


def total(word: Quantizer, first: Term, *others: Term) -> Term:
    return reduce(lambda so_far, term: terms.cast(word, so_far + term), others, first)


def summed_values(name: str, layer: int, seen: Observation) -> list[Term]:
    q = seen.casts[layer]
    x, output, delta, gradient = (
        q.named[role] for role in shift_registers.summed_roles(seen.loop.datapath, q.named)
    )
    if name == "input_energy":
        return as_terms(x, flatten(seen.passes[0].inputs))
    if name == "activation_energy":
        return as_terms(output, flatten(seen.passes[layer + 1].inputs))
    if name == "delta_energy":
        return as_terms(delta, flatten(seen.deltas[layer]))
    weight, bias = seen.loop.unpack_learning(seen.gradient)[layer]
    of_bias = q.named.get("bias_grad_t", gradient)
    return as_terms(gradient, flatten(weight)) + as_terms(of_bias, bias)


def as_terms(word: Quantizer, values: Vector) -> list[Term]:
    return [terms.of(word, value) for value in values]


def energy(values: list[Term], word: Quantizer) -> Term:
    return total(word, terms.setting(word, 0), *(v * v for v in values))


def registers(seen: Observation) -> tuple[Registers, int]:
    """SHIFT-1: its tensors, and s."""
    found = {
        name: {n: energy(summed_values(name, n, seen), seen.casts[n].named[name]) for n in having}
        for name, having in layers_with(seen.loop).items()
        if name != "delta_ratio"
    }
    s = lead(found["delta_energy"][len(seen.casts) - 1])
    found["delta_ratio"] = {
        n: terms.cast(seen.casts[n].named["delta_ratio"], shifted(d, -s))
        for n, d in found["delta_energy"].items()
    }
    return found, s


def at_least_one(ratio: Term) -> Term:
    return terms.larger(ratio, terms.fixed(1))


def input_energy(found: Registers, layer: int, loop: Loop) -> Term:
    """A_l."""
    below = found["activation_energy"][layer - 1] if layer else found["input_energy"][0]
    return below + terms.fixed(loop.batch) if loop.bias else below


def split(value: Scalar, loop: Loop) -> tuple[Scalar, int]:
    """m and e."""
    e = floor_log2(exact(value))
    return loop.arithmetic.number(exact(value) / Fraction(2) ** e), e


def rate(seen: Observation) -> Term:
    return terms.of(seen.casts[0].named[seen.loop.design.learning_rate_role], seen.loop.rate)


def stiffness(
    seen: Observation, found: Registers, ratios: dict[int, Term], e: int
) -> dict[int, Term]:
    word, scaled_rate = seen.casts[0].named["stiffness"], shifted(rate(seen), e)
    return {
        n: terms.cast(word, terms.cast(word, scaled_rate * input_energy(found, n, seen.loop)) * r)
        for n, r in ratios.items()
        if n in seen.loop.learning_layers
    }


def descent(seen: Observation, found: Registers, amount: int) -> dict[int, Term]:
    word, energies = seen.casts[0].named["stiffness"], found["gradient_energy"]
    return {n: terms.cast(word, rate(seen) * shifted(it, amount)) for n, it in energies.items()}


def shares(loop: Loop) -> int:
    """N."""
    return len(loop.learning_layers)


def one_sample_limit(settings: Settings) -> Scalar:
    return min(settings["chi"], settings["polyak"] / 2)


def halvings(u: Term, v: Term) -> int:
    if not v < u:
        return 0
    g = lead(u) - lead(v, zero=-300)
    return g + 1 if v < shifted(u, -min(max(g, 0), MOST_HALVINGS)) else g


def scale(n: int, loop: Loop) -> Fraction:
    """α, which no later cast changes."""
    alpha = Fraction(0) if n > MOST_HALVINGS else Fraction(1, 2 ** max(n, 0))
    if not isinstance(format := loop.rate_format, Fixed):
        return alpha
    return formats.cast(alpha, replace(format, rounding="AP_TRN"))


def decide(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    """SHIFT-2."""
    loop, word, last = seen.loop, seen.casts[0].named["stiffness"], len(seen.casts) - 1
    found, s = registers(seen)
    ratios = found["delta_ratio"] | {last: at_least_one(found["delta_ratio"][last])}
    k = loop.arithmetic.number(backpass.loss_factor(loop))
    m, e = split(k * shares(loop) / loop.batch, loop)
    demands = {"stiffness": stiffness(seen, found, ratios, e)}
    if loop.batch == 1:
        limits = [one_sample_limit(settings) / m]
    else:
        m_prime, e_prime = split(2 * k * loop.batch * shares(loop), loop)
        demands["descent"] = descent(seen, found, e_prime - s)
        limits = [settings["chi"] / m, settings["polyak"] / m_prime]
    allowed = [terms.cast(word, terms.setting(word, c) * ratios[last]) for c in limits]
    scales: list[Scalar] = []
    for layer in loop.learning_layers:
        n = max(map(halvings, (it[layer] for it in demands.values()), allowed))
        scales += [scale(n, loop)] * ((loop.layers[layer] + loop.bias) * loop.layers[layer + 1])
    return Decision(scales, tensors=opened(found | demands, last + 1), logs_least=True)


def opened(found: Registers, layer_count: int) -> dict[str, object]:
    """Each tensor is 1 × 1, and is None for a layer that lacks it."""
    return {
        name: [[[by_layer[n].value]] if n in by_layer else None for n in range(layer_count)]
        for name, by_layer in found.items()
    }
