"""The streaming throttle's limits in fixed point, with α a power of two (SHIFT-1 and SHIFT-2)."""

import math
from typing import Any

from pydantic import Field

from fixloop.errors import InputError
from fixloop.learners.controllers.law import ControllerSettings, Law, Scale
from fixloop.learners.controllers.power_of_two import PowerOfTwo, halved
from fixloop.learners.network import Layer
from fixloop.learners.observation import Seen, layer_output
from fixloop.program.tensor import Operand, Tensor
from fixloop.program.tracing import Tracer

_RATIO, _STIFFNESS = "delta_ratio", "stiffness"
_LONGEST_SHIFT = 64
_BELOW_ALL = -300  # stands for log₂ 0


class ShiftSettings(ControllerSettings):
    chi: float = Field(1.8, ge=1 / 64, le=64)
    polyak: float = Field(0.8, ge=1 / 64, le=64)


def shift_throttle(t: Tracer, settings: Any, seen: Seen) -> list[Scale]:
    t.role(_RATIO, "ap_ufixed<16,10,AP_TRN,AP_SAT>", network=True)
    t.role(_STIFFNESS, "ap_ufixed<26,16,AP_TRN,AP_SAT>", network=True)
    registers = _Registers(t, seen)
    if seen.batch == 1:  # G is an outer product, so both limits bound the same sum
        limit = t.smaller(settings.chi, settings.polyak / 2)
        halvings = registers.halvings_for_curvature(limit)
    else:
        curvature = registers.halvings_for_curvature(settings.chi)
        descent = registers.halvings_for_descent(settings.polyak)
        halvings = {layer: t.larger(curvature[layer], descent[layer]) for layer in curvature}
    scales = {layer: PowerOfTwo(t, it) for layer, it in halvings.items()}
    return [scales[it.layer] for it in seen.learning]


class _Registers:
    """Both sides of each limit are multiplied by D_last / 2^s, which lies in [1, 2)."""

    def __init__(self, t: Tracer, seen: Seen) -> None:
        self._t, self._seen = t, seen
        self._layers = [seen.layers[n] for n in seen.learning_layers]
        last = seen.layers[-1]
        deltas = {
            layer: self._energy(layer, "delta_energy", [layer.tensor("delta")])
            for layer in dict.fromkeys([*self._layers, last])
        }
        self._scale = t.leading_one(deltas[last])
        self._ratios = {
            layer: layer.cast(_RATIO, self._normalised(energy, 0), pressed=False)
            for layer, energy in deltas.items()
        }
        self._ratios[last] = t.larger(self._ratios[last], 1)

    def halvings_for_curvature(self, limit: Tensor) -> dict[Layer, Tensor]:
        seen, demands = self._seen, {}
        mantissa, exponent = _split(seen.loss_factor * len(self._layers) / seen.batch)
        for layer in self._layers:
            energy = self._input_energy(layer) + seen.batch * layer.has_bias
            scaled = self._stiffness(seen.exact_rate * 2.0**exponent * energy)
            demands[layer] = self._stiffness(scaled * self._ratios[layer])
        return self._halvings("stiffness", demands, limit / mantissa)

    def halvings_for_descent(self, limit: Tensor) -> dict[Layer, Tensor]:
        seen, demands = self._seen, {}
        mantissa, exponent = _split(2 * seen.loss_factor * seen.batch * len(self._layers))
        for layer in self._layers:
            gradients = [it.gradient for it in seen.learning if it.layer is layer]
            energy = self._energy(layer, "gradient_energy", gradients)
            demands[layer] = self._stiffness(seen.exact_rate * self._normalised(energy, exponent))
        return self._halvings("descent", demands, limit / mantissa)

    def _halvings(
        self, name: str, demands: dict[Layer, Tensor], limit: Tensor
    ) -> dict[Layer, Tensor]:
        """The fewest that bring each layer's demand down to the limit."""
        t, halvings = self._t, {}
        constant = t.cast(_STIFFNESS, limit, traced=False, counter=False)
        allowed = self._stiffness(constant * self._ratios[self._seen.layers[-1]])
        for layer, demand in demands.items():
            layer.name(name, demand, pressed=False)
            gap = t.leading_one(demand) - t.leading_one(allowed, _BELOW_ALL)
            one_more = halved(t, demand, gap) > allowed
            halvings[layer] = t.select(demand > allowed, gap + one_more, 0)
        return halvings

    def _stiffness(self, value: Operand) -> Tensor:
        return self._t.cast(_STIFFNESS, value, traced=False)

    def _normalised(self, energy: Tensor, exponent: int) -> Tensor:
        return self._t.shift(energy, exponent - self._scale, -_LONGEST_SHIFT, _LONGEST_SHIFT)

    def _input_energy(self, layer: Layer) -> Tensor:
        index = self._seen.layers.index(layer)
        if index == 0:
            return self._energy(layer, "input_energy", [layer.tensor("input")])
        below = self._seen.layers[index - 1]
        return self._energy(below, "activation_energy", [layer_output(below)])

    def _energy(self, layer: Layer, name: str, tensors: list[Tensor]) -> Tensor:
        """Σ v², in a role that is wide enough for it unless the user narrows that."""
        leader = layer.role_of(tensors[0])
        if leader is None:
            raise InputError(f"shift_throttle needs a role for what {name} sums; cast that first")
        terms = _most_terms(self._seen)[name]
        layer.role(name, leader, doubled=True, integer_bits=(terms - 1).bit_length())
        total = layer.constant(0)
        for tensor in tensors:
            total = layer.sum(name, tensor**2, start=total, traced=False)
        return layer.name(name, total, pressed=False)


def _most_terms(seen: Seen) -> dict[str, int]:
    """In any layer's sum, as all layers share a role's default format."""
    widths = [it.outputs for it in seen.layers]
    return {
        "input_energy": seen.batch * seen.layers[0].inputs,
        "activation_energy": seen.batch * max(widths[:-1], default=1),
        "delta_energy": seen.batch * max(widths),
        "gradient_energy": max((it.inputs + 1) * it.outputs for it in seen.layers),
    }


def _split(value: float) -> tuple[float, int]:
    """Into a mantissa in [1, 2) and a power of two, which costs hardware nothing."""
    mantissa, exponent = math.frexp(value)
    return 2 * mantissa, exponent - 1


SHIFT_THROTTLE = Law(
    ShiftSettings, shift_throttle, "SHIFT-2", assumes_gradient_step=True, logs_least=True
)
