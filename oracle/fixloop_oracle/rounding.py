"""ROUNDING-1 to ROUNDING-4: stochastic and residual rounding of the weights."""

from dataclasses import replace
from fractions import Fraction

from fixloop_oracle import randomness, terms
from fixloop_oracle.arithmetic import ZERO, Refusal, Vector
from fixloop_oracle.choices import Choice
from fixloop_oracle.formats import Fixed, Quantizer
from fixloop_oracle.network import PARTS, Kept, Network, Parameter, SharingQuantizer
from fixloop_oracle.precision import Follows
from fixloop_oracle.terms import Term


def roles(rounding: Choice, bias: bool) -> dict[str, Follows]:
    found = {}
    for part in PARTS[: 1 + bias] if rounding["name"] != "plain" else ():
        found[f"fine_{part}_update"] = Follows(part, more_fraction_bits=rounding["bits"])
        if rounding["name"] == "residual":
            found[f"{part}_residual"] = Follows(f"fine_{part}_update")
    return found


def check(network: Network) -> None:
    """ROUNDING-1."""
    for layer in network.learning_layers:
        for role in roles(network.choices.weight_rounding, network.bias):
            format = network.format(role, layer)
            if isinstance(format, Fixed) and not format.signed:
                raise Refusal(f"{role} must be signed, and {format} is not")


def start(network: Network) -> Kept:
    is_residual = network.choices.weight_rounding["name"] == "residual"
    return {"residual": [ZERO] * network.learning_count} if is_residual else {}


def quantum(word: Quantizer) -> Term:
    """q."""
    return terms.setting(word, terms.lsb(word.format))


def truncating(word: Quantizer) -> Quantizer:
    """T↓."""
    if not isinstance(word.format, Fixed):
        return word
    return SharingQuantizer(replace(word.format, rounding="AP_TRN"), word)


def random_bits(seed: int, step: int, parameter: Parameter, bits: int) -> int:
    """ROUNDING-2: r."""
    return randomness.random_bits(seed, parameter.stream, step, parameter.place, bits)


def stochastic(moved: Term, drawn: int, bits: int, word: Quantizer) -> Fraction:
    """ROUNDING-2, for `moved` = θ + Δ."""
    dither = quantum(word) * terms.fixed(Fraction(drawn, 2**bits))
    return terms.cast(truncating(word), moved + dither).value


def kept_residual(dropped: Term, word: Quantizer) -> Term:
    """ROUNDING-4: what saturation or wrapping takes away is not kept."""
    return terms.select(abs(dropped) < quantum(word), dropped, terms.fixed(0))


def residual(moved: Term, before: Fraction, parameter: Parameter) -> tuple[Fraction, Fraction]:
    """ROUNDING-4: the new θ and the new ρ."""
    word = parameter.q.named[f"{parameter.part}_residual"]
    total = moved + terms.of(word, before)
    theta = terms.cast(parameter.word, total)
    return theta.value, terms.cast(word, kept_residual(total - theta, parameter.word)).value


def new_parameters(
    network: Network, parameters: list[Parameter], moved: list[Term], step: int, kept: Kept
) -> tuple[Vector, Kept]:
    """The new θ of the parameters that learn, and any new ρ."""
    rounding, pairs = network.choices.weight_rounding, list(zip(moved, parameters, strict=True))
    if rounding["name"] == "residual":
        found = [residual(total, kept["residual"][it.number], it) for total, it in pairs]
        return [theta for theta, _ in found], {"residual": [left for _, left in found]}
    seed, bits = network.seed, rounding["bits"]
    return [stochastic(v, random_bits(seed, step, it, bits), bits, it.word) for v, it in pairs], {}
