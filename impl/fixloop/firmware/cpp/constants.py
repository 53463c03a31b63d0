"""Declares each constant once, when it is first read."""

import math
import textwrap
from collections.abc import Sequence

from fixloop.firmware.cpp.names import Names, comment
from fixloop.firmware.cpp.typedefs import Typedefs
from fixloop.firmware.hardware.design import Design
from fixloop.formats.fixed import FLOAT, Format
from fixloop.program.primitives import SCALAR, Shape

_PLAIN_NAMES = {0.0: "ZERO", 1.0: "ONE"}


def literal(value: float) -> str:
    """Of the type double."""
    if math.isnan(value):
        return "double(NAN)"
    text = repr(float(value)).replace("inf", "double(INFINITY)")
    return f"({text})" if value < 0 else text


def number(value: float, format: Format = FLOAT) -> str:
    """To initialise a variable. The headers cannot round an int that lies wholly below the LSB."""
    is_int = max(abs(value), format.lsb) < 2**31 and value == int(value)
    return str(int(value)) if is_int else literal(value).strip("()" if math.isfinite(value) else "")


def dimensions(shape: Shape) -> str:
    return "" if shape == SCALAR else f"[{shape[0]}][{shape[1]}]"


class Constants:
    def __init__(self, design: Design, typedefs: Typedefs) -> None:
        self._design, self._typedefs = design, typedefs
        self._names = Names()
        self._declared: dict[tuple[str, ...], str] = {}
        self._lines: list[str] = []

    def new_lines(self) -> list[str]:
        """The declarations since the last call."""
        lines, self._lines = self._lines, []
        return lines

    def of_node(self, at: int) -> tuple[str, Shape]:
        """Its name or literal, and its shape, which is 1 × 1 if all its elements are equal."""
        node, floating = self._design.program.nodes[at], self._design.types[at].is_float
        values, settings = node.options["values"], node.options.get("settings", ())
        shape = SCALAR if len(set(values)) == 1 else node.shape
        if floating and shape == SCALAR and not settings:
            return literal(values[0]), shape
        stem = _PLAIN_NAMES.get(values[0], "CONSTANT") if shape == SCALAR else "TABLE"
        if len(settings) == 1:
            stem = settings[0].removeprefix("controller.").upper()
            stem = stem if node.options["is_setting"] else f"FROM_{stem}"
        type = "double" if floating else self._typedefs.of_node(at)
        remark = "  " + comment(", ".join(settings)) if settings else ""
        value = _braced([number(it, self._design.types[at]) for it in values], shape)
        return self._declare(type, stem, dimensions(shape), value, remark), shape

    def indices(self, stem: str, values: Sequence[int]) -> str:
        return self._declare("int", stem, f"[{len(values)}]", _row([*map(str, values)]))

    def seed(self) -> str:
        return self._declare("uint32_t", "SEED", "", str(self._design.seed % 2**32))

    def _declare(self, type: str, stem: str, size: str, value: str, remark: str = "") -> str:
        key = type, stem, size, value, remark
        if key not in self._declared:
            name = self._declared[key] = self._names.new(stem)
            self._lines.append(f"const {type} {name}{size} = {value};{remark}")
        return self._declared[key]


def _braced(values: Sequence[str], shape: Shape) -> str:
    if shape == SCALAR:
        return values[0]
    rows = (values[start : start + shape[1]] for start in range(0, len(values), shape[1]))
    return "{" + ",\n    ".join(map(_row, rows)) + "}"


def _row(values: Sequence[str]) -> str:
    lines = textwrap.wrap(", ".join(values), 90, break_on_hyphens=False)
    return "{" + "\n     ".join(lines) + "}"
