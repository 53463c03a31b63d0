"""How a new value is rounded into its parameter (clauses ROUNDING-1 to ROUNDING-4)."""

from collections.abc import Collection
from typing import Any, ClassVar

from pydantic import Field

from fixloop.errors import InputError
from fixloop.formats.precision import Precision
from fixloop.learners.choice import Choice, choose
from fixloop.learners.network import Parameter
from fixloop.program.tensor import Tensor

_SIGNED_ROLES = ("fine_weight_update", "fine_bias_update", "weight_residual", "bias_residual")


class WeightRounding(Choice):
    """Plain rounding, and the base of the others."""

    clause: ClassVar[str] = "DATAPATH-8"

    @property
    def fraction_bits(self) -> int:
        """How far below a parameter's LSB its updates count."""
        return 0

    def store(self, parameter: Parameter, value: Tensor) -> Tensor:
        return parameter.layer.assign(parameter, value)


class _Fine(WeightRounding):
    bits: int = Field(8, ge=1, le=24)

    @property
    def fraction_bits(self) -> int:
        return self.bits


class Stochastic(_Fine):
    clause: ClassVar[str] = "ROUNDING-2"

    def store(self, parameter: Parameter, value: Tensor) -> Tensor:
        layer = parameter.layer
        noise = _lsb(parameter) * (layer.random(parameter.shape, self.bits) * 2.0**-self.bits)
        floored = layer.cast(parameter.role, value + noise, rounding="AP_TRN", traced=False)
        return layer.assign(parameter, floored, counter=False)


class Residual(_Fine):
    clause: ClassVar[str] = "ROUNDING-4"

    def store(self, parameter: Parameter, value: Tensor) -> Tensor:
        layer, role = parameter.layer, f"{parameter.name}_residual"
        residual = layer.state(role, parameter.shape, follows=parameter.update_role)
        wanted = value + residual
        new = layer.assign(parameter, wanted)
        dropped = wanted - new  # an LSB or more only after an overflow, which must not wind up
        kept = layer.select(abs(dropped) < _lsb(parameter), dropped, 0)
        layer.assign(residual, layer.cast(role, kept))
        return new


def _lsb(parameter: Parameter) -> Tensor:
    """In the parameter's format, so that sums with it stay in fixed point."""
    layer = parameter.layer
    return layer.recast(parameter, layer.lsb(parameter))


ROUNDINGS: dict[str, type[WeightRounding]] = {
    "plain": WeightRounding,
    "stochastic": Stochastic,
    "residual": Residual,
}
PLAIN = WeightRounding.model_construct(name="plain")


def parse_rounding(spec: Any) -> WeightRounding:
    return choose("weight rounding", ROUNDINGS, spec)


def check_signs(precision: Precision, frozen: Collection[int]) -> None:
    """These roles follow the parameters', which may be unsigned."""
    for layer in (it for it in range(len(precision)) if it not in frozen):
        for role, format in precision[layer].items():
            if role in _SIGNED_ROLES and not (format.is_float or format.signed):
                raise InputError(
                    f"precision: {role} is {format}, which holds nothing negative; "
                    "give that role a signed format"
                )
