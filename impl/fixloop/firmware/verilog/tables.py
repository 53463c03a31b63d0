"""Table lookup: a function for constants, and multiplexers for wires (clause PROGRAM-8)."""

from collections.abc import Sequence

from fixloop.firmware.verilog.choices import whole_number
from fixloop.firmware.verilog.netlist import Netlist
from fixloop.firmware.verilog.signals import Signal, aligned, common_grid


class Lookup:
    """Entries that an index cannot reach take no logic."""

    def __init__(self, net: Netlist, entries: Sequence[Signal]) -> None:
        self._net, self._entries = net, entries
        self._is_constant = not any(it.wire for it in entries)
        self._functions: dict[tuple[int, int], tuple[str, Signal]] = {}  # by their indices

    def entry(self, index: Signal) -> Signal:
        index = whole_number(self._net, index, 0, len(self._entries) - 1)
        first, last = index.codes(0)
        if first == last:
            return self._entries[first]
        if self._is_constant:
            function, span = self._function(first, last)
            expression = f"{function}({index.text(0)})"
        else:
            reached = self._entries[first : last + 1]
            expression, span = _tree(index, aligned(*reached)), _span(reached)
        return self._net.wire(expression, span.low, span.high, span.exponent)

    def _function(self, first: int, last: int) -> tuple[str, Signal]:
        if (first, last) not in self._functions:
            reached = self._entries[first : last + 1]
            span = _span(reached)
            codes = [it.codes(span.exponent)[0] for it in reached]
            name = self._net.function("entry", result=span, index=Signal(first, last), codes=codes)
            self._functions[first, last] = name, span
        return self._functions[first, last]


def _span(entries: Sequence[Signal]) -> Signal:
    exponent = common_grid(entries)
    lows, highs = zip(*(it.codes(exponent) for it in entries), strict=True)
    return Signal(min(lows), max(highs), exponent)


def _tree(index: Signal, texts: Sequence[str]) -> str:
    """Multiplexers on the bits of the index. `texts` are the entries from its lowest value on."""
    first = index.codes(0)[0]

    def branch(codes: Sequence[int], place: int) -> str:
        if len(codes) == 1:
            return texts[(codes[0] << index.exponent) - first]
        ones, zeros = ([it for it in codes if it >> place & 1 == bit] for bit in (1, 0))
        if not ones or not zeros:
            return branch(codes, place - 1)
        gap = " " if place < 1 else "\n"
        yes, no = branch(ones, place - 1), branch(zeros, place - 1)
        return f"({index.bit(place)} ? {yes} :{gap}{no})"

    return branch(range(index.low, index.high + 1), index.width - 1)
