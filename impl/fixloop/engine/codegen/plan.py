"""All that is decided about a kernel before its code is written."""

import functools
from collections.abc import Sequence

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.directing import DOWN, mode_of_stage, round_down_where_possible
from fixloop.engine.codegen.instructions import Lowered
from fixloop.engine.codegen.inverting import Reciprocal, invert_divisors
from fixloop.engine.codegen.memory import Layout, layout_of
from fixloop.engine.codegen.merging import merge_roundings
from fixloop.engine.codegen.narrowing import Limits, Narrowing, narrow_where_it_pays
from fixloop.engine.codegen.proofs import watch_of
from fixloop.engine.codegen.routes import Analysis, Route, Style, is_unbounded, is_watched
from fixloop.engine.codegen.stages import EVERY_STEP, stages_of
from fixloop.formats.fixed import Format
from fixloop.program.primitives import SCALAR

_WAITING_VECTORS = 100  # in all the loops of a step


class Plan:
    def __init__(self, lowered: Lowered, formats: Sequence[Format], style: Style) -> None:
        self.analysis = analysis = Analysis(lowered, formats, style)
        self.narrowing, self.limits = Narrowing(), dict[int, Limits]()
        if compiling.can_round_down():
            round_down_where_possible(analysis)
        self.rounds_down = any(route.path == DOWN for route in analysis.routes.values())
        if self.rounds_down and style != "fast":
            self.narrowing, self.limits = narrow_where_it_pays(analysis)
        self.reciprocals: dict[int, Reciprocal] = {}
        if style != "general":
            merge_roundings(analysis, self.narrowing.working)
            self.reciprocals = invert_divisors(analysis, self.narrowing.working, self.limits)
        else:  # a search's formats are too tight for a proof, and one that fails costs a call
            for at, route in analysis.routes.items():
                if is_watched(lowered.instructions[at], route):
                    analysis.routes[at] = route._replace(unchecked="never")
        self.routes = analysis.routes
        self.modes = {
            it: mode_of_stage(analysis, it) for it in stages_of(lowered) if self.rounds_down
        }
        """The rounding that each stage needs, in a kernel that changes it."""

    @property
    def key(self) -> str:
        """Plans with the same key get the same code."""
        routes, narrow = list(map(tuple, self.routes.values())), list(map(sorted, self.narrowing))
        general = self.analysis.style == "general"
        return f"{self.analysis.lowered.digest}{routes}{narrow}{[*self.modes.values()]}{general}"

    @property
    def thorough(self) -> bool:
        """Only a tiny step gains from longer compiling, which keeps its tensors in registers."""
        return self.analysis.style != "general" and self.layout.is_tiny

    @property
    def late_scalars(self) -> list[int]:
        """The casts of a float scalar that changes, if a step is short enough to wait for them."""
        lowered, layout = self.analysis.lowered, self.layout
        stages = [it for it in layout.stages if it.when == EVERY_STEP]
        vectors = sum(layout.vectors_in(it.shape) for it in stages if it.shape != SCALAR)
        if not self.thorough or vectors > _WAITING_VECTORS:
            return []
        casts = (
            (it.members[0], lowered.instructions[it.members[0]])
            for it in stages
            if it.shape == SCALAR
        )
        return [
            at
            for at, it in casts
            if it.op == "round"
            and is_unbounded(it)
            and lowered.instructions[it.operands[0].at].op != "rows"
        ]

    @functools.cached_property
    def cast_on_loading(self) -> dict[int, int]:
        """For an input, its one reader, if that is a cast which no step need count or doubt."""
        found, instructions = {}, self.analysis.lowered.instructions
        for rows in self.layout.windows:
            readers = [
                at for at, it in enumerate(instructions) if rows in (o.at for o in it.operands)
            ]
            if len(readers) == 1 and self._only_rounds(readers[0], rows):
                found[rows] = readers[0]
        return found

    @functools.cached_property
    def peak_of(self) -> dict[int, int]:
        """For a merged cast, the value that it rounds, which need then not be made for its peak."""
        instructions = self.analysis.lowered.instructions
        measured = watch_of(self.analysis.lowered).measured
        casts = (at for at, it in self.routes.items() if it.merged and it.overflow == "none")
        pairs = ((at, instructions[at].operands) for at in casts if at not in measured)
        return {
            at: source.at
            for at, (source, *others) in pairs
            if source.at in measured
            and not others
            and instructions[source.at].shape == instructions[at].shape
        }

    def _only_rounds(self, at: int, rows: int) -> bool:
        it, route = self.analysis.lowered.instructions[at], self.routes.get(at, Route())
        plain = it.op == "round" and it.options["form"] == "single" and len(it.operands) == 1
        loads_in_its_mode = (route.path == DOWN) == self.rounds_down
        return (
            plain and not it.operands[0].negated and route.overflow == "none" and loads_in_its_mode
        )

    @functools.cached_property
    def layout(self) -> Layout:
        lowered = self.analysis.lowered
        lanes = compiling.most_lanes() * (2 if self.narrowing.working else 1)
        in_order = frozenset(at for at in lowered.products if self.routes[at].unchecked == "never")
        return layout_of(lowered, lanes, self.narrowing.stored, in_order)
