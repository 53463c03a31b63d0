"""Rails, which rescale parameters after the update (clauses RAIL-2 to RAIL-4)."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PositiveFloat

from fixloop.compiler.jit import entry, inline, kernel
from fixloop.compiler.lanes import first, greatest, load, spread, store
from fixloop.compiler.record import Floats
from fixloop.controllers.gain import (
    SPECTRAL,
    GainNorm,
    Lines,
    absolute_sum,
    columns_of,
    gain_of,
    largest_sum,
    rows_of,
)
from fixloop.controllers.law import ControllerSettings, Law, Start
from fixloop.controllers.throttle import ThrottleSettings, throttle
from fixloop.errors import InputError
from fixloop.formats.casting import cast_any
from fixloop.formats.elementwise import cast_product, cast_scaled, route
from fixloop.formats.network import Layer, Network


class GlobalRailSettings(ControllerSettings):
    headroom: ClassVar[float] = 1.5
    k_max: PositiveFloat | None = None
    gain_norm: GainNorm = "row_l1"

    def resolved(self, start: Start) -> Self:
        limit = self.k_max
        if limit is None:
            gain, _ = _measure(start.network, self.gain_norm == "spectral")
            limit = _usable("k_max", self.headroom * gain)
        return super().resolved(start).model_copy(update={"k_max": limit})


class LooseRailSettings(GlobalRailSettings, ThrottleSettings):
    headroom: ClassVar[float] = 4.0


class ProjectionSettings(ControllerSettings):
    kappa: PositiveFloat | list[PositiveFloat] | None = None

    def resolved(self, start: Start) -> Self:
        layer_count = len(start.network.layers)
        if self.kappa is None:
            _, sums = _measure(start.network, spectral=False)
            limits = [_usable("kappa", 1.5 * largest) for largest in sums]
        else:
            limits = self.kappa if isinstance(self.kappa, list) else [self.kappa] * layer_count
        if len(limits) != layer_count:
            raise InputError(f"controller: kappa has {len(limits)} values for {layer_count} layers")
        return self.model_copy(update={"kappa": limits})

    def layer_limits(self) -> list[float]:
        return self.kappa if isinstance(self.kappa, list) else []


def _usable(name: str, limit: float) -> float:
    if not 0 < limit < np.inf:
        raise InputError(
            f"controller: the starting weights make the default {name} {limit:g}; "
            f"give {name} explicitly"
        )
    return limit


def _measure(network: Network, spectral: bool) -> tuple[float, list[float]]:
    """The gain, and each layer's largest row or column sum."""
    sums = np.empty(len(network.layers))
    return float(_measure_into(network, spectral, sums)), sums.tolist()


@entry
def _measure_into(network: Network, spectral: bool, sums: Floats) -> float:
    for index, layer in enumerate(network.layers):
        rows, columns = rows_of(layer), columns_of(layer)
        sums[index] = max(largest_sum(network.memory, rows), largest_sum(network.memory, columns))
    return gain_of(network, spectral)


@inline
def _rounded_down(scale: float, layer: Layer) -> float:
    return greatest(cast_any(spread(scale), layer.rail_rate))


@kernel
def global_rail(settings: Any, network: Network, limits: Floats) -> None:
    gain = gain_of(network, settings.gain_norm == SPECTRAL)
    if gain > settings.k_max:
        root = (settings.k_max / gain) ** (1 / len(network.layers))
        for layer in network.layers:
            scale = _rounded_down(root, layer)
            cast_scaled(network.memory, layer.weight, scale, layer.rate.lsb, layer.weight)
            cast_scaled(network.memory, layer.bias, scale, layer.rate.lsb, layer.bias)


@kernel
def projection(settings: Any, network: Network, limits: Floats) -> None:
    for index, layer in enumerate(network.layers):
        _project(network.memory, layer, rows_of(layer), limits[index])
        _project(network.memory, layer, columns_of(layer), limits[index])


@kernel
def _project(memory: Floats, layer: Layer, lines: Lines, kappa: float) -> None:
    """No weight grows, so the tensor's peak still bounds it."""
    weight, one_lane = layer.weight, first(1)
    way = route(weight.peak, weight.lsb * layer.rate.lsb, 1.0, weight)
    for line in range(lines.lines):
        total = absolute_sum(memory, lines, line)
        if total > kappa:
            scale = spread(_rounded_down(kappa / total, layer))
            for i in range(lines.length):
                at = lines.start + line * lines.line_stride + i * lines.stride
                scaled = cast_product(load(memory, at, one_lane), scale, way, weight)
                store(memory, at, one_lane, scaled)


GLOBAL_STATIC_KAPPA_SCALE = Law(GlobalRailSettings, rail=global_rail)
LOOSE_KAPPA_PLUS_THROTTLE = Law(LooseRailSettings, throttle, global_rail)
LEGACY_ROW_COL_PROJECTION = Law(ProjectionSettings, rail=projection)
