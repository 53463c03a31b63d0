"""BACKPASS-1 to BACKPASS-4: from the output error to δ, g_x and G."""

from fractions import Fraction
from functools import partial

from fixloop_oracle import datapath, formats
from fixloop_oracle.arithmetic import ZERO, Matrix, Vector, transpose
from fixloop_oracle.datapath import Forward
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.network import Casts, Layer, Network


def loss_factor(network: Network) -> Fraction:
    """BACKPASS-1: k."""
    return Fraction(2, network.layers[-1]) if network.loss == "mse" else Fraction(1)


def output_delta(k: Fraction, delta: Quantizer, output: Fraction, target: Fraction) -> Fraction:
    """BACKPASS-1."""
    error = output - target
    if delta.format in (formats.FLOAT, formats.FLOAT32):
        error = formats.cast(error, formats.FLOAT)
    return delta(k * error)


def is_active(z: Fraction) -> bool:
    """BACKPASS-2: the ReLU's mask."""
    return z.numerator > 0


def pull_back(column: Vector, delta: Vector, above: Casts, below: Casts) -> Fraction:
    """The gradient at one input of a layer, from that input's column of W."""
    floating = datapath.any_floating(above.weight, above.delta)
    return below.delta(datapath.chosen_mac(above, above.accumulator, floating)(ZERO, column, delta))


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


def deltas(
    network: Network,
    layers: list[Layer],
    passes: list[Forward],
    targets: Matrix,
    casts: list[Casts],
) -> list[Matrix]:
    """δ of every layer, first layer first."""
    at_output = partial(output_delta, loss_factor(network), casts[-1].delta)
    found = [datapath.each(at_output, passes[-1].activation, targets)]
    for above in range(len(layers) - 1, 0, -1):
        weight, z = layers[above].weight, passes[above - 1].activation
        found.insert(0, hidden_delta(weight, found[0], z, casts[above], casts[above - 1]))
    return found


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
