"""The tests that a mutant faces. Uncompiled code is slow, so the likeliest killers come first."""

_UNIT_TESTS = ("train", "edges", "quantize", "custom_controllers")

# The step's own modules face all of these.
_CORE = ["backpass", "edges", "logs", "single_casts", "datapath", "formats", "train"]
_CORE += ["curvature", "cosine", "rails"]
_FIRST = {
    "arrays": ["quantize", "train"],
    "casting": ["formats"],
    "curvature": ["curvature"],
    "datapath": ["datapath", "clipping"],
    "elementwise": ["datapath"],
    "exact": ["single_casts", "datapath"],
    "fixed": ["edges", "formats", "quantize"],
    "inputs": ["edges", "train"],
    "learner": ["edges", "logs", "train", "custom_controllers", "hessian"],
    "logs": ["logs", "cosine", "clipping"],
    "loop": ["edges", "train", "streaming", "hessian"],
    "precision": ["edges", "datapath", "train"],
    "tensors": ["backpass", "datapath"],
    "step": ["logs", "clipping", "streaming", "margin", "custom_controllers"],
}

# Other tests never reach the code of these modules.
_ONLY = {
    "clipping": ["clipping", "train"],
    "custom": ["custom_controllers"],
    "dead_zone": ["margin", "streaming"],
    "dispatch": ["throttle", "rails", "train", "controllers"],
    "gain": ["rails"],
    "hessian": ["hessian", "edges", "train"],
    "law": ["throttle", "train", "custom_controllers", "controllers"],
    "margin": ["margin", "train"],
    "observer": ["gate", "gate_controller"],
    "percentiles": ["logs"],
    "python_driver": ["custom_controllers"],
    "quantize": ["quantize", "edges", "formats"],
    "rails": ["rails", "train"],
    "starting": ["edges", "train"],
    "streaming": ["streaming", "train"],
    "throttle": ["throttle", "train"],
}


def _folder(topic: str) -> str:
    if topic in _UNIT_TESTS:
        return "engine"
    return f"fixloop_conformance/{'experiments' if topic.startswith('gate') else 'core'}"


def _files(topics: list[str]) -> list[str]:
    return [f"tests/{_folder(topic)}/test_{topic}.py" for topic in dict.fromkeys(topics)]


def killers(module: str) -> list[str]:
    return _files(_ONLY.get(module) or _FIRST.get(module, []) + _CORE)


EVERY_KILLER = _files(
    [topic for row in (_CORE, *_FIRST.values(), *_ONLY.values()) for topic in row]
)
