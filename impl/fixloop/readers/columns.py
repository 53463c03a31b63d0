"""What every kind of table shares: its limits, and finding a column by name."""

import unicodedata
from collections.abc import Sequence

from fixloop.errors import InputError, unknown

MAX_ROWS = 5_000_000
MAX_VALUES = 50_000_000
MAX_BYTES = 1 << 30

Name = str | int


class FixableError(InputError):
    """A fault of a table that a key of the study's [data] can mend."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause


def folded(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def places_of(names: Sequence[Name], labels: Sequence[str]) -> dict[Name, int]:
    """The column that each name stands for. An exact match beats one in another letter case."""
    exact: dict[Name, list[int]] = {at: [at] for at in range(len(labels))}
    loose: dict[Name, list[int]] = {}
    for at, label in enumerate(labels):
        exact.setdefault(label.strip(), []).append(at)
        loose.setdefault(folded(label), []).append(at)
    return {it: _only(it, exact.get(it) or loose.get(folded(it), []), labels) for it in names}


def _only(name: Name, places: list[int], labels: Sequence[str]) -> int:
    if isinstance(name, int) and not 0 <= name < len(labels):
        raise InputError(f"has no column {name}; they run from 0 to {len(labels) - 1}")
    if len(places) > 1:
        raise InputError(f"has {len(places)} columns named {name!r}; rename all but one")
    if not places and not str(name).isascii() and "\ufffd" in "".join(labels):
        raise InputError(f"is not UTF-8, so {name!r} cannot be found; save it as CSV UTF-8")
    if not places:
        raise InputError(unknown("column", name, [it[:40] for it in labels[:100] if it.strip()]))
    return places[0]


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_VALUES:
        raise InputError(
            f"is over the limit of {MAX_ROWS:,} rows or {MAX_VALUES:,} values; keep fewer rows"
        )
