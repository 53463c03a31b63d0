"""How large α must be for an update to register (`useful` in clause MARGIN-2)."""

import numpy as np

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import LANES, first, load, spread, widen, widest
from fixloop.compiler.record import Floats
from fixloop.formats.network import Network


@kernel
def least_useful_alpha(network: Network) -> float:
    """The least α of the rate format at which an update reaches its parameter's quantum.

    Infinite if Δ_raw is all zero.
    """
    useful = np.inf
    for layer in network.layers:
        start = layer.first_parameter
        for tensor in (layer.weight, layer.bias):
            largest = _largest_magnitude(network.raw_update[start : start + tensor.length])
            if largest:
                useful = min(useful, max(tensor.lsb, layer.update.lsb) / largest)
            start += tensor.length
    rate = network.layers[0].rate
    return np.ceil(useful * rate.scale) * rate.lsb if rate.lsb else useful


@inline
def _largest_magnitude(values: Floats) -> float:
    peak = spread(0.0)
    for i in range(0, len(values), LANES):
        peak = widen(peak, load(values, i, first(len(values) - i)))
    return widest(peak)
