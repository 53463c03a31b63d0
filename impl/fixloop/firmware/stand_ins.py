"""Where the expected values of a traced place come from.

Nearly always that is the program's tensor of the same name. But benches also print a few things
that not every program names: each sample's loss, one α, and the biases of a layer that has none.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.trace import NO_NODE, Entry, Series, entry_of
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import FLOAT
from fixloop.program.program import NamedTensor, Place, Program

ALPHA, LOSS = Place("alpha"), Place("loss")


class Source(NamedTuple):
    entry: Entry
    recorded: tuple[Place, ...]
    combine: Callable[..., Floats] = lambda rows: rows  # from their rows to the place's
    rounded: bool = False  # whether firmware rounds what the program keeps in binary64


def sample_loss(loop: Loop) -> Place:
    return Place("sample_loss", len(loop.precision) - 1)


def source_of(loop: Loop, place: Place) -> Source:
    """Raises InputError if the run has nothing to compare the place with."""
    if tensor := with_spare_biases(loop.program).by_place.get(place):
        return Source(entry_of(loop, tensor), (place,))
    if place == sample_loss(loop):
        return _real_valued_losses(loop)
    if place == ALPHA:  # the log's mean of it
        scales = loop.program.marks.get("full_scale")
        format = loop.format_of(scales[0]) if scales else FLOAT
        return Source(Entry(place, NO_NODE, (), format, "LOG-1"), (place,))
    if place.name == "bias" and place.layer is not None and not loop.bias:
        shape = (loop.layers[place.layer + 1],)
        entry = Entry(place, NO_NODE, shape, FLOAT, "DATAPATH-8")
        return Source(entry, (LOSS,), lambda rows: np.zeros((len(rows), *shape)))
    raise InputError(f"the datapath {loop.datapath.name} has no tensor {place}")


def in_order(series: Iterable[Series], loop: Loop) -> tuple[Series, ...]:
    """With causes before their effects."""
    ranks = {place: n for n, place in enumerate(with_spare_biases(loop.program).by_place)}

    def rank(it: Series) -> int:
        return max(ranks.get(place, len(ranks)) for place in source_of(loop, it.place).recorded)

    return tuple(sorted(series, key=rank))


@functools.lru_cache(maxsize=256)
def with_spare_biases(program: Program) -> Program:
    """Names each bias that the step keeps outside θ."""
    states = (program.nodes[at].options for at in program.states)
    origin = program.tensors[-1].origin  # of the new θ
    spare = tuple(
        NamedTensor("bias", it["layer"], it["next"], origin)
        for it in states
        if it["name"] == "bias" and Place("bias", it["layer"]) not in program.by_place
    )
    return replace(program, tensors=program.tensors + spare) if spare else program


def _real_valued_losses(loop: Loop) -> Source:
    program = loop.program
    loss = entry_of(loop, program.by_place[LOSS])
    if loop.batch == 1:
        return Source(loss, (LOSS,), rounded=True)
    names = {tensor.node: tensor.place for tensor in program.tensors}
    ends = tuple(
        names[at] for key in ("output", "target") for at in program.marks[key] if at in names
    )
    if len(ends) < 2 or loop.loss not in ("mse", "half_sse"):
        raise InputError(f"the datapath {loop.datapath.name} has no loss of a single sample")

    def losses(output: Floats, target: Floats) -> Floats:
        errors = (output - target).reshape(-1, loop.batch, loop.layers[-1])
        squares: Floats = (errors**2).sum(axis=2)
        return squares * (loop.loss_factor / 2)

    entry = Entry(sample_loss(loop), NO_NODE, (loop.batch,), FLOAT, loss.origin)
    return Source(entry, ends, losses, rounded=True)
