"""Bins in the user's words."""

from collections import Counter
from typing import Any

from fixloop.firmware.checking.bins import CHOOSING, Bin
from fixloop.firmware.checking.model import Model
from fixloop.program.primitives import CASTING

_PARTS = {"start": "start", "product": "products", "sum": "sums", "partial": "sums"}
_SITES = {
    "compare": "comparison {own}",
    "select": "choice on {0}",
    "lookup": "table read at {1}",
    "leading_one": "leading one of {0}",
    "shift": "shift of {0} by {1}",
    "cast": "cast of {0} to {role}",
    "mac": "accumulation of {0} × {1}",
    "sum": "total of {0}",
    "divide": "quotient {own}",
    "square_root": "root of {0}",
}
_EXPRESSIONS = {
    "add": "{0} + {1}",
    "subtract": "{0} − {1}",
    "multiply": "{0} × {1}",
    "divide": "{0} / {1}",
    "less": "{0} < {1}",
    "at_most": "{0} ≤ {1}",
    "equal": "{0} = {1}",
    "negate": "−{0}",
    "absolute": "|{0}|",
    "mac": "sum({0} × {1})",
    "sum": "sum({0})",
    "lookup": "table[{1}]",
    "select": "{1} or {2}",
}
_UNSPOKEN = ("cast", "transpose", "take", "spread")  # these go by the names of their operands
_DEPTH = 2  # of the operations that an expression spells out


class Names:
    """A node that is no tensor goes by what it computes, and by the first tensor that it feeds."""

    def __init__(self, model: Model) -> None:
        self._model, self._nodes = model, model.program.nodes
        self._named = {it.node: it for it in reversed(model.tensors)}
        self._fed = dict(self._named)
        for at in reversed(range(len(self._nodes))):
            for operand in self._nodes[at].operands if at in self._fed else ():
                known = self._fed.get(operand)
                if known is None or known.node > self._fed[at].node:
                    self._fed[operand] = self._fed[at]
        self._sites, uses = {}, Counter[str]()
        for at, node in enumerate(self._nodes):
            if node.op in (*CASTING, *CHOOSING):
                uses[site := self._site(at)] += 1
                self._sites[at] = site if uses[site] == 1 else f"{site} ({uses[site]})"

    def entry(self, bin: Bin) -> dict[str, Any]:
        tensor, casts = self._fed.get(bin.node), self._nodes[bin.node].op in CASTING
        return {
            "site": self._sites[bin.node],
            "part": _PARTS.get(bin.part),
            "origin": tensor.origin if tensor else None,
            "format": str(self._model.format_of(bin.node)) if casts else None,
            "corner": bin.corner.name,
            "fault": bin.corner.fault,
        }

    def sentence(self, bin: Bin) -> str:
        entry = self.entry(bin)
        where = f"the {entry['part']} of {entry['site']}" if entry["part"] else entry["site"]
        return f"in {where}, {entry['corner']}: it {entry['fault']}"

    def proof(self, bin: Bin, barriers: list[int]) -> str:
        """For a fault whose effect ends at these nodes."""
        if barriers == [bin.node]:
            return "no operands let the fault change its result"
        if not barriers:
            return "nothing that is traced or stored depends on it"
        return "the fault never changes " + ", or ".join(self._expression(it) for it in barriers)

    def _site(self, at: int) -> str:
        node, tensor = self._nodes[at], self._fed.get(at)
        if at in self._named and node.op in CASTING:
            return str(self._named[at].place)
        operands = [self._expression(it) for it in node.operands]
        role = self._model.program.words[node.options["word"]].role if node.op == "cast" else ""
        what = _SITES[node.op].format(*operands, own=self._spelled(at, _DEPTH), role=role)
        return f"{what}, for {tensor.place if tensor else 'the next step'}"

    def _expression(self, at: int, depth: int = _DEPTH) -> str:
        node = self._nodes[at]
        if at in self._named:
            return str(self._named[at].place)
        if node.op in _UNSPOKEN:
            return self._expression(node.operands[0], depth)
        if node.op == "constant":
            values = set(node.options["values"])
            return f"{values.pop():g}" if len(values) == 1 else "constants"
        if not node.operands:
            layer = node.options.get("layer")
            return str(node.options.get("name", node.op)) + ("" if layer is None else f".{layer}")
        if not depth:
            return "…"
        spelled = self._spelled(at, depth)
        needs_brackets = depth < _DEPTH and " " in spelled and not spelled.startswith(node.op)
        return f"({spelled})" if needs_brackets else spelled

    def _spelled(self, at: int, depth: int) -> str:
        op, sources, _, options = self._nodes[at]
        operands = [self._expression(it, depth - 1) for it in sources]
        if pattern := _EXPRESSIONS.get(options.get("relation", op)):
            return pattern.format(*operands)
        return f"{options.get('name', op)}({', '.join(operands)})"
