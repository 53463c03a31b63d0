"""The families of logged fields, and the panels that a run's log gives for them."""

import fnmatch
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fixloop.reports.study.curves import Array, drawable

_SPREAD = ("max", "p95", "p50", "p05", "min")


@dataclass(frozen=True)
class Family:
    title: str
    unit: str
    fields: tuple[str, ...]
    form: Literal["lines", "log lines", "lines by layer", "strips"] = "lines"
    sparse: bool = False
    """The fields are null between the steps at which they are computed."""

    @property
    def needs_gradient(self) -> bool:
        return self.fields[0].startswith(("curvature", "gradient_", "cosine", "lost_updates"))

    def fields_in(self, log: Mapping[str, Array]) -> list[str]:
        """NAME stands for any of the datapath's counters."""
        return [name for it in self.fields for name in fnmatch.filter(log, it.replace("NAME", "*"))]


def _named(prefix: str, parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}_{part}" for part in parts)


_RADIUS_FIELDS = ("spectral_radius", "throttled_radius")
FAMILIES = (
    Family("Loss and output error", "value", ("loss", "output_error"), "log lines"),
    Family("Curvature proxy C, its average S", "value", ("curvature", "instability"), "log lines"),
    Family("Throttle α", "scale", ("alpha", "alpha_least", "alpha_greatest", "infeasible")),
    Family("Weight norms", "norm", ("weight_norm", "layer_weight_norm"), "log lines"),
    Family("Gradient norms", "norm", ("gradient_norm", "layer_gradient_norm"), "log lines"),
    Family("Update norms", "norm", ("update_norm", "layer_update_norm"), "log lines"),
    Family("Update direction", "cosine (gap: no move)", ("cosine", "budget_cosine")),
    Family("Product gain", "gain", ("gain",), "log lines"),
    Family("Lost updates", "count", ("lost_updates", "active_gradients", "layer_lost_updates")),
    Family("Overflows", "casts in a step", ("overflow_NAME",), "strips"),
    Family("Rail pressure", "share near a rail", ("rail_NAME",), "strips"),
    Family("Hessian", "eigenvalue", ("lambda_max", "hessian_norm"), sparse=True),
    Family("Spectral radius, stable below 1", "radius", _RADIUS_FIELDS, "log lines", sparse=True),
    Family("Activations", "value", _named("activation", _SPREAD), "lines by layer"),
    Family("Gradients", "value", _named("gradient", _SPREAD), "lines by layer"),
)


@dataclass(frozen=True)
class Panel:
    family: Family
    title: str
    lines: dict[str, Array]


def panels(log: Mapping[str, Array]) -> Iterator[Panel]:
    norms = log.get("gradient_norm")
    has_gradient = norms is None or not np.isnan(norms).all()
    for family in (it for it in FAMILIES if has_gradient or not it.needs_gradient):
        logged = {name: drawable(log[name]) for name in family.fields_in(log)}
        if family.form == "lines by layer":
            yield from _by_layer(family, logged)
        elif logged:
            lines = _strips(logged) if family.form == "strips" else _lines(logged)
            yield Panel(family, family.title, dict(lines))


def _by_layer(family: Family, logged: dict[str, Array]) -> Iterator[Panel]:
    for layer in range(max((values.shape[1] for values in logged.values()), default=0)):
        lines = {name.rpartition("_")[2]: values[:, layer] for name, values in logged.items()}
        yield Panel(family, f"{family.title}, layer {layer}", lines)


def _lines(logged: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    for name, values in logged.items():
        if values.ndim == 2:
            yield from ((f"layer {layer}", column) for layer, column in enumerate(values.T))
        elif not _adds_nothing(name, logged):
            yield name, values


def _adds_nothing(name: str, logged: dict[str, Array]) -> bool:
    """Most controllers give one scale to all parameters, and never find a step infeasible."""
    if name in ("alpha_least", "alpha_greatest"):
        return np.array_equal(logged[name], logged["alpha"])
    return name == "infeasible" and not logged[name].any()


def _strips(logged: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    """A strip for each tensor of each layer, leaving out those that stay at zero."""
    for name, values in logged.items():
        for layer in np.flatnonzero(values.any(axis=0)):
            yield f"{name.partition('_')[2]} {layer}", values[:, layer]
