"""The tests that a mutant faces, by its place in the product. The likeliest killers come first."""

from pathlib import PurePath

_CONFORMANCE = "tests/fixloop_conformance"


def _core(*topics: str) -> list[str]:
    return [f"{_CONFORMANCE}/core/test_{topic}.py" for topic in topics]


def _unit(*topics: str) -> list[str]:
    return [f"tests/engine/test_{topic}.py" for topic in topics]


_PROGRAMS = _unit("proofs") + _core("program", "back_ends")
_RUNS = _unit("train", "edges") + _core("datapath", "backpass", "logs", "edges", "single_casts")
_GATE = [f"{_CONFORMANCE}/experiments/test_gate{end}.py" for end in ("_controller", "")]

# A module faces its own row, then that of its package, and so on outward.
_KILLERS = {
    "formats": _core("formats") + _unit("quantize", "spellings") + _RUNS + _core("firmware"),
    "program": _PROGRAMS + _RUNS + _core("firmware"),
    "engine/codegen": _PROGRAMS,
    "engine/figures": _core("logs", "cosine"),
    "engine/eigenvalues": _unit("eigenvalues"),
    "engine/hessian": _core("hessian"),
    "engine/hessian_log": _core("hessian"),
    "engine/python_controller": _unit("custom_controllers"),
    "engine/ranking": _unit("ranking"),
    "engine": _RUNS + _PROGRAMS + _unit("outputs", "compilation"),
    "learners/controllers/clipping": _core("clipping"),
    "learners/controllers/custom": _unit("custom_controllers"),
    "learners/controllers/dead_zone": _core("margin", "streaming"),
    "learners/controllers/gain": _core("rails"),
    "learners/controllers/margin": _core("margin"),
    "learners/controllers/observer": _GATE,
    "learners/controllers/rails": _core("rails"),
    "learners/controllers/streaming": _core("streaming"),
    "learners/controllers": _core("throttle", "controllers"),
    "learners": _core("firmware", "curvature") + _RUNS,
}
PACKAGES = tuple(place for place in _KILLERS if "/" not in place)


def killers(module: PurePath, core_files: list[str]) -> list[str]:
    """`module` is relative to the product. What survives its rows faces all of `core_files`."""
    places = (module.with_suffix(""), *module.parents)
    own = [file for place in places for file in _KILLERS.get(place.as_posix(), [])]
    return list(dict.fromkeys(own + core_files))


EVERY_KILLER = list(dict.fromkeys(file for row in _KILLERS.values() for file in row))
