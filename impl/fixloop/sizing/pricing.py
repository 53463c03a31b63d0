"""What a design will cost once it has its guard bits, and widths that are allowed."""

from collections import defaultdict
from collections.abc import Mapping

from fixloop.engine.loop import Loop
from fixloop.formats.precision import Precision
from fixloop.sizing.bounds import Numbers
from fixloop.sizing.constraints import Constraints
from fixloop.sizing.cost import Cost, cost_of, learning_nodes
from fixloop.sizing.design import Design, End
from fixloop.sizing.guards import guarded
from fixloop.sizing.roles import purposes

_WORTH_SPLITTING = 0.005  # the share of the cost that one bit of a role must carry


class Pricing:
    """`loop` gives the program, and `numbers` its settings."""

    def __init__(
        self, loop: Loop, numbers: Numbers, floors: Mapping[End, int], constraints: Constraints
    ) -> None:
        self._program, self._layers = loop.program, len(loop.precision)
        self._numbers, self._floors, self._constraints = numbers, floors, constraints
        self._roles, self._costs = purposes(loop), dict[str, Cost]()
        self.guard = 0

    def cost(self, design: Design) -> Cost:
        if design.key not in self._costs:
            program = self._program
            formats = program.formats(
                Precision.resolve(design.precision, self._layers, program.roles)
            )
            self._costs[design.key] = cost_of(program, formats, self._numbers)
        return self._costs[design.key]

    def guarded(self, narrowest: Design) -> Design:
        """It may be wider than is allowed."""
        return guarded(narrowest, self._roles, self._floors, self.guard)

    def price(self, narrowest: Design) -> int:
        """Each bit that does not fit counts for as much as a whole design."""
        design = self._constraints.padded(self.guarded(narrowest))
        return self.cost(design).total * (1 + sum(self._constraints.excesses(design).values()))

    def split_where_it_pays(self, design: Design) -> Design:
        """A role whose bits cost next to nothing keeps one format, which is simpler to build."""
        total, dear = self.cost(design).total, {}
        for role, layers in self._layers_by_role().items():
            end = End(role, "fraction")
            wider = design.narrowed(end, -1) if end in design.ends() and len(layers) > 1 else None
            if wider and self.cost(wider).total - total >= _WORTH_SPLITTING * total:
                dear[role] = sorted(layers)
        return design.split(dear)

    def _layers_by_role(self) -> dict[str, set[int]]:
        program, layers = self._program, defaultdict[str, set[int]](set)
        for at in learning_nodes(program):
            if (word := program.nodes[at].options.get("word")) is not None:
                layers[program.words[word].role].add(program.words[word].layer)
        return {role: it for role, it in layers.items() if role not in program.roles.network}
