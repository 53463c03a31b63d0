"""A network as kernels see it: one float64 array, and a layers × tensors table that maps it."""

import functools
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fixloop.compiler.lanes import LANES
from fixloop.compiler.record import Floats, Record, Records
from fixloop.formats.casting import Tensor, tensor_fields
from fixloop.formats.fixed import FLOAT, Format
from fixloop.formats.precision import Precision

COUNTERS = (
    "input",
    "target",
    "accumulator",
    "activation",
    "delta",
    "batch_accumulator",
    "gradient",
    "update",
    "weight",
    "bias",
)


class Layer(Record):
    """The tensors of COUNTERS come first, in that order. Batch tensors hold a row a sample."""

    input: Tensor  # a; empty of overflows after the first layer
    target: Tensor
    accumulator: Tensor
    activation: Tensor  # z
    delta: Tensor
    batch_accumulator: Tensor  # this and the next two span W and then b
    gradient: Tensor
    update: Tensor
    weight: Tensor
    bias: Tensor
    raw_update: Tensor
    transposed_weight: Tensor
    initial_sum: Tensor  # Q_acc(b)
    back_accumulator: Tensor
    input_gradient: Tensor
    zeros: Tensor
    one: Tensor
    rate: Tensor  # a format alone
    rail_rate: Tensor  # the same, rounding down
    inputs: int
    outputs: int
    first_parameter: int  # its place in θ
    lost_updates: int
    active_gradients: int


_NAMES = Layer.dtype().names or ()
_TENSOR_COUNT = _NAMES.index("inputs")
# The same table, with each layer's tensors as a row that a loop can run over.
_TENSOR_ROWS = np.dtype(
    (
        np.record,
        {
            "names": ["tensors"],
            "formats": [(Tensor.dtype(), _TENSOR_COUNT)],
            "itemsize": Layer.dtype().itemsize,
            "aligned": True,
        },
    )
)
_PARAMETER_ARRAYS = ("theta", "gradient", "raw_update", "update", "batch_accumulator")


class Network(NamedTuple):
    memory: Floats
    layers: Records  # of Layer
    rows: Records  # the same table: rows[layer].tensors[n] is the layer's nth Tensor
    batch: int
    theta: Floats  # these three are stretches of `memory`
    gradient: Floats
    raw_update: Floats
    scratch: Floats  # twice the size of any tensor


def build_network(sizes: tuple[int, ...], bias: bool, batch: int, precision: Precision) -> Network:
    plan = _plan(sizes, bias, batch, precision)
    padded = np.zeros(plan.memory_size + LANES)
    memory = padded[-padded.ctypes.data // 8 % LANES :]  # starts on a cache line
    memory[plan.one] = 1
    layers = np.frombuffer(bytearray(plan.table), Layer.dtype())
    theta, gradient, raw_update = (memory[at : at + plan.parameters] for at in plan.starts[:3])
    rows = layers.view(_TENSOR_ROWS)
    scratch = np.empty(2 * max(plan.parameters, batch * max(sizes)))
    return Network(memory, layers, rows, batch, theta, gradient, raw_update, scratch)


def values_of(network: Network, layer: int, name: str) -> Floats:
    """A flat view of one tensor."""
    tensor = network.layers[name][layer]
    return network.memory[tensor["start"] : tensor["start"] + tensor["length"]]


class _Plan:
    """Hands out stretches of the array, and keeps the table that results."""

    def __init__(self, sizes: tuple[int, ...], bias: bool, batch: int, precision: Precision):
        counts = [outputs * (inputs + bias) for inputs, outputs in pairwise(sizes)]
        self.bias, self.batch, self.parameters, self.memory_size = bias, batch, sum(counts), 0
        self.starts = [self._reserve(self.parameters) for _ in _PARAMETER_ARRAYS]
        self.zeros, self.one = self._reserve(max(sizes)), self._reserve(1)
        rows = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            formats = precision[index]
            if index:
                formats["input"] = precision[index - 1]["activation"]
            offset = sum(counts[:index])
            tensors = {
                **self._batch_tensors(formats, inputs, outputs, index, index == len(counts) - 1),
                **self._parameter_tensors(formats, inputs, outputs, offset),
                **self._constants(formats["rate"]),
            }
            rows.append(
                (*(tensors[n] for n in _NAMES[:_TENSOR_COUNT]), inputs, outputs, offset, 0, 0)
            )
        table = np.array(rows, Layer.dtype())
        table["one"]["peak"] = 1
        self.table = table.tobytes()

    def _reserve(self, size: int) -> int:
        start = self.memory_size
        self.memory_size += -(-size // LANES) * LANES
        return start

    def _tensor(self, own: Format, size: int, counter: str = "", start: int = -1) -> Any:
        place = self._reserve(size) if start < 0 else start
        return tensor_fields(own, place, size, COUNTERS.index(counter) if counter else -1)

    def _batch_tensors(
        self, formats: dict[str, Format], inputs: int, outputs: int, index: int, last: bool
    ) -> dict[str, Any]:
        entering, leaving = self.batch * inputs, self.batch * outputs
        # The first layer's backward sums serve only g_x, which is never counted.
        backward = "accumulator" if index else ""
        return {
            "input": self._tensor(formats["input"], entering, "input"),
            "target": self._tensor(formats["target"], leaving * last, "target"),
            "accumulator": self._tensor(formats["accumulator"], leaving, "accumulator"),
            "activation": self._tensor(formats["activation"], leaving, "activation"),
            "delta": self._tensor(formats["gradient"], leaving, "delta"),
            "back_accumulator": self._tensor(formats["accumulator"], entering, backward),
            "input_gradient": self._tensor(formats["gradient"], 0 if index else entering),
        }

    def _parameter_tensors(
        self, formats: dict[str, Format], inputs: int, outputs: int, offset: int
    ) -> dict[str, Any]:
        weights, biases = outputs * inputs, outputs * self.bias
        size = weights + biases
        theta, gradient, raw_update, update, sums = (start + offset for start in self.starts)
        return {
            "weight": self._tensor(formats["weight"], weights, "weight", theta),
            "bias": self._tensor(formats["bias"], biases, "bias", theta + weights),
            "gradient": self._tensor(formats["gradient"], size, "gradient", gradient),
            "raw_update": self._tensor(formats["update"], size, "update", raw_update),
            "update": self._tensor(formats["update"], size, "update", update),
            "batch_accumulator": self._tensor(
                formats["batch_accumulator"], size, "batch_accumulator", sums
            ),
            "transposed_weight": self._tensor(formats["weight"], weights),
            "initial_sum": self._tensor(
                formats["accumulator"], biases, "accumulator", -1 if biases else self.zeros
            ),
        }

    def _constants(self, rate: Format) -> dict[str, Any]:
        rounding_down = Format(rate.width, rate.integer, rate.signed, "AP_TRN", rate.overflow)
        return {
            "zeros": tensor_fields(FLOAT, self.zeros),
            "one": tensor_fields(Format(1, 1, signed=False), self.one),
            "rate": tensor_fields(rate),
            "rail_rate": tensor_fields(rounding_down),
        }


_plan = functools.lru_cache(maxsize=256)(_Plan)
