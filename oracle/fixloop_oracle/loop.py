"""From a run's settings to its network: formats, η and the datapath's options, all checked."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Self

from fixloop_oracle import additions, choices, formats, shift_registers
from fixloop_oracle import precision as precisions
from fixloop_oracle.arithmetic import BINARY64, REAL, Refusal
from fixloop_oracle.choices import Choices, Setting, chosen, with_name
from fixloop_oracle.datapaths import table
from fixloop_oracle.datapaths.parts import Datapath
from fixloop_oracle.formats import Format
from fixloop_oracle.network import COUNTERS, Casts, Layer, Network, pack

__all__ = ["COUNTERS", "Casts", "Layer", "Loop", "pack"]


class Loop(Network):
    @classmethod
    def build(
        cls,
        *,
        layers: Sequence[int],
        learning_rate: float,
        bias: bool = True,
        loss: str | None = None,
        batch: int = 1,
        precision: str | Mapping[str, Any] = "float",
        controller: str | Mapping[str, Any] = "none",
        datapath: str | Mapping[str, Any] = "default",
        activation: Setting | Sequence[Setting] = "relu",
        output_activation: Setting | None = None,
        optimizer: Setting = "sgd",
        frozen: Sequence[int] = (),
        weight_rounding: Setting = "plain",
        schedule: Setting = "constant",
        seed: int = 0,
        real: bool = False,
    ) -> Self:
        """With `real`, nothing is cast and all arithmetic keeps 60 digits."""
        if len(layers) < 2 or min(layers) < 1 or batch < 1:
            raise Refusal("a run needs a layer, and positive sizes")
        settings, options = with_name(controller), table.resolve(with_name(datapath))
        design = table.datapaths()[options["name"]]
        loss = chosen_loss(loss, design)
        parts = Choices(
            choices.activations(activation, output_activation, len(layers) - 1),
            chosen(optimizer, choices.OPTIMIZERS),
            choices.frozen_layers(frozen, len(layers) - 1),
            chosen(weight_rounding, choices.WEIGHT_ROUNDINGS),
            chosen(schedule, choices.SCHEDULES),
        )
        if unused := parts.changed() - set(design.uses):
            raise Refusal(f"the datapath {options['name']} has no setting {min(unused)}")
        own_roles = additions.roles(parts, design, options, layers, bias, loss, precision)
        own_roles |= precisions.CONTROLLER_ROLES.get(settings.get("name"), {})
        if settings.get("name") == shift_registers.LAW:
            summed = shift_registers.summed_roles(options, own_roles)
            own_roles |= shift_registers.roles(layers, batch, parts.frozen, summed)
        roles = precisions.resolve(precision, len(layers) - 1, own_roles)
        if real:
            roles = [dict.fromkeys(layer, formats.UNCAST) for layer in roles]
        loop = cls(
            layers=list(layers),
            bias=bias,
            loss=loss,
            batch=batch,
            rate=cast_learning_rate(learning_rate, roles[0][design.learning_rate_role]),
            precision=roles,
            controller=settings,
            arithmetic=REAL if real else BINARY64,
            learning_rate=learning_rate,
            datapath=options,
            stand_ins=design.stand_ins,
            choices=parts,
            seed=seed,
        )
        if formats.cast(1, loop.rate_format) != 1:
            raise Refusal(f"the rate format {loop.rate_format} cannot hold 1")
        design.check(loop)
        additions.check(loop)
        return loop

    @property
    def design(self) -> Datapath:
        return table.datapaths()[self.datapath["name"]]


def chosen_loss(loss: str | None, design: Datapath) -> str:
    if loss is None:
        return design.losses[0]
    if loss not in design.losses:
        raise Refusal(f"unknown loss {loss!r}: this datapath has {' and '.join(design.losses)}")
    return loss


def cast_learning_rate(learning_rate: float, format: Format) -> Fraction:
    """DATAPATH-6: η after its cast."""
    rate = formats.cast(learning_rate, format)
    if learning_rate <= 0 or rate == 0 or formats.overflows(learning_rate, format):
        raise Refusal(f"the learning rate {learning_rate} is not a positive value of {format}")
    return rate
