"""The oracle behind the interface of the engine's Learner: NumPy in, NumPy out."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixloop_compare.table import Opened
from fixloop_oracle.arithmetic import NonFinite
from fixloop_oracle.learner import Learner
from fixloop_oracle.loop import Loop

Array = NDArray[Any]


def _floats(values: Any) -> Array:
    """Rounded to the nearest float64, with NaN for null."""
    return np.array(values, dtype=np.float64)


def _column(values: list[Any]) -> Array:
    """Counts stay integers."""
    first = values[0][0] if isinstance(values[0], list) else values[0]
    return np.array(values, dtype=np.int64) if isinstance(first, int) else _floats(values)


def _by_layer(parts: list[Any]) -> list[Array | None]:
    return [None if part is None else _floats(part) for part in parts]


def _plain(setting: Any) -> Any:
    if isinstance(setting, list | tuple):
        return [_plain(item) for item in setting]
    return setting if isinstance(setting, str | int) else float(setting)


class ArrayLearner:
    """`settings` are the keywords of the oracle's `Loop.build`.

    The run keeps every bit. Only what is handed out is rounded to float64; `exact` is the
    oracle's own Learner, or one that works as it does, whose values are Fractions.
    """

    real: ClassVar[bool] = False
    # The tensors of the whole step
    without_layers: Collection[str] = ("input_gradient", "learning_rate")

    def __init__(
        self,
        settings: Mapping[str, Any],
        theta: ArrayLike,
        log: str = "full",
        log_every: int = 1,
        hessian_every: int = 0,
    ) -> None:
        loop = Loop.build(**settings, real=self.real)
        self.exact: Any = Learner(loop, _floats(theta).tolist(), log, log_every, hessian_every)

    @property
    def log_every(self) -> int:
        return int(self.exact.log_every)

    @log_every.setter
    def log_every(self, interval: int) -> None:
        self.exact.log_every = interval

    @property
    def theta(self) -> Array:
        return _floats(self.exact.theta)

    @property
    def steps_done(self) -> int:
        return int(self.exact.steps_done)

    @property
    def stopped(self) -> bool:
        return bool(self.exact.stopped)

    @property
    def overflows(self) -> dict[str, list[int]]:
        return {name: list(counts) for name, counts in self.exact.overflows.items()}

    @property
    def underflows(self) -> dict[str, list[int]]:
        return dict(self.exact.underflows)

    @property
    def lost_updates(self) -> int:
        return int(self.exact.lost_updates)

    @property
    def controller(self) -> dict[str, Any]:
        return {key: _plain(setting) for key, setting in self.exact.controller.items()}

    @property
    def state(self) -> dict[str, Any]:
        state = self.exact.state
        scalars = {"step": state["step"], "instability": float(state["instability"])}
        return {key: _floats(value) for key, value in state.items()} | scalars

    @state.setter
    def state(self, given: Mapping[str, Any]) -> None:
        self.exact.state = {key: np.asarray(value).tolist() for key, value in given.items()}

    def advance(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int,
        first_row: int | None = None,
        outputs: Array | None = None,
    ) -> dict[str, Array]:
        rows: Any = _floats(x), _floats(y)
        log = self.exact.advance(rows[0], rows[1], steps, first_row, outputs)
        return {field: _column(values) for field, values in log.items()} or self._empty_log()

    def step(self, x: ArrayLike, y: ArrayLike) -> Opened | None:
        opened = self.exact.step(_floats(x).tolist(), _floats(y).tolist())
        if opened is None:
            return None
        log = {field: _column([value])[0] for field, value in opened.pop("log").items()}
        return {"log": log} | {
            name: _floats(value) if name in self.without_layers else _by_layer(value)
            for name, value in opened.items()
        }

    def predict(self, x: ArrayLike) -> Array:
        """A row whose forward pass leaves binary64 is NaN."""
        outputs = np.full((len(_floats(x)), self.exact.loop.layers[-1]), np.nan)
        for output, sample in zip(outputs, _floats(x).tolist(), strict=True):
            with suppress(NonFinite):
                output[:] = self.exact.predict([sample])[0]
        return outputs

    def _empty_log(self) -> dict[str, Array]:
        """Every field with no rows. One step of a tiny network of equal depth shows the shapes."""
        depth = len(self.exact.loop.layers)
        tiny = Loop.build(layers=[1] * depth, bias=False, learning_rate=1)
        learner = Learner(tiny, [0] * (depth - 1), self.exact.log, 1, self.exact.hessian_every)
        log = learner.advance([[0]], [[0]], 1)
        for prefix in ("overflow_", "rail_"):
            shapes = [log.pop(field) for field in list(log) if field.startswith(prefix)]
            log |= {prefix + counter: shapes[0] for counter in self.overflows if shapes}
        return {field: _column(values)[:0] for field, values in log.items()}
