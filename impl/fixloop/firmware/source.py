"""The C++ of one run: the static training step and test bench, and the generated config.h."""

import math
from importlib.resources import files
from itertools import pairwise, product

from jinja2 import StrictUndefined, Template

from fixloop.engine.inputs import long_word
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.hardware.design import Design
from fixloop.firmware.job import Job, theta_parts
from fixloop.formats.roles import NETWORK_ROLES
from fixloop.formats.roles import STANDARD_ROLES as ROLES

LAYER_ROLES = tuple(role for role in ROLES if role not in NETWORK_ROLES)

# The law in training.h that gives each controller's α. A rail comes with the setting `gain_norm`.
LAWS = {
    "none": "CONSTANT",
    "dynamic_global_throttle": "THROTTLE",
    "global_static_kappa_scale": "CONSTANT",
    "loose_kappa_plus_throttle": "THROTTLE",
    "streaming_throttle": "STREAMING",
}
CONSTANTS = ("ema", "epsilon", "beta", "alpha_min", "k_max", "chi", "polyak")

_CPP = files(__package__) / "cpp"


def obstacle(loop: Loop) -> str | None:
    """What keeps training.h from running `loop` in every bit, if anything does."""
    if loop.controller.name not in LAWS:
        return f"the controller {loop.controller.name!r} has no C++; choose from {', '.join(LAWS)}"
    for layer, role in product(range(len(loop.precision)), ROLES):
        if loop.precision[layer][role].is_float and role != "rate":
            return (
                f"the role {role!r} of layer {layer} is float; "
                "C++ on ap_fixed needs a fixed-point format for every role but 'rate'"
            )
    return long_word(loop.precision)


def cpp_sources(design: Design, job: Job, export: str) -> dict[str, str]:
    """File names and their text, for a job whose controller has its defaults resolved."""
    loop = job.loop
    if cause := obstacle(loop):
        raise InputError(cause)
    shapes = enumerate(pairwise(loop.layers))
    config = Template(
        _read("config.h.jinja"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    ).render(
        name=job.name,
        loss=loop.loss,
        batch=loop.batch,
        bias=loop.bias,
        learning_rate=loop.learning_rate,
        rate_exponent=math.frexp(loop.learning_rate)[1],
        formats=loop.precision[0],
        layers=[(inputs, outputs, loop.precision[layer]) for layer, (inputs, outputs) in shapes],
        layer_roles=LAYER_ROLES,
        controller=loop.controller.model_dump(),
        law=LAWS[loop.controller.name],
        constants=CONSTANTS,
        phases=[(len(phase.x), phase.steps) for phase in job.phases],
        every=1,
        export=export,
        scaling=job.scaling,
        theta_lsb=[format.lsb for _, format in theta_parts(loop, job.theta)],
    )
    return {"config.h": config, "training.h": _read("training.h"), "bench.cpp": _read("bench.cpp")}


def _read(name: str) -> str:
    return (_CPP / name).read_text(encoding="utf-8")
