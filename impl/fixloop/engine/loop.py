"""Everything about a run but its data and its starting θ, checked once."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.fixed import FLOAT, Format
from fixloop.formats.precision import Precision
from fixloop.formats.quantize import cast_number
from fixloop.learners.classification import CROSS_ENTROPY
from fixloop.learners.controllers.law import ControllerSettings
from fixloop.learners.controllers.registry import parse_controller
from fixloop.learners.datapaths.lms import LmsOptions
from fixloop.learners.datapaths.registry import parse_datapath
from fixloop.learners.observation import loss_factor
from fixloop.learners.outline import Outline
from fixloop.learners.rounding import check_signs
from fixloop.learners.settings import NOTABLE_RATE_CHANGE, LearnerSettings, as_plain
from fixloop.learners.tracing import premises_of, trace, trace_for
from fixloop.program.program import Program
from fixloop.program.storing import program_as_dict

MAX_LAYERS = 64
MAX_PARAMETERS = 2_000_000
MAX_BATCH_VALUES = 20_000_000  # batch × the sum of the layer sizes
MAX_STEP_PRODUCTS = 1_000_000_000  # batch × parameters
_MOST_RECENT = 64
_SCALARS = frozenset({str, int, float, bool, type(None)})


class Loop(Outline):
    """Its fields are those of LearnerSettings, with these read or added."""

    loss: str  # type: ignore[assignment]
    precision: Precision
    program: Program
    rate: float  # η after its cast, before any schedule
    seed: int = 0  # of the program's random bits

    @staticmethod
    def build(*, seed: int = 0, **settings: Any) -> "Loop":
        """From the keys of LearnerSettings. Plain data that was seen lately is not read again."""
        key = repr((seed, settings)) if _is_plain([seed, *settings.values()]) else None
        loop = _recent.get(key) or Loop._read(seed, settings)
        if key and loop.datapath.is_built_in:  # a user's file may change
            if len(_recent) >= _MOST_RECENT:
                _recent.clear()
            _recent[key] = loop
        return loop

    @staticmethod
    def _read(seed: int, settings: dict[str, Any]) -> "Loop":
        given = LearnerSettings.parse(settings)
        _check_size(given)
        read = {
            "controller": parse_controller(given.controller),
            "datapath": parse_datapath(given.datapath),
        }
        untraced = _BLANK.replaced(**vars(given) | read, seed=_checked_seed(seed))
        return untraced._bound(*trace_for(untraced, given.precision))

    def with_precision(self, precision: Any) -> "Loop":
        """In other formats, which is quicker than building it anew."""
        return self._bound(*trace_for(self, precision, self.program))

    def with_seed(self, seed: int) -> "Loop":
        return self.replaced(seed=_checked_seed(seed))

    def replaced(self, **fields: Any) -> "Loop":
        """A copy with these fields. Nothing is checked or traced again."""
        return self.model_copy(update=fields)

    def _bound(self, program: Program, precision: Precision) -> "Loop":
        if self.weight_rounding.fraction_bits:
            check_signs(precision, self.frozen)
        rate = _checked_rate(self.learning_rate, self.controller, program, precision)
        loss = program.about["loss"]
        return self.replaced(program=program, precision=precision, rate=rate, loss=loss)

    @property
    def parameter_count(self) -> int:
        return _parameter_count(self.layers, self.bias)

    @property
    def loss_factor(self) -> float:
        """k in δ = k·(ŷ − y)."""
        return loss_factor(self.loss, self.layers[-1])

    @property
    def effective_rate(self) -> float:
        """What multiplies the loss's gradient: a datapath may put a gain in the place of k."""
        gain: float = self.datapath.options.get("feedback_gain", self.loss_factor)
        return gain / self.loss_factor * self.rate

    @property
    def roles(self) -> list[str]:
        """The roles that some tensor of this network has."""
        return self.program.used_roles

    @property
    def numbers(self) -> dict[str, Any]:
        """The settings that the program takes as data, besides the controller's."""
        numbers = {"learning_rate": self.learning_rate}
        for key in ("optimizer", "schedule"):
            options = vars(getattr(self, key)).items()
            numbers |= {f"{key}.{option}": it for option, it in options if option != "name"}
        return numbers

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
    def has_known_hessian(self) -> bool:
        """Whether its settings leave that network and its squared error as they are."""
        altered = self.variations.keys() & {"activation", "output_activation", "frozen"}
        return not altered and self.loss != CROSS_ENTROPY

    @property
    def takes_gradient_steps(self) -> bool:
        """Whether each step is −η·G with one η, as the radii of HESSIAN-2 assume."""
        if self.datapath.name == "lms" and not LmsOptions(**self.datapath.options).is_gradient_step:
            return False
        return not self.variations.keys() & {"optimizer", "schedule"}

    @property
    def is_random(self) -> bool:
        """Whether `seed` has any effect."""
        return _is_random(self.program)

    @property
    def has_input_gradient(self) -> bool:
        return self.datapath.name == "default"

    @property
    def input_gradient_program(self) -> Program:
        """Its output is that of BACKPASS-3."""
        outline = self.replaced(controller=parse_controller("none"), frozen=())
        premises = premises_of(self.program)._replace(input_gradient=True)
        return _only_input_gradient(trace(outline, premises))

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
            **{key: as_plain(it) for key, it in self.variations.items()},
            **({"seed": self.seed} if self.is_random else {}),
        }


_BLANK = Loop.model_construct()  # type: ignore[call-arg]
_recent: dict[str | None, Loop] = {}


class _Formats(tuple[Format, ...]):
    """Keeps its hash, as it is the key of several caches in each run."""

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(tuple(self))


@functools.lru_cache(maxsize=1024)
def _formats(program: Program, precision: Precision) -> tuple[Format, ...]:
    return _Formats(program.formats(precision))


@functools.lru_cache(maxsize=1024)
def _has_floating_role(program: Program, precision: Precision) -> bool:
    roles = [role for role in program.used_roles if program.roles.standard_role(role) != "rate"]
    return any(precision[layer][role].is_float for layer in range(len(precision)) for role in roles)


@functools.lru_cache(maxsize=256)
def _is_random(program: Program) -> bool:
    return any(node.op == "random" for node in program.nodes)


def _is_plain(values: Iterable[Any], depth: int = 5) -> bool:
    """Whether their text says all about them."""
    for value in values:
        if (kind := type(value)) not in _SCALARS:
            if kind not in (dict, list, tuple) or not depth:
                return False
            if not _is_plain([*value, *value.values()] if kind is dict else value, depth - 1):
                return False
    return True


def _checked_seed(seed: object) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r:.60}")
    return int(seed) % 2**32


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
