"""The learner's only way to the network, and where its budget is measured (FEEDBACK-5)."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fixloop.feedback.architecture import Architecture, has_shortcut
from fixloop.feedback.images import Images
from fixloop.feedback.network import Network, cross_entropy, output_signal
from fixloop.feedback.product import Array

SIGMA = 0.01
BLOCK = 8  # examples that go through the layers together; their fields fit the core's cache
CHECKPOINT_EVERY = 4  # even, so that no shortcut spans one; keeping every field would take 1.9 GB


class Queries(NamedTuple):
    """What a learner is given. Nothing here is a forward weight or a gradient."""

    architecture: Architecture
    batches: int
    gains: list[Array]  # k of each layer
    signal: Callable[[int], Array]  # batch -> C
    mask: Callable[[int, int], Array]  # batch, field -> [h > 0]
    event: Callable[[int, int, Array], Array]  # batch, field, probe ξ -> a of each example


class _Unperturbed(NamedTuple):
    signal: Array
    masks: list[Array]  # a bit an element
    checkpoints: dict[int, Array]


class Responder:
    """Answers queries about `network` on `batches`. Threads may ask about different batches."""

    def __init__(
        self, network: Network, batches: list[Images], on_event: Callable[[int], None] | None = None
    ) -> None:
        self._network, self._batches, self._on_event = network, batches, on_event
        self._passes: dict[int, _Unperturbed] = {}
        self._lock = threading.Lock()
        self.counts: Counter[str] = Counter()

    def queries(self) -> Queries:
        with self._network.answering():
            gains = self._network.gains
        calls = self._signal, self._mask, self._event
        return Queries(self._network.architecture, len(self._batches), gains, *calls)

    def _signal(self, batch: int) -> Array:
        return self._unperturbed(batch).signal.copy()

    def _mask(self, batch: int, field: int) -> Array:
        shape = self._network.architecture.shape(field)
        bits = self._unperturbed(batch).masks[field]
        return np.unpackbits(bits, axis=1, count=np.prod(shape)).view(bool).reshape(-1, *shape)

    def _event(self, batch: int, field: int, probe: Array) -> Array:
        checkpoints = self._unperturbed(batch).checkpoints
        start = max(kept for kept in checkpoints if kept <= field)
        for spent in [kept for kept in checkpoints if kept > start]:
            del checkpoints[spent]  # stages only move towards the input
        with self._network.answering():
            blocks = [
                self._probe_block({start: checkpoints[start][block]}, field, probe[block])
                for block in _blocks(len(checkpoints[start]))
            ]
        labels = self._batches[batch].labels
        minus, plus = (
            self._query(np.concatenate(side), labels) for side in zip(*blocks, strict=True)
        )
        slopes: Array = (minus - plus) / (2 * SIGMA)
        with self._lock:
            self.counts.update(events=1, observations=len(slopes))
            if self._on_event:
                self._on_event(self.counts["events"])
        return slopes

    def _query(self, logits: Array, labels: Array) -> Array:
        with self._lock:
            self.counts.update(queries=1)
        return cross_entropy(logits, labels)

    def _probe_block(self, known: dict[int, Array], field: int, probe: Array) -> list[Array]:
        """The logits with h − σξ and with h + σξ in the field's place."""
        network = self._network
        fields = network.extend(known, field)
        bypassed = {field - 1: fields[field - 1]} if has_shortcut(field + 1) else {}
        nudge = np.multiply(probe, SIGMA, dtype=network.dtype)
        sides = fields[field] - nudge, fields[field] + nudge
        return [network.logits({**bypassed, field: side}) for side in sides]

    def _unperturbed(self, batch: int) -> _Unperturbed:
        if batch not in self._passes:
            with self._network.answering():
                self._passes[batch] = self._forward(self._batches[batch])
        return self._passes[batch]

    def _forward(self, images: Images) -> _Unperturbed:
        network, last = self._network, self._network.architecture.last
        fields = network.extend({-1: images.pixels.astype(network.dtype)}, last)
        rows = (fields[field].reshape(len(images.labels), -1) for field in range(last + 1))
        kept = [-1, *range(CHECKPOINT_EVERY, last + 1, CHECKPOINT_EVERY)]
        return _Unperturbed(
            output_signal(network.logits(fields), images.labels),
            [np.packbits(row > 0, axis=1) for row in rows],
            {field: fields[field] for field in kept},
        )


def _blocks(examples: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, examples, BLOCK)]
