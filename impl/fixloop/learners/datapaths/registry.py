"""The built-in datapaths, and how the setting `datapath` is read."""

import functools
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fixloop.errors import InputError, unknown
from fixloop.learners.choice import known_name, name_and_options
from fixloop.learners.datapaths import default, eclair, enabol, lms
from fixloop.learners.outline import Datapath
from fixloop.learners.users_code import pointing_at_users_line
from fixloop.program.storing import program_from_dict
from fixloop.settings import Settings

DATAPATHS: dict[str, tuple[Callable[..., None], type[Settings]]] = {
    "default": (default.step, default.DefaultOptions),
    "enabol": (enabol.step, enabol.EnabolOptions),
    "eclair": (eclair.step, eclair.EclairOptions),
    "lms": (lms.step, lms.LmsOptions),
}


def parse_datapath(spec: Any) -> Datapath:
    """Read a name, "file.py:function", a function, or a mapping of one of those and options."""
    if isinstance(spec, Datapath):
        return spec
    name, options = name_and_options(spec, DATAPATHS, "datapath: ")
    if "program" in options:
        return Datapath(str(name), options, stored=program_from_dict(options.pop("program")))
    if callable(name):
        label = f"function {getattr(name, '__name__', type(name).__name__)}"
        return Datapath(label, options, functools.partial(name, **options))
    if isinstance(name, str) and ".py" in name:
        return Datapath(name, options, functools.partial(_from_file(name), **options))
    return _built_in("default" if name is None else name, options)


def _built_in(given: object, options: dict[str, Any]) -> Datapath:
    name = known_name("datapath", given, [*DATAPATHS, "file.py:function"])
    step, settings = DATAPATHS[name]
    parsed = settings.parse(options, f"datapath {name}")
    traced = functools.partial(step, options=parsed)
    return Datapath(name, parsed.model_dump(), traced, is_built_in=True)


def _from_file(spec: str) -> Callable[..., None]:
    file, _, function = spec.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"datapath {spec}: name the function too, as in {spec}:step")
    if not Path(file).is_file():
        raise InputError(f"datapath: {file}: no such file")
    with pointing_at_users_line(f"datapath {spec}"):
        names = runpy.run_path(file)
    functions = {key: it for key, it in names.items() if callable(it) and key[0] != "_"}
    if not functions:
        raise InputError(f"datapath: {file}: defines no function")
    if function not in functions:
        raise InputError(f"datapath: {file}: {unknown('function', function, functions)}")
    found: Callable[..., None] = functions[function]
    return found
