"""A setting that is a name with options, such as `optimizer`."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from fixloop.errors import InputError, unknown
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer
from fixloop.settings import Settings

COEFFICIENT = "coefficient"


class Choice(Settings):
    name: str

    @property
    def structure(self) -> dict[str, Any]:
        """The part that shapes the program. The program takes the other options as data."""
        return dict(vars(self))


Chosen = TypeVar("Chosen", bound=Choice)


def choose(kind: str, classes: Mapping[str, type[Chosen]], spec: Any) -> Chosen:
    """Read a name, or a mapping of `name` and options."""
    name, options = name_and_options(dict(spec) if isinstance(spec, Choice) else spec, classes)
    name = known_name(kind, name, classes)
    return classes[name].parse(options | {"name": name}, name)


def name_and_options(
    spec: Any, names: Collection[str], where: str = ""
) -> tuple[Any, dict[str, Any]]:
    options = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    if "name" not in options:
        raise InputError(f"{where}the key 'name' is missing; choose from {', '.join(names)}")
    return options.pop("name"), options


def known_name(kind: str, given: object, names: Collection[str]) -> str:
    """Blanks around it and letter case do not matter."""
    if (name := str(given).strip().lower()) not in names:
        raise InputError(unknown(kind, given, names))
    return name


def declare_coefficient(t: Tracer) -> str:
    """The role of constants such as β = 0.999, for which the rate's format is too coarse."""
    t.role(COEFFICIENT, "rate", fraction_bits=14)
    return COEFFICIENT


def coefficient(t: Tracer, value: Tensor | float) -> Tensor:
    return t.cast(declare_coefficient(t), value, counter=False, traced=False)
