"""The C++ of one run: the static training step and test bench, and the generated config.h."""

import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import pairwise
from typing import Any

from jinja2 import StrictUndefined, Template

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.fixed import Format
from fixloop.formats.precision import ROLES

NETWORK_ROLES = ("input", "target", "rate")
LAYER_ROLES = tuple(role for role in ROLES if role not in NETWORK_ROLES)

# The law in training.h that gives each controller's α. A rail comes with the setting `gain_norm`.
LAWS = {
    "none": "CONSTANT",
    "dynamic_global_throttle": "THROTTLE",
    "global_static_kappa_scale": "CONSTANT",
    "loose_kappa_plus_throttle": "THROTTLE",
}
CONSTANTS = ("ema", "epsilon", "beta", "alpha_min", "k_max")

_CPP = files(__package__) / "cpp"


def check_exportable(loop: Loop) -> None:
    """Refuse, by name, what training.h cannot run in every bit."""
    if loop.controller.name not in LAWS:
        raise InputError(
            f"the controller {loop.controller.name!r} has no C++; choose from {', '.join(LAWS)}"
        )
    for layer in range(len(loop.layers) - 1):
        for role in ROLES:
            if role != "rate" and loop.precision[layer][role].is_float:
                raise InputError(
                    f"the role {role!r} of layer {layer} is float; "
                    "C++ on ap_fixed needs a fixed-point format for every role but 'rate'"
                )


def parameter_formats(loop: Loop) -> list[Format]:
    """The format of each tensor of θ, in order."""
    roles = ("weight", "bias") if loop.bias else ("weight",)
    return [loop.precision[layer][role] for layer in range(len(loop.layers) - 1) for role in roles]


def cpp_sources(
    loop: Loop,
    controller: Mapping[str, Any],
    phases: Sequence[tuple[int, int]],
    name: str = "run",
    every: int = 1,
) -> dict[str, str]:
    """File names and their text. `controller` has its defaults resolved; a phase is rows, steps."""
    check_exportable(loop)
    shapes = enumerate(pairwise(loop.layers))
    config = Template(
        _read("config.h.jinja"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    ).render(
        name=name,
        loss=loop.loss,
        batch=loop.batch,
        bias=loop.bias,
        learning_rate=loop.learning_rate,
        rate_exponent=math.frexp(loop.learning_rate)[1],
        formats=loop.precision[0],
        layers=[(inputs, outputs, loop.precision[layer]) for layer, (inputs, outputs) in shapes],
        layer_roles=LAYER_ROLES,
        controller=controller,
        law=LAWS[loop.controller.name],
        constants=CONSTANTS,
        phases=phases,
        every=every,
        theta_lsb=[fmt.lsb for fmt in parameter_formats(loop)],
    )
    return {"config.h": config, "training.h": _read("training.h"), "bench.cpp": _read("bench.cpp")}


def _read(name: str) -> str:
    return (_CPP / name).read_text(encoding="utf-8")
