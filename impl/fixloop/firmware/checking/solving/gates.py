"""A *gate* is a node at which a fault's effect is traced, stored, or mixed with other elements."""

from fixloop.firmware.checking.bounds import Analysis
from fixloop.firmware.checking.model import Model

MIXING = ("mac", "sum", "maximum", "lookup")


class Gates:
    def __init__(self, model: Model, analysis: Analysis) -> None:
        self._nodes = nodes = model.program.nodes
        self.ends = {nodes[it].options["next"] for it in model.program.states}
        """Those that are traced or stored."""
        self.ends.update(model.traced.values())
        self.all = self.ends.union(
            *(
                node.operands
                for node, bounds in zip(nodes, analysis.of_node, strict=True)
                if node.op in MIXING or bounds.floating  # which the solver cannot follow
            )
        )

    def first_from(self, origin: int) -> list[int]:
        passed, found = set[int](), []
        for at in range(origin, len(self._nodes)):
            if at == origin or not passed.isdisjoint(self._nodes[at].operands):
                found.append(at) if at in self.all else passed.add(at)
        return found
