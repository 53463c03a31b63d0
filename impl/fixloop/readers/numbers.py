"""Cells as numbers, with one decimal mark for the whole file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.readers.columns import FixableError

_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {  # by decimal mark
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
# A true minus, spaces that group digits, and the underscore that only Python allows.
_FOR_FLOAT = str.maketrans("−,_", "-.?", "\u00a0\u202f")
_MARK_THE_GAP = "if it marks a gap, add it to data.missing"
_LEARN_THE_CLASSES = (
    'the column holds text; if these are the classes to learn, set loss = "cross_entropy"'
)

Place = Callable[[int], str]  # says where a cell is, given its index


@dataclass
class Numbers:
    gaps: set[str]
    decimal: str | None
    suspects: set[str]
    """The marks that this file may well use to group thousands."""
    doubt_points: bool
    """Whether a column such as 652, 1.892 makes the point a suspect."""
    proven: set[str] = field(default_factory=set)
    """The marks seen where they cannot group thousands."""
    first_with: dict[str, str] = field(default_factory=dict)

    def read(self, cells: Sequence[str], place: Place) -> Floats:
        """Some cells of one column, with NaN for a gap."""
        cells = ["" if it.casefold() in self.gaps else it for it in map(str.strip, cells)]
        if self.decimal and (other := ".,".replace(self.decimal, "")) in "".join(cells):
            grouped = _GROUPED[self.decimal].fullmatch
            cells = [cell.replace(other, "") if grouped(cell) else cell for cell in cells]
        if (values := _floats(cells)) is None:
            at = next(at for at, cell in enumerate(cells) if _floats([cell]) is None)
            raise _refusal(cells[at], place(at), cells)
        for mark in filter("".join(cells).__contains__, ".,"):
            self._note_mark(mark, cells, place)
        return values

    def _note_mark(self, mark: str, cells: Sequence[str], place: Place) -> None:
        if mark not in self.first_with:
            self.first_with[mark] = place(next(at for at, it in enumerate(cells) if mark in it))
        if self.decimal not in (None, mark):
            raise InputError(f"{self.first_with[mark]} lacks the decimal mark {self.decimal!r}")
        if len(self.first_with) > 1:
            raise FixableError(
                f"{self.first_with['.']} has a point, but {self.first_with[',']} a comma",
                "use one decimal mark, and set data.decimal if the other groups thousands",
            )
        if mark in self.proven or any(
            not _MAYBE_THOUSANDS.fullmatch(it) for it in cells if mark in it
        ):
            self.proven.add(mark)
        elif self.doubt_points and any(it and mark not in it for it in cells):
            self.suspects.add(mark)

    def check_unambiguous(self) -> None:
        for mark in self.suspects.intersection(self.first_with) - self.proven - {self.decimal}:
            raise FixableError(
                f"{self.first_with[mark]} may hold thousands or decimals",
                'set data.decimal to "." or ","',
            )


def gap_texts(missing: Sequence[str | float]) -> set[str]:
    """The marks of gaps that are text, as cells are compared with them."""
    return {mark.strip().casefold() for mark in missing if isinstance(mark, str)}


def _floats(cells: Sequence[str]) -> Floats | None:
    """None if any cell is neither empty nor a finite number."""
    texts = "\0".join(cells).translate(_FOR_FLOAT).split("\0")
    try:
        values = np.array([float(text or "nan") for text in texts]).reshape(len(cells))
    except ValueError:
        return None
    return values if np.isfinite(values).sum() + cells.count("") == len(cells) else None


def _refusal(cell: str, place: str, column: Sequence[str]) -> FixableError:
    if re.fullmatch(r"(?i)[-+]?(nan|inf(inity)?|[\d.,]+e\+?\d{3,})", cell):
        return FixableError(f"{place} is not finite", _MARK_THE_GAP)
    if _holds_words(column):
        return FixableError(f"{place} is not a number", _LEARN_THE_CLASSES)
    fixes = [f'set data.decimal = "{it}"' for it in ".," if _GROUPED[it].fullmatch(cell)]
    fix = fixes[0] if fixes else f"{_MARK_THE_GAP}; if the row holds units or totals, remove it"
    return FixableError(f"{place} is not a number", fix)


def _holds_words(column: Sequence[str]) -> bool:
    """Several different cells, each beginning with a letter, are no marks of gaps."""
    texts = set(column) - {""}
    return len(texts) > 1 and all(text[0].isalpha() for text in texts)
