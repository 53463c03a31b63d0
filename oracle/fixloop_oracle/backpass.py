"""BACKPASS-1 to BACKPASS-4: from the output error to δ, g_x and G."""

from fractions import Fraction
from functools import partial

from fixloop_oracle import activations, datapath, formats, terms
from fixloop_oracle.arithmetic import ZERO, Matrix, Vector, transpose
from fixloop_oracle.datapath import Forward
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.network import Casts, Layer, Network


def loss_factor(network: Network) -> Fraction:
    """BACKPASS-1: k. For the cross-entropy it is the k of CLASSIFY-3."""
    if network.loss == "cross_entropy":
        return Fraction(1, 2)
    return Fraction(2, network.layers[-1]) if network.loss == "mse" else Fraction(1)


def output_delta(k: Fraction, delta: Quantizer, output: Fraction, target: Fraction) -> Fraction:
    """BACKPASS-1."""
    error = output - target
    if delta.format in (formats.FLOAT, formats.FLOAT32):
        error = formats.cast(error, formats.FLOAT)
    return delta(k * error)


def activated_output_delta(
    k: Fraction, q: Casts, z: Fraction, a: Fraction, y: Fraction
) -> Fraction:
    """ACTIVATION-3."""
    error = terms.of(q.output, a) - terms.of(q.target, y)
    return terms.divide(q.delta, activations.back(error, z, a, q), terms.fixed(1 / k)).value


def squared_error_delta(network: Network, last: Forward, targets: Matrix, q: Casts) -> Matrix:
    k = loss_factor(network)
    if not q.function:
        return datapath.each(partial(output_delta, k, q.delta), last.activation, targets)
    at_output = partial(activated_output_delta, k, q)
    return datapath.each(at_output, last.activation, last.output, targets)


def is_active(z: Fraction) -> bool:
    """BACKPASS-2: the ReLU's mask."""
    return z.numerator > 0


def pulled_sum(column: Vector, delta: Vector, above: Casts) -> Fraction:
    floating = datapath.any_floating(above.weight, above.delta)
    return datapath.chosen_mac(above, above.accumulator, floating)(ZERO, column, delta)


def pull_back(column: Vector, delta: Vector, above: Casts, below: Casts) -> Fraction:
    """The gradient at one input of a layer, from that input's column of W."""
    return below.delta(pulled_sum(column, delta, above))


def hidden_delta(weight: Matrix, delta: Matrix, z: Matrix, above: Casts, below: Casts) -> Matrix:
    """BACKPASS-2: δ of the layer below `weight`, whose activations are `z`."""
    columns = transpose(weight)
    return [
        [
            pull_back(column, sample_delta, above, below) if is_active(unit) else ZERO
            for column, unit in zip(columns, sample_z, strict=True)
        ]
        for sample_delta, sample_z in zip(delta, z, strict=True)
    ]


def delta_below(
    weight: Matrix, delta: Matrix, passed: Forward, above: Casts, below: Casts
) -> Matrix:
    """ACTIVATION-3: δ of the layer below `weight`, whose forward pass is `passed`."""
    if below.function["name"] == "relu":
        return hidden_delta(weight, delta, passed.activation, above, below)

    def through(total: Fraction, z: Fraction, a: Fraction) -> Fraction:
        pulled = terms.of(above.accumulator, total)
        return terms.cast(below.delta, activations.back(pulled, z, a, below)).value

    sums = [[pulled_sum(column, row, above) for column in transpose(weight)] for row in delta]
    return datapath.each(through, sums, passed.activation, passed.output)


def deltas(
    network: Network, layers: list[Layer], passes: list[Forward], last: Matrix, casts: list[Casts]
) -> list[Matrix]:
    """δ of every layer from that of the `last`. It is empty below the lowest layer that learns."""
    found, lowest = [last], min(network.learning_layers, default=len(layers))
    for above in range(len(layers) - 1, lowest, -1):
        weight, passed = layers[above].weight, passes[above - 1]
        found.insert(0, delta_below(weight, found[0], passed, casts[above], casts[above - 1]))
    return [[] for _ in layers[len(found) :]] + found


def input_gradient(network: Network, weight: Matrix, delta: Matrix) -> Matrix:
    """BACKPASS-3. Its own quantizers keep it out of the step's counts."""
    q = network.casts()[0]
    columns = transpose(weight)
    return [[pull_back(column, sample, q, q) for column in columns] for sample in delta]


def batch_sums(delta: Matrix, inputs: Matrix, bias: bool, q: Casts) -> Layer:
    """BACKPASS-4: the MACs over the samples."""
    floating = q.floating_inputs or datapath.any_floating(q.delta)
    over_samples = partial(datapath.chosen_mac(q, q.batch_accumulator, floating), ZERO)
    units, features, ones = transpose(delta), transpose(inputs), [Fraction(1)] * len(delta)
    return Layer(
        [[over_samples(unit, feature) for feature in features] for unit in units],
        [over_samples(unit, ones) for unit in units] if bias else [],
    )


def batch_mean(total: Fraction, batch: int, gradient: Quantizer) -> Fraction:
    """BACKPASS-4: the division is exact."""
    return gradient(total / batch)
