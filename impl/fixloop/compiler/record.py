"""Mutable records that kernels take by pointer and read by name."""

import functools
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Records = NDArray[Any]


class Record:
    """Subclasses only declare fields: `int`, `float`, `bool` or another Record.

    Uncompiled, they are `numpy.record`s, whose own attributes (`size`, `shape`) hide such fields.
    """

    @classmethod
    @functools.cache
    def dtype(cls) -> np.dtype[Any]:
        fields = [
            (name, kind.dtype() if issubclass(kind, Record) else kind)
            for name, kind in get_type_hints(cls).items()
        ]
        return np.dtype((np.record, fields), align=True)

    @classmethod
    def table(cls, shape: int | tuple[int, ...]) -> Records:
        return np.zeros(shape, cls.dtype())
