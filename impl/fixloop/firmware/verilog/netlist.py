"""The wires of a design, in the order that they are computed. Equal wires are made once."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fixloop.errors import InputError
from fixloop.firmware.verilog.signals import Signal, constant
from fixloop.firmware.verilog.templates import TEMPLATES

MAX_WIDTH = 4096

# A wire gets its name last, when it is known which tensor it belongs to.
_MENTION = re.compile(r"@\d+@")


class Section(NamedTuple):
    """The wires that lead to one tensor."""

    stem: str  # of the names of its wires
    comment: str


@dataclass
class Wire:
    signal: Signal
    expression: str
    section: Section
    name: str = ""
    local: bool = False  # whether only its own section reads it

    @property
    def named(self) -> Signal:
        return self.signal._replace(wire=self.name)


class Netlist:
    def __init__(self) -> None:
        self.section = Section("wire", "")
        self.functions: dict[str, str] = {}  # each one's name, by its text
        self.orders: dict[Signal, tuple[Signal, Signal]] = {}  # a flag that is 1 if a < b
        self.logarithms: dict[str, Signal] = {}  # of the codes that are always a power of two
        self._wires: dict[str, Wire] = {}
        self._known: dict[tuple[str, int, int], str] = {}

    def wire(self, expression: str, low: int, high: int, exponent: int = 0) -> Signal:
        """The expression need be right only in as many low bits as the range takes."""
        if low == high:
            return constant(low).scaled(exponent)
        if (key := (expression, low, high)) not in self._known:
            self._known[key] = self._append(expression, Signal(low, high, exponent)).wire
        return Signal(low, high, exponent, self._known[key])

    def name(self, signal: Signal, exponent: int, name: str) -> Signal:
        """Have a wire of this name hold the signal's code on that grid."""
        own = self._wires.get(signal.wire)
        if own is None or own.name or signal.exponent != exponent:
            signal = self._append(signal.text(exponent), Signal(*signal.codes(exponent), exponent))
        self._wires[signal.wire].name = name
        return signal

    def function(self, kind: str, **details: Any) -> str:
        """The name of a Verilog function, from the macro `kind`."""
        macros = TEMPLATES.get_template("functions.v.jinja").module
        text = getattr(macros, kind)(**details)
        return self.functions.setdefault(text, f"{kind}{len(self.functions)}")

    def finish(self, wanted: Iterable[str]) -> list[Wire]:
        """The wires that have a name or that these expressions need, each with a name."""
        readers: dict[str, set[Section | None]] = defaultdict(set)
        for mention in _MENTION.findall(" ".join(wanted)):
            readers[mention].add(None)
        for mention, wire in reversed(self._wires.items()):
            if wire.name or mention in readers:
                for operand in _MENTION.findall(wire.expression):
                    readers[operand].add(wire.section)
        wires = [wire for mention, wire in self._wires.items() if wire.name or mention in readers]
        for number, wire in enumerate(it for it in wires if not it.name):
            wire.local = readers[wire.signal.wire] == {wire.section}
            wire.name = f"t{number}" if wire.local else f"{wire.section.stem}_t{number}"
        return wires

    def spelled(self, text: str) -> str:
        """With the wires' names, after `finish`."""
        return _MENTION.sub(lambda mention: self._wires[mention[0]].name, text)

    def _append(self, expression: str, signal: Signal) -> Signal:
        if signal.width > MAX_WIDTH:
            raise InputError(
                f"an exact value on the way to {self.section.stem} has {signal.width:,} bits, over "
                f"the limit of {MAX_WIDTH:,} for Verilog; cast it sooner, or narrow its shift"
            )
        signal = signal._replace(wire=f"@{len(self._wires)}@")
        self._wires[signal.wire] = Wire(signal, expression, self.section)
        return signal
