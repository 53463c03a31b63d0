"""A column of class labels, which may be numbers or text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.readers.columns import Name
from fixloop.readers.numbers import Numbers, gap_texts

MAX_LABELS = 10_000


@dataclass
class LabelColumn:
    name: Name
    texts: list[str] = field(default_factory=list)
    """Once it is read: its labels, if they are text. The column then holds places in this list."""
    _places: dict[str, int] = field(default_factory=dict)

    def read(self, cells: Sequence[str]) -> Floats:
        """Some cells, each as its place among the distinct ones. `finished` takes all of these."""
        places = self._places
        found = [places.setdefault(normalize("NFC", it.strip()), len(places)) for it in cells]
        if len(places) > MAX_LABELS:
            raise InputError(
                f"column {self.name!r} has over {MAX_LABELS:,} labels; is it one of classes?"
            )
        return np.array(found, np.float64)

    def finished(self, places: Floats, missing: Sequence[str | float]) -> Floats:
        """The column, with NaN for a gap."""
        distinct = list(self._places)
        gaps = gap_texts(missing)
        numbers = [_number(text, gaps) for text in distinct]
        if None not in numbers:
            return np.array(numbers, np.float64).take(places.astype(int))
        self.texts = distinct
        is_gap = np.array([it is not None and (np.isnan(it) or it in missing) for it in numbers])
        return np.where(is_gap[places.astype(int)], np.nan, places)


def _number(text: str, gaps: set[str]) -> float | None:
    try:
        return float(Numbers(gaps, None, set(), doubt_points=False).read([text], str)[0])
    except InputError:
        return None
