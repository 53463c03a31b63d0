"""What a sweep's results depend on. A folder is resumed only if none of it has changed."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from fixloop.errors import InputError
from fixloop.storage.digests import digest
from fixloop.studies.axes import is_python_controller
from fixloop.studies.cell import Cell
from fixloop.studies.datapaths import is_users
from fixloop.studies.plan import outline
from fixloop.studies.study import Study
from fixloop.studies.trials import Engine

# The oracle counts, because it can be the engine.
_DISTRIBUTION = ("fixloop", "fixloop_oracle")
_NOT_TRACED = ("learning_rate", "drift", "steps", "pretraining", "log")
# The code up to a comment. Strings are matched whole, so that a # inside one starts none.
_CODE_AND_COMMENT = re.compile(
    r"""((?:[^#"']++|(\"\"\"|'''|"|')(?:\\.|[^\\][^\\"']*+)*?\2|["'])*+)(?:#[^\n]*)?""", re.DOTALL
)


def identity(study: Study, engine: Engine) -> dict[str, Any]:
    data = dict.fromkeys(cell.file.digest for cell in study.whole().samples() if cell.file)
    models = dict.fromkeys(cell.model_digest for cell in study.whole().samples())
    return {
        **study.as_dict(),
        "the keys changed": sorted(study.changes),
        "the order of the axes": [axis.name for axis in study.axes],
        "the data's digest": list(data),
        "the model's digest": list(filter(None, models)),
        "the datapath's program": _users_programs(study),
        "the engine": getattr(engine, "__name__", type(engine).__name__),
        "the digest of fixloop's code": code_digest(),
        "NumPy's version": np.__version__,  # its random streams may change between releases
    }


def _users_programs(study: Study) -> str | None:
    """A digest of what users' datapaths trace to, in every run. An edit shows in it."""
    if not any(is_users(cell.settings.get("datapath")) for cell in study.whole().samples()):
        return None
    digests: dict[str, str] = {}
    for cell in study.whole().cells():
        shaping = repr([it for it in cell.settings.items() if it[0] not in _NOT_TRACED])
        if not digests.get(shaping) and is_users(cell.settings.get("datapath")):
            digests[shaping] = _program_digest(cell)
    return digest(*sorted(set(digests.values())))[:16]


def _program_digest(cell: Cell) -> str:
    try:
        program = outline(cell.recipe, cell.file)[0].program
    except InputError:  # such a run fails, and is tried again on resuming
        return ""
    names = [tensor.place for tensor in program.tensors]
    return digest(program.digest, repr((program.words, program.roles, names)))


def runs_users_code(study: Study, engine: Engine) -> bool:
    """Such code may have been edited since an earlier sweep, and no digest would show it."""
    own_engine = engine.__module__.partition(".")[0] in _DISTRIBUTION
    controllers = (cell.recipe.controller for cell in study.whole().samples())
    return not own_engine or any(map(is_python_controller, controllers))


@cache
def code_digest() -> str:
    """A fingerprint of every module of fixloop, wherever it is installed."""
    return digest(*(package_digest(Path(str(files(name)))) for name in _DISTRIBUTION))[:16]


def package_digest(folder: Path) -> str:
    """Comments and empty lines do not count."""
    modules = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*.py"))
    return digest(*modules, *(_bare((folder / name).read_text("utf-8")) for name in modules))


def _bare(source: str) -> str:
    if "#" in source:
        source = "".join(code for code, _ in _CODE_AND_COMMENT.findall(source))
    return "\n".join(filter(None, map(str.rstrip, source.split("\n")))) + "\0"
