"""The scaling in front of a model. It is no layer: it stays in floating point and never learns."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from fixloop.engine.inputs import as_rows
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.settings import Settings


class InputScaling(Settings):
    """The network sees (input − offset) / divisor."""

    offset: tuple[float, ...]
    divisor: tuple[float, ...]

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if len(self.offset) != len(self.divisor) or not all(self.divisor):
            raise InputError("each input needs an offset, and a divisor that is not 0")
        return self

    @classmethod
    def of(cls, offset: Floats, divisor: Floats) -> Self:
        return cls(offset=tuple(offset.tolist()), divisor=tuple(divisor.tolist()))

    def check_inputs(self, count: int) -> None:
        if len(self.offset) != count:
            raise InputError(f"input_scaling has {len(self.offset)} values for {count} inputs")

    def as_dict(self) -> dict[str, list[float]]:
        return self.model_dump(mode="json")

    def __call__(self, x: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            return (as_rows("x", x, len(self.offset)) - self.offset) / self.divisor
