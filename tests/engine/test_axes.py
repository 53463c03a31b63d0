"""Which way lanes run. The choice changes no bit, so only these tests can notice a poor one."""

import pytest

from fixloop.engine.codegen.axes import Axes
from fixloop.engine.codegen.lowering import kinds_of, lower
from fixloop.engine.loop import Loop
from fixloop.formats.fixed import parse_format
from fixloop.program.tracing import Draft, Tracer
from fixloop_conformance.harness.words import word

DOWN_COLUMNS, ALONG_ROWS = 0, 1


def axes_of(layers, batch, lanes=16, precision="wide", in_order=False):
    loop = Loop.build(layers=layers, batch=batch, precision=precision, learning_rate=0.1)
    lowered = lower(loop.program, kinds_of(loop.formats))
    return Axes(lowered, lanes, 4, frozenset(lowered.products if in_order else ()))


@pytest.mark.parametrize(
    ("shape", "axis", "lanes", "vectors"),
    [
        ((1, 1), 1, 1, 1),
        ((1, 3), 1, 4, 1),
        ((2, 1), 0, 4, 1),
        ((2, 32), 1, 8, 8),
        ((32, 2), 0, 8, 8),
        ((8, 9), 0, 8, 9),
        ((8, 10), 0, 8, 10),
        ((16, 12), 1, 8, 32),
        ((7, 8), 1, 8, 7),
    ],
)
def test_a_shape_in_no_product_takes_the_axis_that_fills_its_lanes(shape, axis, lanes, vectors):
    axes = axes_of([40, 1], 1, lanes=8)
    assert (axes.axis(shape), axes.lanes(shape[axis])) == (axis, lanes)
    assert axes.vectors_in(shape) == vectors


@pytest.mark.parametrize("batch", [16, 17, 20, 24, 33])
def test_inputs_follow_few_outputs_along_the_batch_though_lanes_stay_empty(batch):
    axes = axes_of([8, 2], batch)
    assert axes.axis((batch, 8)) == axes.axis((batch, 2)) == DOWN_COLUMNS


def test_many_outputs_leave_lanes_empty_to_spare_the_gradient_a_turn():
    axes = axes_of([2, 33], 16)
    assert (axes.axis((16, 33)), axes.axis((33, 2))) == (ALONG_ROWS, DOWN_COLUMNS)


@pytest.mark.parametrize(
    ("layers", "batch", "lanes", "settings", "expected"),
    [
        ([15, 3], 69, 16, {}, [0, 0, 1]),
        ([15, 3], 69, 16, {"in_order": True}, [1, 0, 1]),
        ([8, 19], 83, 8, {}, [1, 0, 1]),
        ([8, 19], 83, 16, {}, [0, 0, 1]),
        ([8, 19], 83, 16, {"in_order": True}, [0, 1, 0]),
        ([40, 4], 17, 16, {}, [1, 1, 1]),
        ([7, 5], 64, 8, {"in_order": True}, [0, 0, 1]),
        ([7, 5], 64, 8, {"in_order": True, "precision": "float"}, [1, 1, 1]),
    ],
)
def test_the_axes_suit_the_way_that_terms_are_added(layers, batch, lanes, settings, expected):
    """Those of the inputs, the outputs and the weights."""
    axes, (inputs, outputs) = axes_of(layers, batch, lanes, **settings), layers
    shapes = (batch, inputs), (batch, outputs), (outputs, inputs)
    assert [axes.axis(it) for it in shapes] == expected


def product_of(rows, depth, columns, turned=True):
    """Of two states that are stored along `depth`, unless the right one is not `turned`."""
    t, short = Tracer(Draft()), word(12, 4)
    left = t.state(short, (rows, depth))
    right = t.state(short, (columns, depth)).T if turned else t.state(short, (depth, columns))
    t.assign(left, -left)
    t.draft.mark("output", [t.mac(word(24, 8), left, right)])
    program = t.draft.finish()
    lowered = lower(program, kinds_of(tuple(parse_format(it.role) for it in program.words)))
    return Axes(lowered, 8, 2, frozenset()), lowered.instructions[lowered.products[0]]


@pytest.mark.parametrize(
    ("sizes", "along"),
    [
        ((1, 64, 2), True),
        ((1, 64, 1), True),
        ((1, 4, 1), False),
        ((1, 5, 1), True),
        ((1, 2, 64), False),
        ((1, 64, 64, False), False),
    ],
)
def test_only_long_sums_that_lie_side_by_side_get_a_vector_each(sizes, along):
    axes, product = product_of(*sizes)
    assert axes.runs_along_sums(product) == along
