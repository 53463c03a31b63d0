"""OPTIMIZER-6: rate schedules."""

from fractions import Fraction

from fixloop_oracle import terms
from fixloop_oracle.choices import Choice
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.network import Kept, Network
from fixloop_oracle.terms import Term


def coefficient_word(network: Network) -> Quantizer:
    return Quantizer(network.format("coefficient", 0))


def start(network: Network) -> Kept:
    if network.choices.schedule["name"] != "step":
        return {}
    one = terms.setting(coefficient_word(network), 1).value
    return {"rate_factor": [one], "steps_at_this_rate": [Fraction(0)]}


def factor(schedule: Choice, step: int, kept: Kept, word: Quantizer) -> Term:
    """f."""
    n = schedule["steps"]
    match schedule["name"]:
        case "inverse_time":
            return terms.setting(word, Fraction(n, n + step))
        case "linear":
            return terms.setting(word, Fraction(max(n - step, 0), n))
    return terms.of(word, kept["rate_factor"][0])


def ends_a_stage(step: int, steps: int) -> bool:
    return (step + 1) % steps == 0


def advance(network: Network, step: int, kept: Kept) -> Kept:
    """What `step` keeps anew after this step."""
    schedule = network.choices.schedule
    if schedule["name"] != "step":
        return {}
    counted = {"steps_at_this_rate": [Fraction((step + 1) % schedule["steps"])]}
    if not ends_a_stage(step, schedule["steps"]):
        return counted
    word = coefficient_word(network)
    lowered = factor(schedule, step, kept, word) * terms.setting(word, schedule["factor"])
    return counted | {"rate_factor": [terms.cast(word, lowered).value]}


def rate(network: Network, step: int, kept: Kept, rate_word: Quantizer) -> Fraction:
    """η_t."""
    schedule, word = network.choices.schedule, coefficient_word(network)
    share = terms.larger(factor(schedule, step, kept, word), terms.setting(word, schedule["floor"]))
    return terms.cast(rate_word, terms.of(rate_word, network.rate) * share).value
