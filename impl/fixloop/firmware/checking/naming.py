"""Bins in the user's words."""

from typing import Any

from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.model import Model
from fixloop.program.primitives import CASTING

_PARTS = {"start": "start", "product": "products", "sum": "sums", "partial": "sums"}
_OPERATIONS = {
    "compare": "comparison",
    "select": "choice",
    "lookup": "table",
    "leading_one": "leading one",
    "mac": "sum",
    "divide": "quotient",
    "square_root": "root",
}


class Names:
    """A node that is no tensor goes by the first tensor that it feeds."""

    def __init__(self, model: Model) -> None:
        self._model, nodes = model, model.program.nodes
        self._tensors = {it.node: it for it in reversed(model.tensors)}
        for at in reversed(range(len(nodes))):
            for operand in nodes[at].operands if at in self._tensors else ():
                known = self._tensors.get(operand)
                if known is None or known.node > self._tensors[at].node:
                    self._tensors[operand] = self._tensors[at]

    def entry(self, bin: Bin) -> dict[str, Any]:
        tensor, op = self._tensors.get(bin.node), self._model.program.nodes[bin.node].op
        site = str(tensor.place) if tensor else "the next step"
        if not tensor or tensor.node != bin.node or op not in CASTING:
            site = f"{_OPERATIONS.get(op, op)} {bin.node}, for {site}"
        return {
            "site": site,
            "part": _PARTS.get(bin.part),
            "origin": tensor.origin if tensor else None,
            "format": str(self._model.format_of(bin.node)) if op in CASTING else None,
            "corner": bin.corner.name,
            "fault": bin.corner.fault,
        }

    def sentence(self, bin: Bin) -> str:
        entry = self.entry(bin)
        where = f"the {entry['part']} of {entry['site']}" if entry["part"] else entry["site"]
        return f"in {where}, {entry['corner']}: it {entry['fault']}"
