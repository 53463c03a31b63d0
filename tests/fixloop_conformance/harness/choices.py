"""Single choices, each drawn through Hypothesis so that it can shrink."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from hypothesis import strategies as st

FRACTION_BITS = 50

# A value's whole part: a rough bell, a little above zero so that most ReLUs are active.
_WHOLES = (0, 1, -1, 2, -2, 0, -1, 0)
_CODES = st.integers(0, (len(_WHOLES) << FRACTION_BITS) - 1)
_ALMOST_NEVER_ZERO = st.integers(0, 2**32 - 1)
_integers = cache(st.integers)  # building a strategy costs as much as drawing from it


class Choices:
    """Wraps the `draw` of a composite strategy. Every choice shrinks towards its first option."""

    def __init__(self, draw: Callable):
        self._draw = draw

    def between(self, least: int, most: int) -> int:
        return least if least == most else self._draw(_integers(least, most))

    def one_of(self, options: Sequence):
        return options[self.between(0, len(options) - 1)]

    def sometimes(self, percent: int) -> bool:
        return self.between(1, 100) > 100 - percent

    def keeps(self) -> bool:
        """True while searching. Shrinking turns it off, to drop one part and leave the rest."""
        return self._draw(_ALMOST_NEVER_ZERO) > 0

    def values(self, shape: tuple[int, ...], fraction_bits: int = FRACTION_BITS) -> np.ndarray:
        """Numbers in [−2, 3) on a grid, which shrink towards 0, 1 and short fractions."""
        codes = [self._draw(_CODES) for _ in range(int(np.prod(shape)))]
        return np.reshape([_value(code, fraction_bits) for code in codes], shape)


def _value(code: int, fraction_bits: int) -> float:
    """The code's higher bits are the value's finer ones, so a small code is a simple number."""
    fraction, whole = divmod(code, len(_WHOLES))
    mirrored = f"{fraction:0{FRACTION_BITS}b}"[::-1][:fraction_bits]
    return _WHOLES[whole] + int(mirrored, 2) / 2**fraction_bits
