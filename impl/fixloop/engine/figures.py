"""The figures of a log, traced onto the end of a learner's program (LOG-2 to LOG-4, COSINE).

They find what they measure by its standard name. A figure whose tensor is missing is null.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from fixloop.learners.controllers.gain import gain_of
from fixloop.learners.optimizers import UNDERFLOW
from fixloop.program.program import Program
from fixloop.program.tensor import Operand, Tensor
from fixloop.program.tracing import Draft, Tracer

LOG = "log."  # starts the mark of each field
SORTED = "sorted."  # starts the mark of tensors whose percentiles are taken
_VECTOR = 8


class _Moved(NamedTuple):
    """A weight or bias tensor through one step."""

    layer: int
    old: Tensor
    new: Tensor
    gradient: Tensor | None
    raw_update: Tensor | None
    update: Tensor | None
    scale: Tensor | None

    @property
    def lost(self) -> Tensor | None:
        return None if self.gradient is None else (self.gradient != 0) & (self.new == self.old)


@functools.lru_cache(maxsize=256)
def with_figures(program: Program, full: bool, floating: bool) -> Program:
    """`floating` says that a role is floating, so that a gradient may come to be tiny."""
    figures = _Figures(program, floating)
    figures.mark_basic()
    figures.count_underflows()
    if full:
        figures.mark_full()
    return figures.t.draft.finish()


def limit_names(word: int) -> tuple[str, str]:
    """The settings at and beyond which a value of this word presses on a rail."""
    return f"pressing.low.{word}", f"pressing.high.{word}"


class _Figures:
    def __init__(self, program: Program, floating: bool) -> None:
        self._program, self.t = program, Tracer(Draft(program))
        self._layers = [Tracer(self.t.draft, n) for n in range(len(program.about["layers"]) - 1)]
        self._moved = [self._parameter(node) for node in program.marks["theta"]]
        self._zoom = self._zoom_for_tiny_gradients() if floating else None

    def _parameter(self, node: int) -> _Moved:
        options, old = self._program.nodes[node].options, Tensor(self.t.draft.graph, node)
        layer, name = self._layers[options["layer"]], options["name"]
        names = f"{name}_gradient", f"raw_{name}_update", f"{name}_update", f"{name}_scale"
        found = (layer.named(it) for it in names)
        parts = (it if it is None or it.shape in (old.shape, (1, 1)) else None for it in found)
        return _Moved(options["layer"], old, layer.assigned(old), *parts)

    def _zoom_for_tiny_gradients(self) -> Tensor:
        """A float run that converges on zero has gradients whose squares would underflow."""
        peak = (
            self._greatest(abs(it) for it in self._parts("gradient"))
            if self._parts("gradient")
            else self.t.constant(0)
        )
        return self.t.select((peak > 0) & (peak < 2.0**-300), self.t.real(2.0**400), 1)

    def _field(self, name: str, *values: "Operand | None") -> None:
        self.t.draft.mark(LOG + name, (math.nan if it is None else it for it in values))

    def _parts(self, part: str, layer: int | None = None) -> list[Tensor]:
        found = (getattr(it, part) for it in self._moved if layer in (None, it.layer))
        return [it for it in found if it is not None]

    def mark_basic(self) -> None:
        t, program = self.t, self._program
        total = t.state("float", name="lost_updates", group="totals")
        t.assign(total, total + t.total(self._parts("lost")))
        self._field("step", t.step)
        self._field("loss", t.named("loss"))
        self._field("output_error", t.root(t.marked("squared_error") / t.marked("output").size))
        self._field("curvature", t.named("curvature"))
        self._field("instability", t.named("instability"))
        self._mark_scales()
        self._field("infeasible", t.marked("infeasible") if "infeasible" in program.marks else 0)
        self._mark_geometry()
        norm = program.about["controller"].get("gain_norm", "row_l1")
        self._field("gain", gain_of(t, (layer.tensor("weight") for layer in self._layers), norm))
        lost = [t.total(self._parts("lost", n)) for n in range(len(self._layers))]
        self._field("lost_updates", t.total(lost))
        self._field("active_gradients", t.total(it != 0 for it in self._parts("gradient")))
        self._field("layer_lost_updates", *lost)
        for family, layers in self._distributions().items():
            self._field(
                f"{family}_min",
                *(-self._greatest(-it for it in of) if of else None for of in layers),
            )
            self._field(f"{family}_max", *(self._greatest(of) if of else None for of in layers))

    def count_underflows(self) -> None:
        for key in self._program.marks:
            if key.startswith(UNDERFLOW):
                _, role, layer, _ = key.split(".")
                total = self._layers[int(layer)].state("float", name=role, group="underflows")
                self.t.assign(total, total + self.t.total([self.t.marked(key)]))

    def _greatest(self, tensors: Iterable[Tensor]) -> Tensor:
        return reduce(self.t.larger, map(self.t.maximum, tensors))

    def _distributions(self) -> dict[str, list[list[Tensor]]]:
        outputs = [layer.named("activated", "activation") for layer in self._layers]
        outputs[-1] = self.t.marked("output")
        return {
            "activation": [[] if it is None else [it] for it in outputs],
            "gradient": [self._parts("gradient", n) for n in range(len(self._layers))],
        }

    def _mark_scales(self) -> None:
        t, alpha = self.t, self.t.named("alpha")
        scaled = [(it.scale, it.old.size) for it in self._moved if it.scale is not None]
        least = greatest = mean = t.constant(1) if alpha is None else alpha
        if scaled:
            least = -self._greatest(-scale for scale, _ in scaled)
            greatest = self._greatest(scale for scale, _ in scaled)
            summed = t.total(t.total([scale]) * (size // scale.size) for scale, size in scaled)
            mean = t.smaller(t.larger(summed / sum(size for _, size in scaled), least), greatest)
        self._field("alpha", mean if alpha is None else alpha)
        self._field("alpha_least", least)
        self._field("alpha_greatest", greatest)

    def _zoomed(self, value: Tensor) -> Tensor:
        return self.t.real(value) if self._zoom is None else self.t.real(value) * self._zoom

    def _mark_geometry(self) -> None:
        """Norms and cosines."""
        t, zoomed = self.t, self._zoomed
        products: dict[str, list[list[Tensor]]] = defaultdict(lambda: [[] for _ in self._layers])
        for it in self._moved:
            change = zoomed(it.new - it.old)
            pairs = {"weight": t.real(it.new) ** 2, "update": change**2}
            if it.gradient is not None:
                pairs |= {
                    "gradient": zoomed(it.gradient) ** 2,
                    "ascent": change * zoomed(it.gradient),
                }
            if it.raw_update is not None and it.update is not None:
                raw, update = zoomed(it.raw_update), zoomed(it.update)
                pairs |= {"raw": raw**2, "scaled": update**2, "budget": raw * update}
            for name, product in pairs.items():
                products[name][it.layer].append(product)
        by_layer = {
            name: [t.total(map(self._partly_summed, it)) for it in layers]
            for name, layers in products.items()
        }
        sums = {name: t.total(layers) for name, layers in by_layer.items()}
        descent = -sums["ascent"] if "ascent" in sums else None
        self._field("cosine", self._cosine(descent, sums, "update", "gradient"))
        self._field("budget_cosine", self._cosine(sums.get("budget"), sums, "raw", "scaled"))
        for name in ("weight", "gradient", "update"):
            self._field(f"{name}_norm", self._norm(name, sums.get(name)))
        for name in ("weight", "gradient", "update"):
            squares = (by_layer[name][n] if it else None for n, it in enumerate(products[name]))
            self._field(f"layer_{name}_norm", *(self._norm(name, it) for it in squares))

    def _partly_summed(self, terms: Tensor) -> Tensor:
        """Floating terms must be added in a set order, and this one suits vectors."""
        (rows, columns), t = terms.shape, self.t
        if self._zoom is None or min(rows, columns) == 1:
            return terms
        if rows >= _VECTOR:
            return t.mac("float", terms, np.ones((columns, 1)))
        return t.mac("float", np.ones(rows), terms)

    def _norm(self, name: str, squares: Tensor | None) -> Tensor | None:
        if squares is None:
            return None
        root = self.t.root(squares)
        return root if self._zoom is None or name == "weight" else root / self._zoom

    def _cosine(self, inner: Tensor | None, sums: dict[str, Tensor], *sides: str) -> Tensor | None:
        if inner is None:
            return None
        t = self.t
        lengths = t.root(sums[sides[0]]) * t.root(sums[sides[1]])
        cosine = t.smaller(t.larger(inner / lengths, -1), 1)
        return t.select((lengths > 0) & (lengths < math.inf), cosine, math.nan)

    def mark_full(self) -> None:
        t, program = self.t, self._program
        for family, layers in self._distributions().items():
            for layer, tensors in enumerate(layers):
                t.draft.mark(f"{SORTED}{family}.{layer}", tensors)
        pressed = defaultdict(list)
        counters = {it.node: (it.counter, it.layer) for it in program.counted}
        for it in self._moved:  # no counted cast need have made a parameter's new value
            counters.setdefault(
                it.new.node, (program.words[program.word_of(it.old.node) or 0].role, it.layer)
            )
        for tensor in program.tensors:
            source = _cast_behind(program, tensor.node) if tensor.name == "delta" else tensor.node
            if tensor.pressed and source in counters:
                pressed[counters[source]].append(tensor.node)
        for counter in program.counters:
            shares = (self._pressure(pressed[counter, n]) for n in range(len(self._layers)))
            self._field(f"rail_{counter}", *shares)

    def _pressure(self, nodes: list[int]) -> Operand:
        t, pressing = self.t, []
        for node in nodes:
            low, high = map(t.setting, limit_names(self._program.word_of(node) or 0))
            value = Tensor(t.draft.graph, node)
            pressing.append((value <= low) | (value >= high))
        return t.total(pressing) / sum(it.size for it in pressing) if pressing else 0


def _cast_behind(program: Program, node: int) -> int:
    """A δ that was masked after its cast still presses on that cast's rails."""
    found = program.nodes[node]
    return found.operands[1] if found.op == "select" else node
