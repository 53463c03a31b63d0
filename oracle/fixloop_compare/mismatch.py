"""One differing value, told so that an engineer knows where to look."""

import math
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

from fixloop_oracle.arithmetic import BINARY64, exact
from fixloop_oracle.formats import Fixed, parse_format

_MOST_ULPS = 2**20  # beyond this, two floats differ by more than rounding, and a count says little


@dataclass(frozen=True)
class Mismatch:
    """`expected` and `found` are numbers, None for null, or words where no number applies."""

    clause: str
    tensor: str  # a tensor of logs.md, or a log field
    expected: Any
    found: Any
    step: int | None = None
    layer: int | None = None
    index: tuple[int, ...] = ()
    format: str | None = None
    bound: float | None = None  # of a figure that is not defined in every bit
    subject: str = "subject"
    reference: str = "oracle"
    replay: str | None = None

    @property
    def lsbs(self) -> Fraction | None:
        """found − expected, in LSBs of a fixed-point format or in ulps of `float`."""
        if self.format is None or not (_is_finite(self.expected) and _is_finite(self.found)):
            return None
        unit = self._lsb or Fraction(math.ulp(self.expected))
        return (exact(self.found) - exact(self.expected)) / unit

    def __str__(self) -> str:
        when = "" if self.step is None else f" at step {self.step}"
        values = f"{self.reference} {self._show(self.expected)}, "
        values += f"{self.subject} {self._show(self.found)}"
        replay = f"\n  replay: {self.replay}" if self.replay else ""
        return f"{self.clause} failed{when}: {self._place()}\n  {values}{self._distance()}{replay}"

    def as_dict(self) -> dict[str, Any]:
        """Strict JSON: a value that is not finite appears as its name."""
        plain = {"expected": _plain(self.expected), "found": _plain(self.found)}
        extra = {"index": list(self.index), "lsbs": _plain(self.lsbs), "message": str(self)}
        return asdict(self) | plain | extra

    @property
    def _lsb(self) -> Fraction | None:
        format = parse_format(self.format or "float")
        return format.lsb if isinstance(format, Fixed) else None

    def _place(self) -> str:
        layer = "" if self.layer is None else f"layer {self.layer} "
        index = f" {list(self.index)}" if self.index else ""
        format = f", {self.format}" if self.format else ""
        return f"{layer}{self.tensor.replace('_', ' ')}{index}{format}"

    def _show(self, value: Any) -> str:
        text = "null" if value is None else str(_plain(value))
        if self._lsb is None or not _is_finite(value):
            return text
        code = exact(value) / self._lsb
        return f"{text} (code {code})" if code.denominator == 1 else f"{text} (off the grid)"

    def _distance(self) -> str:
        if self.bound is not None:
            return f": beyond the bound of {self.bound:.3g}"
        if not self.lsbs:
            return ""
        size = abs(self.lsbs)
        if not self._lsb and size > _MOST_ULPS:
            return ""
        amount = size if size.denominator == 1 and size < 10**15 else f"{_float(size):.3g}"
        return f": {amount} {'LSB' if self._lsb else 'ulp'} {'low' if self.lsbs < 0 else 'high'}"


def _is_finite(value: Any) -> bool:
    return value is not None and not isinstance(value, str) and math.isfinite(value)


def _float(value: Fraction) -> float:
    return float(BINARY64.number(value))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    number = _float(value) if isinstance(value, Fraction) else float(value)
    return number if math.isfinite(number) else str(number)
