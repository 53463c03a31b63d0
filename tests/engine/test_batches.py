"""Generated code takes the same rows as NumPy, in each way that it can load them."""

from itertools import product

import numpy as np
import pytest

from fixloop_conformance.harness.words import word

NARROW, WIDE = word(20, 20), word(32, 32)


def numbered(rows, columns):
    return np.arange(rows * columns).reshape(rows, columns) + 0.25


@pytest.mark.parametrize("evaluator", ["fast", "careful"])
@pytest.mark.parametrize(
    ("shape", "format"),
    [
        ((21, 2), NARROW),
        ((16, 2), WIDE),
        ((45, 5), NARROW),
        ((3, 19), NARROW),
        ((9, 1), WIDE),
        ((1, 19), WIDE),
        ((1, 1), NARROW),
    ],
)
def test_rows_go_round_from_any_place_in_data_of_any_length(bench, shape, format, evaluator):
    """A call of many steps keeps all data in the window, and one of few loads just its own."""
    batch, columns = shape
    bench.result = bench.t.cast(format, bench.rows(shape))
    for rows, steps in product((1, 2, batch, batch + 1, 2 * batch + 3), (2, 9)):
        for first_row in {0, rows // 2, rows - 1}:
            x = numbered(rows, columns)
            assert not bench.run(
                x=x, first_row=first_row, steps=steps, evaluator=evaluator
            ).numpy_steps


@pytest.mark.parametrize("every", [1, 7, 64, 1000])
@pytest.mark.parametrize("shape", [(1, 16), (5, 3), (16, 1)])
def test_data_that_are_read_once_pass_through_the_window_in_parts(bench, shape, every):
    t, total = bench.t, bench.start_from(WIDE, shape)
    bench.result = t.assign(total, t.cast(NARROW, bench.rows(shape)) - total)
    x = np.random.default_rng(0).normal(0, 100, (150 * shape[0] + 1, shape[1]))
    assert not bench.run([0], x=x, first_row=3, steps=200, every=every).numpy_steps


@pytest.mark.parametrize("shape", [(1, 3), (5, 1), (16, 2), (3, 19)])
def test_data_are_cast_as_they_load_unless_one_of_their_values_overflows(bench, shape):
    bench.result = bench.t.cast(word(8, 8), bench.rows(shape))
    used = 7 * shape[0]
    for row, overflows in ((0, 1), (used - 1, 1), (used, 0)):
        x = np.ones((used + 1, shape[1]))
        x[row, -1] = -200
        ran = bench.run(x=x, steps=7)
        assert (ran.overflows, bool(ran.plan.cast_on_loading)) == (overflows, not overflows)


@pytest.mark.parametrize("formula", ["two casts", "negated", "divided"])
def test_data_that_are_not_simply_cast_load_as_they_are(bench, formula):
    t, x = bench.t, bench.rows((4, 8))
    bench.result = {
        "two casts": lambda: t.cast(NARROW, x) + t.cast(word(24, 20), x),
        "negated": lambda: t.cast(NARROW, -x),
        "divided": lambda: t.divide(NARROW, x, 3),
    }[formula]()
    assert not bench.run(x=numbered(9, 8) + 0.25, steps=9).plan.cast_on_loading


@pytest.mark.parametrize("format", [NARROW, WIDE])
def test_data_may_just_fill_the_window_or_just_not_fit(bench, format, monkeypatch):
    monkeypatch.setattr("fixloop.engine.pacing._FIRST_SECONDS", 1e3)
    batch, columns = 4096, 5
    bench.result = bench.t.cast(format, bench.rows((batch, columns)))
    (room,) = (it.rows for it in bench.run(x=numbered(1, columns)).plan.layout.windows.values())
    for rows in (room - batch, room - batch + 1, room + 40):
        assert not bench.run(x=numbered(rows, columns), first_row=rows - 1, steps=11).numpy_steps


def test_rows_beyond_a_batch_count_no_overflow_and_join_no_sum(bench):
    """The lanes that pad a batch see the window's next rows."""
    x = bench.t.cast(word(8, 8), bench.rows((13, 2)))
    bench.result = bench.t.mac(word(20, 20), x.T, x)
    data = numbered(40, 2)
    data[13:16] = -1e300
    ran = bench.run(x=data, steps=12)
    assert (ran.numpy_steps, ran.overflows) == (0, 4 * 3 * 2)


@pytest.mark.parametrize("steps", [2, 5, 8])
def test_a_state_that_no_step_reads_is_stored_by_the_last_step(bench, steps):
    bench.result = bench.t.cast(NARROW, bench.rows((1, 3)))
    bench.t.assign(bench.start_from(WIDE, (1, 3)), bench.result * 2)
    assert not bench.run(0, x=numbered(9, 3), steps=steps, every=7).numpy_steps


@pytest.mark.parametrize("evaluator", ["fast", "careful"])
def test_a_recorded_copy_of_a_state_has_its_value_from_before_the_step(bench, evaluator):
    t, state = bench.t, bench.t.state(NARROW, (1, 1))
    bench.result = t.assign(state, state + 1)
    copy = t.draft.graph.add("spread", state, shape=(1, 1))
    t.name("twice", t.cast("float", copy + copy))
    assert not bench.run(steps=3, evaluator=evaluator).numpy_steps


@pytest.mark.parametrize("every", [1, 2, 7, 100])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (4, 1), (1, 40)])
def test_a_state_goes_on_through_each_record_and_each_new_window(bench, shape, every):
    """A short one stays in registers between them."""
    total = bench.start_from(WIDE, shape)
    bench.t.assign(total, total + bench.t.cast(NARROW, bench.rows(shape)))
    bench.result = bench.t.assigned(total)
    x = numbered(1100, shape[1]) % 97
    assert not bench.run(5, x=x, steps=1100 // shape[0], every=every).numpy_steps
