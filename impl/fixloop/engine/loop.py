"""Everything about a run but its data and its starting θ, checked once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.fixed import FLOAT, Format
from fixloop.formats.precision import Precision
from fixloop.formats.quantize import cast_number
from fixloop.learners.controllers.law import ControllerSettings
from fixloop.learners.controllers.registry import law_of, parse_controller
from fixloop.learners.datapaths.registry import Datapath, parse_datapath
from fixloop.learners.observation import loss_factor
from fixloop.learners.settings import NOTABLE_RATE_CHANGE, LearnerSettings
from fixloop.learners.step import Outline
from fixloop.learners.tracing import trace
from fixloop.program.program import Program
from fixloop.program.storing import program_as_dict

MAX_LAYERS = 64
MAX_PARAMETERS = 2_000_000
MAX_BATCH_VALUES = 20_000_000  # batch × the sum of the layer sizes
MAX_STEP_PRODUCTS = 1_000_000_000  # batch × parameters


@dataclass(frozen=True)
class Loop:
    layers: tuple[int, ...]
    bias: bool
    loss: str
    learning_rate: float
    batch: int
    precision: Precision
    controller: ControllerSettings
    datapath: Datapath
    program: Program
    rate: float  # η after its cast
    seed: int = 0  # of the program's random bits

    @staticmethod
    def build(**settings: Any) -> "Loop":
        """From the keys of LearnerSettings."""
        given = LearnerSettings.parse(settings)
        _check_size(given)
        controller, path = parse_controller(given.controller), parse_datapath(given.datapath)
        outline = Outline(
            given.layers, given.bias, given.batch, given.loss, law_of(controller), controller
        )
        program = trace(path, outline)
        formats = Precision.resolve(given.precision, len(given.layers) - 1, program.roles)
        rate = _checked_rate(given.learning_rate, controller, program, formats)
        checked: dict[str, Any] = {
            "loss": program.about["loss"],
            "precision": formats,
            "controller": controller,
            "datapath": path,
        }
        return Loop(**vars(given) | checked, program=program, rate=rate)

    def with_precision(self, precision: Any) -> "Loop":
        """The same program in other formats, which is quicker than building it anew."""
        formats = Precision.resolve(precision, len(self.precision), self.program.roles)
        rate = _checked_rate(self.learning_rate, self.controller, self.program, formats)
        return replace(self, precision=formats, rate=rate)

    @property
    def parameter_count(self) -> int:
        return _parameter_count(self.layers, self.bias)

    @property
    def loss_factor(self) -> float:
        """k in δ = k·(ŷ − y)."""
        return loss_factor(self.loss, self.layers[-1])

    @property
    def roles(self) -> list[str]:
        """The roles that some tensor of this network has."""
        return self.program.used_roles

    @property
    def numbers(self) -> dict[str, Any]:
        """The settings that the program takes as data, besides the controller's."""
        return {"learning_rate": self.learning_rate}

    @property
    def formats(self) -> tuple[Format, ...]:
        """The format of each word of the program."""
        return _formats(self.program, self.precision)

    def formats_for(self, program: Program) -> tuple[Format, ...]:
        """The same for a program that was made from this one."""
        return _formats(program, self.precision)

    def format_of(self, node: int) -> Format:
        return self.program.format_of(node, self.formats)

    @property
    def has_floating_role(self) -> bool:
        """Rates aside."""
        return _has_floating_role(self.program, self.precision)

    @property
    def is_relu_network(self) -> bool:
        """Whether, casts aside, it descends the loss of the dense ReLU network of HESSIAN-1."""
        return self.datapath.is_built_in and self.datapath.options.get("hidden") != "linear"

    @property
    def has_input_gradient(self) -> bool:
        return self.datapath.name == "default"

    @property
    def input_gradient_program(self) -> Program:
        """Its output is that of BACKPASS-3."""
        none = parse_controller("none")
        outline = Outline(self.layers, self.bias, self.batch, self.loss, law_of(none), none, True)
        return _only_input_gradient(trace(self.datapath, outline))

    @property
    def rate_remark(self) -> str | None:
        """What to tell the user if its cast moves η notably."""
        if abs(self.rate - self.learning_rate) <= NOTABLE_RATE_CHANGE * self.learning_rate:
            return None
        return self.rate_change

    @property
    def rate_change(self) -> str:
        format = self.format_of(self.program.marks["rate"][0])
        return f"the learning rate {self.learning_rate:g} becomes {self.rate:.4g} in {format}"

    def unpack(self, theta: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's W (out × in) and b (empty without biases)."""
        parts, start = [], 0
        for inputs, outputs in pairwise(self.layers):
            middle = start + outputs * inputs
            end = middle + outputs * self.bias
            parts.append((theta[start:middle].reshape(outputs, inputs), theta[middle:end]))
            start = end
        return parts

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON: the keywords of `build`. A user's datapath comes with its program."""
        stored = {} if self.datapath.is_built_in else {"program": program_as_dict(self.program)}
        return {
            "layers": list(self.layers),
            "bias": self.bias,
            "loss": self.loss,
            "learning_rate": self.learning_rate,
            "batch": self.batch,
            "precision": self.precision.as_dict(),
            "controller": self.controller.model_dump(exclude_none=True),
            "datapath": self.datapath.as_dict() | stored,
        }


_formats = functools.lru_cache(maxsize=1024)(Program.formats)


@functools.lru_cache(maxsize=1024)
def _has_floating_role(program: Program, precision: Precision) -> bool:
    roles = [role for role in program.used_roles if program.roles.standard_role(role) != "rate"]
    return any(precision[layer][role].is_float for layer in range(len(precision)) for role in roles)


@functools.lru_cache(maxsize=64)
def _only_input_gradient(program: Program) -> Program:
    wanted = program.marks["input_gradient"]
    marks = {"output": wanted, "theta": program.marks["theta"]}
    whole = replace(program, marks=marks, tensors=(), counted=())
    return whole.keeping(whole.needed_by([*wanted, *marks["theta"]], through_states=False))


def _parameter_count(layers: Sequence[int], bias: bool) -> int:
    return sum(outputs * (inputs + bias) for inputs, outputs in pairwise(layers))


def _check_size(given: LearnerSettings) -> None:
    parameters = _parameter_count(given.layers, given.bias)
    for what, size, limit, remedy in (
        ("layers", len(given.layers) - 1, MAX_LAYERS, "fewer layers"),
        ("parameters", parameters, MAX_PARAMETERS, "narrower layers"),
        ("batch × units", given.batch * sum(given.layers), MAX_BATCH_VALUES, "a smaller batch"),
        ("batch × parameters", given.batch * parameters, MAX_STEP_PRODUCTS, "a smaller batch"),
    ):
        if size > limit:
            raise InputError(f"{what}: {size:,} is over the limit of {limit:,}; use {remedy}")


def _checked_rate(
    learning_rate: float, controller: ControllerSettings, program: Program, precision: Precision
) -> float:
    """η after its cast (DATAPATH-6)."""
    formats = _formats(program, precision)
    rate, scale = (
        program.format_of(program.marks[key][0], formats) if key in program.marks else FLOAT
        for key in ("rate", "full_scale")
    )
    cast, overflowed = cast_number(learning_rate, rate)
    if not scale.holds(1):
        raise InputError(f"precision: the rate format {scale} cannot hold 1, the unthrottled α")
    if overflowed or cast == np.inf:
        raise InputError(f"learning_rate {learning_rate} overflows the rate format {rate}")
    if not cast:
        raise InputError(f"learning_rate {learning_rate} rounds to zero in the rate format {rate}")
    controller.check_rate(scale)
    return cast
