"""The stages that all methods share: the readout, then each edge to the input (FEEDBACK-8)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fixloop.feedback.architecture import Weights
from fixloop.feedback.product import Array
from fixloop.feedback.queries import Queries
from fixloop.feedback.teaching import Teaching, descend, top_teaching

PROBE_SEED = 5000

Mapper = Callable[..., Iterable[Any]]  # `map`, or a thread pool's


@dataclass(frozen=True)
class Stage:
    """A method's view of one stage. It probes `field`, the parent of the edge being fitted."""

    queries: Queries
    generator: np.random.Generator
    map: Mapper
    field: int
    teachings: list[Teaching]  # at the child, one a batch; empty for the readout

    @property
    def stride(self) -> int:
        return self.queries.architecture.stride(self.field + 1)

    def context(self, batch: int) -> Array:
        child = self.field + 1
        mask = self.queries.mask(batch, child)
        return self.teachings[batch].context(mask, self.queries.gains[child])

    def event(self, batch: int, probe: Array) -> Array:
        return self.queries.event(batch, self.field, probe)

    def each_batch(
        self, observe: Callable[[int, Array], Any], shape: tuple[int, ...]
    ) -> Iterator[Any]:
        """Call `observe(batch, signs)`, with an array of ±1 of the given shape for each example.

        Signs are drawn, and results given, in batch order, however the calls are scheduled.
        """
        batches = range(self.queries.batches)
        sizes = ((len(self.queries.signal(batch)), *shape) for batch in batches)
        signs = (2 * self.generator.integers(0, 2, size, np.int8) - 1 for size in sizes)
        return iter(self.map(observe, batches, signs))

    def each_probe(self, observe: Callable[[int, Array], Any]) -> Iterator[Any]:
        """Call `observe(batch, ξ)`, with a sign for each element of the field."""
        rows, columns, channels = self.queries.architecture.shape(self.field)
        return self.each_batch(
            lambda batch, signs: observe(batch, np.ascontiguousarray(signs.transpose(0, 2, 3, 1))),
            (channels, rows, columns),
        )


class Method(NamedTuple):
    """`fit_edge(stage, kernel)` gives the new kernel and any figures to record about the fit."""

    fit_readout: Callable[[Stage], Array]
    fit_edge: Callable[[Stage, Array], tuple[Array, dict[str, float]]]


class Learned(NamedTuple):
    feedback: Weights
    figures: dict[int, dict[str, float]]  # by edge


def probe_generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(PROBE_SEED + seed)


def learn(
    method: Method,
    queries: Queries,
    initial: Weights,
    generator: np.random.Generator,
    mapper: Mapper = map,
) -> Iterator[Learned]:
    """Yield what has been learned after each stage.

    A fitted edge is final, so the teaching fields above it are kept and never computed again.
    """
    architecture, batches = queries.architecture, range(queries.batches)
    signals = list(mapper(queries.signal, batches))
    readout = method.fit_readout(Stage(queries, generator, mapper, architecture.last, []))
    teachings = [top_teaching(architecture, signal, readout) for signal in signals]
    kernels = list(initial.kernels)
    figures: dict[int, dict[str, float]] = {}
    yield Learned(Weights(list(kernels), readout), {})

    def cross(batch: int, layer: int) -> None:
        mask, gain = queries.mask(batch, layer), queries.gains[layer]
        teachings[batch] = descend(
            architecture, layer, teachings[batch], mask, gain, kernels[layer]
        )

    for layer in range(architecture.last, 0, -1):
        stage = Stage(queries, generator, mapper, layer - 1, teachings)
        kernels[layer], figures[layer] = method.fit_edge(stage, kernels[layer])
        yield Learned(Weights(list(kernels), readout), dict(figures))
        if layer > 1:
            list(mapper(cross, batches, [layer] * len(batches)))
