"""Bit-exact simulation and verification of fixed-point online learning."""

from importlib import import_module
from typing import Any

# Public names load on first use, so that `fixloop --help` does not wait for Numba.
_HOMES = {
    "InputError": "errors",
    "quantize": "formats.quantize",
    "train": "ablation.training",
    "Run": "ablation.run",
    "load": "ablation.store",
    "sweep": "ablation.sweep",
    "size": "ablation.sizing.rounds",
    "Controller": "controllers.custom",
    "Gate": "gate.gate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fixloop' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fixloop.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
