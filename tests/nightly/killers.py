"""The tests that a mutant faces, by its place in the product. The likeliest killers come first."""

from pathlib import PurePath

_CONFORMANCE = "tests/fixloop_conformance"


def _core(*topics: str) -> list[str]:
    return [f"{_CONFORMANCE}/core/test_{topic}.py" for topic in topics]


def _engine(*topics: str) -> list[str]:
    return [f"tests/engine/test_{topic}.py" for topic in topics]


def _learners(*topics: str) -> list[str]:
    return [f"tests/learners/test_{topic}.py" for topic in topics]


def _program(*topics: str) -> list[str]:
    return [f"tests/program/test_{topic}.py" for topic in topics]


_GATE = [f"{_CONFORMANCE}/experiments/test_gate{end}.py" for end in ("_controller", "")]
_SETTINGS = _engine("recording", "edges", "train") + _learners(
    "settings", "users_datapaths", "predict"
)
_PROGRAMS = _core("program") + _engine("proofs")
# The quick profile draws two programs for each primitive, which leaves many of them untried.
_MORE_PROGRAMS = [f"{_core('program')[0]} --conform-profile=default --conform-seed=1"]
_PRIMITIVES = [f"{_engine('primitives')[0]} -m nightly"]
_NARROWING = [_engine("narrowing")[0] + option for option in ("", " -m nightly")]
_CASTS = _engine("rounding_down", "merging", "inverting") + _NARROWING
_COMPILED_RUNS = _core("back_ends") + _PRIMITIVES + _engine("compilation")

# A module faces its own row, then that of its package, and so on outward.
_KILLERS = {
    "formats/precision": _SETTINGS,
    "formats/roles": _SETTINGS,
    "formats": _core("formats") + _engine("spellings", "quantize") + _SETTINGS + _core("firmware"),
    "program/evaluation": _program("tracing"),
    "program/exact": _program("tracing"),
    "program/functions": _core("rounding", "rails"),
    "program/primitives": _program("nodes"),
    "program/program": _program("tracing", "storing") + _SETTINGS,
    "program/ranges": _program("ranges"),
    "program/storing": _program("storing") + _learners("users_datapaths"),
    "program/tensor": _program("tracing") + _SETTINGS,
    "program/tracing": _program("tracing") + _SETTINGS,
    "program": _PROGRAMS
    + _SETTINGS
    + _core("activations", "firmware")
    + _PRIMITIVES
    + _MORE_PROGRAMS,
    "engine/choosing": _engine("choosing", "compilation"),
    "engine/codegen/accumulating": _engine("watching"),
    "engine/codegen/axes": _engine("axes"),
    "engine/codegen/batches": _engine("batches"),
    "engine/codegen/directing": _CASTS,
    "engine/codegen/guessing": _engine("guessing"),
    "engine/codegen/inverting": _engine("inverting"),
    "engine/codegen/merging": _engine("merging"),
    "engine/codegen/jacobi": _PRIMITIVES,
    "engine/codegen/narrowing": _NARROWING + _engine("shortcuts") + _PRIMITIVES,
    "engine/codegen/numbers": _CASTS + _engine("proofs"),
    "engine/codegen/products": _engine("watching") + _PRIMITIVES,
    "engine/codegen/rounding": _CASTS,
    "engine/codegen/shuffling": _PRIMITIVES,
    "engine/codegen": _engine("shortcuts", "batches", "watching")
    + _PROGRAMS
    + _CASTS
    + _COMPILED_RUNS
    + _MORE_PROGRAMS,
    "engine/eigenvalues": _engine("eigenvalues") + _core("hessian"),
    "engine/executor": _engine("choosing", "narrowing") + _PROGRAMS + _COMPILED_RUNS,
    "engine/figures": _engine("recording") + _core("logs", "cosine", "curvature"),
    "engine/hessian": _core("hessian", "activations", "classification", "logs"),
    "engine/hessian_log": _engine("recording") + _core("hessian", "logs"),
    "engine/learner": _SETTINGS + _core("logs", "controllers") + _engine("compilation"),
    "engine/logs": _engine("recording", "train") + _core("logs"),
    "engine/loop": _SETTINGS + _core("datapath"),
    "engine/machine_code": _engine("threads") + _PROGRAMS + _COMPILED_RUNS,
    "engine/pacing": _engine("pacing"),
    "engine/python_controller": _engine("custom_controllers"),
    "engine/ranking": _engine("ranking"),
    "engine/work": _PROGRAMS,
    "engine": _SETTINGS + _engine("outputs") + _core("edges"),
    "learners/activations": _core("activations"),
    "learners/classification": _core("classification") + _learners("learning"),
    "learners/controllers/clipping": _core("clipping"),
    "learners/controllers/custom": _engine("custom_controllers"),
    "learners/controllers/dead_zone": _core("margin", "streaming"),
    "learners/controllers/enabol_table": _core("firmware"),
    "learners/controllers/gain": _core("rails"),
    "learners/controllers/margin": _core("margin"),
    "learners/controllers/observer": _GATE,
    "learners/controllers/power_of_two": _core("shift"),
    "learners/controllers/rails": _core("rails"),
    "learners/controllers/shift": _core("shift"),
    "learners/controllers/streaming": _core("streaming"),
    "learners/controllers": _core("throttle", "controllers"),
    "learners/datapaths/default": _core("backpass", "datapath", "single_casts"),
    "learners/datapaths/lms": _core("filters"),
    "learners/datapaths": _core("firmware"),
    "learners/network": _core("backpass", "optimizers", "firmware"),
    "learners/observation": _core("curvature", "controllers", "firmware", "streaming", "shift"),
    "learners/optimizers": _core("optimizers") + _learners("learning"),
    "learners/rounding": _core("rounding"),
    "learners/schedules": _core("optimizers"),
    "learners/step": _SETTINGS + _core("optimizers", "rounding", "rails", "firmware"),
    "learners": _learners("limits") + _SETTINGS,
}
PLACES = tuple(_KILLERS)
PACKAGES = tuple(place for place in PLACES if "/" not in place)
EVERY_KILLER = list(dict.fromkeys(killer for row in _KILLERS.values() for killer in row))


def killers(module: PurePath) -> list[str]:
    """Each is some arguments of pytest. `module` is relative to the product."""
    rows = (
        _KILLERS.get(place.as_posix(), []) for place in (module.with_suffix(""), *module.parents)
    )
    return list(dict.fromkeys(killer for row in rows for killer in row))
