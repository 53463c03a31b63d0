"""The one exception that fixloop raises for bad input."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input, told in one line that names the place and the cause. The CLI exits with 2."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no `kind`, and suggest the nearest of `known`, or else list them."""
    by_folded = {choice.casefold(): choice for choice in known}
    given = str(name).casefold()
    swapped = [choice for choice in by_folded if sorted(choice) == sorted(given)]
    if nearest := swapped or get_close_matches(given, by_folded, n=1):
        return f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(by_folded.values())}"
