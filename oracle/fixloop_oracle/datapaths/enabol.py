"""FIRMWARE-3: ENABOL. "Line n" is that of the clause, and `h` casts to `gradient_accum_t`."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice

from fixloop_oracle import activations, backpass, datapath, formats, precision
from fixloop_oracle.arithmetic import ZERO, Matrix, Refusal, Vector, exact, flatten, transpose
from fixloop_oracle.datapath import Forward, each, each_parameter
from fixloop_oracle.datapaths import parts
from fixloop_oracle.datapaths.parts import AbsentBias, Committed, Datapath, Proposal, Rows, Scaled
from fixloop_oracle.formats import Fixed, Quantizer
from fixloop_oracle.network import Casts, Layer, Network
from fixloop_oracle.precision import Follows

HIDDEN = ("relu_masked", "relu", "linear")
ROLES = {
    "input_t": Follows("input"),
    "weight_t": Follows("weight"),
    "bias_t": Follows("bias"),
    "accum_t": Follows("accumulator"),
    "result_t": Follows("activation"),
    "relu_t": Follows("result_t"),
    "loss_t": Follows("result_t", doubled=True),
    "grad_in_t": Follows("gradient"),
    "gradient_accum_t": Follows("batch_accumulator"),
    "weight_grad_t": Follows("gradient"),
    "bias_grad_t": Follows("gradient"),
    "raw_update_t": Follows("update"),
    "update_t": Follows("update"),
    "learning_rate_t": Follows("rate"),
    "alpha_t": Follows("rate"),
    "absent_bias_t": Follows(formats.parse_format("ap_uint<1>")),
    **precision.CONTROLLER_ROLES["enabol_table"],
}
STAND_INS = {
    "input": "input_t",
    "target": "result_t",
    "accumulator": "accum_t",
    "activation": "result_t",
    "delta": "grad_in_t",
    "batch_accumulator": "gradient_accum_t",
    "update": "update_t",
    "weight": "weight_t",
    "bias": "bias_t",
    "rate": "alpha_t",
}
TENSORS = {
    "input": "input_t",
    "target": "result_t",
    "accumulator": "accum_t",
    "activation": "result_t",
    "sample_loss": "loss_t",
    "delta": "grad_in_t",
    "weight_gradient": "weight_grad_t",
    "bias_gradient": "bias_grad_t",
    "raw_weight_update": "raw_update_t",
    "raw_bias_update": "raw_update_t",
    "weight_update": "update_t",
    "bias_update": "update_t",
    "weight": "weight_t",
    "bias": "bias_t",
}


def declare() -> Datapath:
    return Datapath(
        losses=("half_sse",),
        options={"hidden": "relu_masked"},
        roles=ROLES,
        stand_ins=STAND_INS,
        learning_rate_role="learning_rate_t",
        check=check,
        counters=counters,
        tensors=lambda is_last: TENSORS,
        start=start,
        forward=forward,
        propose=propose,
        commit=commit,
    )


def check(network: Network) -> None:
    if network.batch.bit_count() != 1:
        raise Refusal(f"enabol's batch is a power of two, not {network.batch}")
    if network.datapath["hidden"] not in HIDDEN:
        raise Refusal(f"hidden is one of {HIDDEN}, not {network.datapath['hidden']!r}")


def counters(network: Network) -> list[str]:
    has_relu = len(network.layers) > 2 and network.datapath["hidden"] != "linear"
    return [
        *("input_t", "accum_t", "result_t"),
        *["relu_t"] * has_relu,
        *("loss_t", "grad_in_t", "gradient_accum_t", "weight_grad_t", "bias_grad_t"),
        *("raw_update_t", "update_t", "weight_t", "bias_t" if network.bias else "absent_bias_t"),
    ]


def start(network: Network) -> Vector:
    """Without biases: b, the b before the last step, and the last step's gradient of b."""
    return [] if network.bias else [ZERO] * (3 * sum(network.layers[1:]))


def recall(network: Network, memory: Vector) -> list[list[Vector]]:
    """Those three, each by layer."""
    values = iter(memory)
    return [[list(islice(values, units)) for units in network.layers[1:]] for _ in range(3)]


def through_binary32(network: Network, rows: Rows, word: Quantizer) -> Matrix:
    """Line 1."""
    return [[word(datapath.single(network, exact(value))) for value in row] for row in rows]


def next_inputs(network: Network, z: Matrix, q: Casts) -> Matrix:
    if network.datapath["hidden"] == "linear":
        return z
    return each(q.named["relu_t"], each(activations.relu, z))


def forward(
    network: Network, layers: list[Layer], memory: Vector, x: Rows, casts: list[Casts]
) -> list[Forward]:
    """Line 2."""
    if not network.bias:
        layers = list(map(Layer, (layer.weight for layer in layers), recall(network, memory)[0]))
    passes = [datapath.dense(layers[0], through_binary32(network, x, casts[0].input), casts[0])]
    for layer, below, q in zip(layers[1:], casts, casts[1:], strict=False):
        passes.append(datapath.dense(layer, next_inputs(network, passes[-1].activation, below), q))
    return passes


def floored_quotient(value: Fraction, divisor: int, word: Quantizer) -> Fraction:
    """T↓(value / divisor), for a value of T. It cannot overflow."""
    format = word.format
    floored = replace(format, rounding="AP_TRN") if isinstance(format, Fixed) else format
    return formats.cast(value / divisor, floored)


def output_error(loss_t: Quantizer, output: Fraction, target: Fraction) -> Fraction:
    """Line 3: e."""
    return loss_t(loss_t(output) - loss_t(target))


def sample_loss(errors: Vector, loss_t: Quantizer) -> Fraction:
    """Line 3."""
    loss = ZERO
    for error in errors:
        loss = loss_t(loss + floored_quotient(loss_t(error * error), 2, loss_t))
    return loss


def hidden_delta(weight: Matrix, delta: Matrix, h: Quantizer, below: Casts) -> Matrix:
    """Line 4 before its mask, from H(δ)."""
    columns = transpose(each(h, weight))
    sums = [[datapath.fused_mac(ZERO, column, sample, h) for column in columns] for sample in delta]
    return each(below.delta, sums)


def masked(network: Network, delta: Matrix, z: Matrix) -> Matrix:
    if network.datapath["hidden"] != "relu_masked":
        return delta
    return each(lambda value, unit: value if backpass.is_active(unit) else ZERO, delta, z)


def batch_sums(delta: Matrix, inputs: Matrix, h: Quantizer) -> Layer:
    """Line 5, from H(δ)."""
    units, features = transpose(delta), transpose(each(h, inputs))
    return Layer(
        [[datapath.fused_mac(ZERO, unit, feature, h) for feature in features] for unit in units],
        [datapath.fused_mac(ZERO, unit, [Fraction(1)] * len(unit), h) for unit in units],
    )


def batch_mean(sums: Layer, batch: int, q: Casts) -> Layer:
    """Line 6."""
    mean = each_parameter(partial(floored_quotient, divisor=batch, word=q.batch_accumulator), sums)
    weight_grad_t, bias_grad_t = q.named["weight_grad_t"], q.named["bias_grad_t"]
    return Layer(each(weight_grad_t, mean.weight), list(map(bias_grad_t, mean.bias)))


def backward(
    network: Network, layers: list[Layer], passes: list[Forward], errors: Matrix, casts: list[Casts]
) -> tuple[list[Matrix], list[Layer]]:
    """δ and G of every layer, first layer first. G has a part for b even without biases."""
    deltas, gradient = [each(casts[-1].delta, errors)], list[Layer]()
    for layer in reversed(range(len(layers))):
        q, h = casts[layer], casts[layer].batch_accumulator
        delta = each(h, deltas[0])
        gradient.insert(0, batch_mean(batch_sums(delta, passes[layer].inputs, h), network.batch, q))
        if layer > 0:
            unmasked = hidden_delta(layers[layer].weight, delta, h, casts[layer - 1])
            deltas.insert(0, masked(network, unmasked, passes[layer - 1].activation))
    return deltas, gradient


def raw_update(rate: Fraction, gradient: Layer, q: Casts) -> Layer:
    """Line 7."""
    descend = partial(datapath.raw_update, rate, update=q.named["raw_update_t"])
    return each_parameter(descend, gradient)


def set_biases_aside(network: Network, proposal: Proposal, memory: Vector) -> Proposal:
    """In a network without biases, b is no part of θ or G."""
    value, previous_value, previous_gradient = recall(network, memory)
    gradient = [layer.bias for layer in proposal.gradient]
    raw = [layer.bias for layer in proposal.raw_update]
    absent = map(AbsentBias, value, previous_value, gradient, previous_gradient, raw)
    return replace(
        proposal,
        gradient=[Layer(layer.weight, []) for layer in proposal.gradient],
        raw_update=[Layer(layer.weight, []) for layer in proposal.raw_update],
        absent_biases=list(absent),
    )


def propose(network: Network, layers: list[Layer], memory: Vector, x: Rows, y: Rows) -> Proposal:
    casts, arithmetic = network.casts(), network.arithmetic
    passes = forward(network, layers, memory, x, casts)
    outputs, targets = passes[-1].activation, through_binary32(network, y, casts[-1].target)
    errors = each(partial(output_error, casts[-1].named["loss_t"]), outputs, targets)
    losses = [sample_loss(sample, casts[-1].named["loss_t"]) for sample in errors]
    deltas, gradient = backward(network, layers, passes, errors, casts)
    rectified = [*(above.inputs for above in passes[1:]), []]
    proposal = Proposal(
        casts=casts,
        layers=layers,
        targets=targets,
        passes=passes,
        squared_error=datapath.squared_error(network, outputs, targets),
        loss=arithmetic.total(arithmetic.numbers(losses)) / network.batch,
        deltas=deltas,
        gradient=gradient,
        raw_update=list(map(partial(raw_update, network.rate), gradient, casts)),
        own_tensors={"sample_loss": [*[None] * (len(layers) - 1), losses]},
        also_pressed={"relu_t": rectified} if "relu_t" in counters(network) else {},
    )
    return proposal if network.bias else set_biases_aside(network, proposal, memory)


def new_absent_bias(bias: AbsentBias, scale: Fraction, q: Casts) -> Vector:
    """Line 8."""
    updates = [datapath.scaled_update(scale, raw, q.update) for raw in bias.raw_update]
    return [q.named["absent_bias_t"](b + u) for b, u in zip(bias.value, updates, strict=True)]


def commit(network: Network, proposal: Proposal, scaled: Scaled, memory: Vector) -> Committed:
    absent = proposal.absent_biases
    pairs = zip(absent, proposal.casts, strict=False)
    kept = [new_absent_bias(bias, scaled.shared_scale, q) for bias, q in pairs]
    kept += [bias.value for bias in absent] + [bias.gradient for bias in absent]
    return parts.add_updates(network, proposal, scaled, flatten(kept))
