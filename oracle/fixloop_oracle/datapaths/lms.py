"""FIRMWARE-6 and FILTER-1: LMS, which rounds η·e first, and its variants."""

from fractions import Fraction

from fixloop_oracle import choices, datapath, optimizers, terms
from fixloop_oracle.arithmetic import Refusal, Vector, exact
from fixloop_oracle.datapaths import default, parts
from fixloop_oracle.datapaths.parts import Datapath, Proposal, Rows
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.network import Casts, Layer, Network
from fixloop_oracle.precision import Follows
from fixloop_oracle.terms import Term

TENSORS = {
    "input": "input",
    "target": "target",
    "accumulator": "accumulator",
    "activation": "activation",
    "delta": "delta",
    "scaled_error": "scaled_error",
    "raw_weight_update": None,
    "raw_bias_update": None,
    "weight_update": "update",
    "bias_update": "update",
    "weight": "weight",
    "bias": "bias",
}


def declare() -> Datapath:
    return Datapath(
        losses=("half_sse",),
        roles={"scaled_error": Follows("update")},
        options={"sign_error": False, "normalised": False, "epsilon": 0.001, "leak": 0, "delay": 0},
        uses=("weight_rounding", "schedule"),
        start=default.start,
        commit=default.commit,
        check=check,
        counters=counters,
        tensors=lambda is_last: TENSORS,
        forward=default.forward,
        propose=propose,
    )


def check(network: Network) -> None:
    if len(network.layers) != 2 or network.batch != 1:
        raise Refusal("lms has one layer and a batch of 1")
    choices.check_ranges(network.datapath)
    default.check_delay(network)


def variant_roles(options: choices.Choice, inputs: int) -> dict[str, Follows]:
    found = dict(optimizers.COEFFICIENT) if options["leak"] else {}
    if options["normalised"]:
        found["energy"] = Follows(
            "input", doubled=True, more_integer_bits=(inputs + 1).bit_length()
        )
    return found


def counters(network: Network) -> list[str]:
    forward = ["input", "target", "accumulator", "activation"]
    return [*forward, "delta", "scaled_error", "update", "weight"] + ["bias"] * network.bias


def scaled_error(rate: Fraction, word: Quantizer, delta: Fraction) -> Fraction:
    return word(-rate * delta)


def sign(delta: Fraction) -> Fraction:
    return Fraction((delta > 0) - (delta < 0))


def starting_energy(network: Network, word: Quantizer) -> Fraction:
    least = max(exact(network.datapath["epsilon"]), terms.lsb(word.format))
    return datapath.rounded(least + network.bias, network.arithmetic)


def energy(network: Network, inputs: Vector, q: Casts) -> Fraction:
    """E."""
    word = q.named["energy"]
    start = starting_energy(network, word)
    return datapath.fused_mac(start, inputs, inputs, word, q.floating_inputs)


def step_size(network: Network, delta: Fraction, power: Fraction | None, q: Casts) -> Fraction:
    """u, where `power` is E if the filter is normalised."""
    word = q.named["scaled_error"]
    error = Term(sign(delta)) if network.datapath["sign_error"] else terms.of(q.delta, delta)
    if power is None:
        return scaled_error(network.rate, word, error.value)
    above = -terms.of(q.named["rate"], network.rate) * error
    return terms.divide(word, above, terms.of(q.named["energy"], power)).value


def leaked(network: Network, pull: Term, theta: Fraction, part: str, q: Casts) -> Fraction:
    """Δ_raw of one parameter, where `pull` is u·a or u."""
    if leak := network.datapath["leak"]:
        rate = terms.of(q.named["rate"], network.rate)
        pull -= (rate * optimizers.coefficient(leak, q)) * terms.of(getattr(q, part), theta)
    return terms.cast(q.update_of(part), pull).value


def raw_update(network: Network, layer: Layer, errors: Vector, inputs: Vector, q: Casts) -> Layer:
    scaled = [terms.of(q.named["scaled_error"], u) for u in errors]
    features = [terms.of(q.input, a) for a in inputs]
    weight = [
        [leaked(network, u * a, w, "weight", q) for a, w in zip(features, row, strict=True)]
        for u, row in zip(scaled, layer.weight, strict=True)
    ]
    biases = zip(scaled, layer.bias, strict=False)
    return Layer(weight, [leaked(network, u, b, "bias", q) for u, b in biases])


def propose(network: Network, layers: list[Layer], memory: Vector, x: Rows, y: Rows) -> Proposal:
    (q,) = casts = network.casts()
    (only,) = passes = default.forward(network, layers, memory, x, casts)
    targets = datapath.cast_batch(y, q.target)
    sse, loss, delta, _ = default.score_squared_error(network, only, targets, q)
    power = energy(network, only.inputs[0], q) if network.datapath["normalised"] else None
    errors = [step_size(network, unit, power, q) for unit in delta[0]]
    return Proposal(
        casts=casts,
        layers=layers,
        targets=targets,
        passes=passes,
        squared_error=sse,
        loss=loss,
        deltas=[delta],
        gradient=[parts.outer_gradient(network, delta, only.inputs)],
        raw_update=[raw_update(network, layers[0], errors, only.inputs[0], q)],
        own_tensors={"scaled_error": [[errors]], "energy": [[[power]]]},
    )
