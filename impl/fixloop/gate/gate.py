"""`fixloop.Gate`: the gate for any training loop written in NumPy (GATE-1 to GATE-6)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError, unknown
from fixloop.formats.arrays import Floats
from fixloop.gate.judging import Judging, Moment
from fixloop.learners.controllers import observer
from fixloop.learners.controllers.observer import COLD, SCALES, VERDICTS, GateSettings


class Gate:
    """Gives each tensor its own scale on the learning rate.

    Call `scales` once a step, before the update. The gate keeps a copy of the weights, so it sees
    each update for itself, whatever optimiser made it:

        scales = gate.scales(weights, gradients)
        for name in weights:
            weights[name] -= scales[name] * rate * gradients[name]

    `arm` is "two_channel", "entropy_only" or "off". `unobserved` lists the keys or positions of
    tensors whose moves are not observed, as the transformer's LayerNorm vectors are not.
    """

    def __init__(
        self, arm: str = "two_channel", drift_eps: float = 1e-3, *, unobserved: Iterable[Any] = ()
    ) -> None:
        self.settings = GateSettings.parse({"arm": arm, "drift_eps": drift_eps}, "Gate")
        self._unobserved = set(
            map(str, [unobserved] if isinstance(unobserved, str) else unobserved)
        )
        self._sizes: dict[str, int] = {}
        self._weights = np.zeros(0)
        self._observer = np.zeros(1)
        self._counts = np.zeros(len(VERDICTS), np.int64)
        self._judging: Judging | None = None
        self.verdicts: Any = None  # of the last call, arranged like its weights
        self.drifts: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets working memory of its own."""
        return vars(self) | {"_judging": None}

    def scales(self, weights: Any, gradients: Any) -> Any:
        """A scale for each tensor: one float for an array, a list for a list, a dict for a dict."""
        named, slopes = _named(weights, "weights"), _named(gradients, "gradients")
        _require_alike("gradients", _shapes(slopes), "weights", _shapes(named))
        sizes = {name: tensor.size for name, tensor in named.items()}
        _require_alike("weights", sizes, "the last call's", self._sizes or sizes)
        order = list(self._sizes or sizes)
        flat, gradient = _flat(named, order, "weights"), _flat(slopes, order, "gradients")
        updated = bool(self._sizes)
        if not updated:
            self._begin(sizes, flat)
        codes, drifts = self._judge(flat, gradient, updated)
        self.verdicts = _like(weights, order, [VERDICTS[code] for code in codes])
        self.drifts = _like(weights, order, drifts)
        return _like(weights, order, [SCALES[code] for code in codes])

    @property
    def share(self) -> dict[str, float]:
        """Each verdict's share of all so far, the cold ones left out."""
        return shares(self._counts)

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        """Plain arrays, for `np.savez(path, **gate.state)`. Assign `np.load(path)` to resume."""
        return {
            "names": np.array(list(self._sizes), str),
            "sizes": np.array(list(self._sizes.values()), np.int64),
            "weights": self._weights.copy(),
            "observer": self._observer.copy(),
            "counts": self._counts.copy(),
        }

    @state.setter
    def state(self, saved: Mapping[str, Any]) -> None:
        try:
            sizes = dict(zip(map(str, saved["names"]), map(int, saved["sizes"]), strict=True))
            if min(sizes.values(), default=0) < 0:
                raise ValueError("a size is negative")
            total = sum(sizes.values())
            weights = np.array(saved["weights"], float).reshape(total)
            figures = np.array(saved["observer"], float).reshape(observer.state_size(total))
            counts = np.array(saved["counts"], np.int64).reshape(len(VERDICTS))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"not the state of a gate: {error}") from None
        self._sizes, self._weights, self._observer, self._counts = sizes, weights, figures, counts

    def _begin(self, sizes: dict[str, int], weights: Floats) -> None:
        if strays := self._unobserved - set(sizes):
            raise InputError(f"unobserved: {unknown('tensor', min(strays), sizes)}")
        self._sizes, self._weights = sizes, weights
        self._observer = np.zeros(observer.state_size(len(weights)))

    def _judge(
        self, weights: Floats, gradient: Floats, updated: bool
    ) -> tuple[list[int], list[float]]:
        observed = tuple(name not in self._unobserved for name in self._sizes)
        shapes = self.settings.arm, tuple(self._sizes.values()), observed
        if self._judging is None or self._judging.shapes != shapes:
            self._judging = Judging(*shapes)
        moment = Moment(self._weights, weights, gradient, self.settings.drift_eps, updated)
        codes, drifts = self._judging.judge(self._observer, moment)
        self._weights = weights
        self._counts += np.bincount(codes, minlength=len(VERDICTS))
        return codes, drifts


def shares(counts: NDArray[np.int64]) -> dict[str, float]:
    """Counts by verdict as shares of those that are not cold. All are 0 until there is one."""
    warm = {name: int(counts[code]) for code, name in enumerate(VERDICTS) if code != COLD}
    return {name: count / max(sum(warm.values()), 1) for name, count in warm.items()}


def _named(tensors: Any, what: str) -> dict[str, NDArray[Any]]:
    if isinstance(tensors, list | tuple):
        tensors = dict(enumerate(tensors))
    elif not isinstance(tensors, Mapping):
        tensors = {0: tensors}
    if not tensors:
        raise InputError(f"{what}: there is no tensor")
    return {str(key): _real(tensor, what, key) for key, tensor in tensors.items()}


def _real(tensor: Any, what: str, key: Any) -> NDArray[Any]:
    """The tensor as an array of real numbers. A complex weight counts as two real ones."""
    try:
        array = np.asarray(tensor)
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], axis=-1)
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what}: tensor {key} is not an array of numbers: {error}") from None


def _shapes(named: dict[str, NDArray[Any]]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in named.items()}


def _require_alike(what: str, found: dict[str, Any], other: str, expected: dict[str, Any]) -> None:
    if found != expected:
        name = next(name for name in found | expected if found.get(name) != expected.get(name))
        raise InputError(
            f"{what} differ from {other} in the size of tensor {name}: "
            f"{found.get(name, 'absent')} against {expected.get(name, 'absent')}"
        )


def _flat(named: dict[str, NDArray[Any]], order: list[str], what: str) -> Floats:
    flat = np.concatenate([named[name].ravel() for name in order], dtype=np.float64)
    if not np.isfinite(flat).all():
        name = next(name for name in order if not np.isfinite(named[name].astype(float)).all())
        raise InputError(f"{what}: tensor {name} holds NaN or infinity")
    return flat


def _like(tensors: Any, order: list[str], values: list[Any]) -> Any:
    """One value for each tensor, arranged as the caller arranged the tensors."""
    if isinstance(tensors, Mapping):
        by_name = dict(zip(order, values, strict=True))
        return {key: by_name[str(key)] for key in tensors}
    return values if isinstance(tensors, list | tuple) else values[0]
