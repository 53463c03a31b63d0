"""Generated code takes the same rows as NumPy, in each way that it can load them."""

from itertools import product

import numpy as np
import pytest

from fixloop_conformance.harness.words import word

NARROW, WIDE = word(20, 20), word(32, 32)


def numbered(rows, columns):
    return np.arange(rows * columns).reshape(rows, columns) + 0.25


@pytest.mark.parametrize(
    ("shape", "format", "has_window"),
    [
        ((21, 2), NARROW, True),
        ((16, 2), WIDE, True),
        ((45, 5), NARROW, True),
        ((3, 19), NARROW, False),
        ((9, 1), WIDE, False),
        ((1, 19), WIDE, False),
    ],
)
def test_rows_go_round_from_any_place_in_data_of_any_length(bench, shape, format, has_window):
    """A call of many steps keeps all data in the window, and one of few loads each batch."""
    batch, columns = shape
    bench.result = bench.t.cast(format, bench.rows(shape))
    for rows, steps in product((1, 2, batch, batch + 1, 2 * batch + 3), (2, 9)):
        for first_row in {0, rows // 2, rows - 1}:
            ran = bench.run(x=numbered(rows, columns), first_row=first_row, steps=steps)
            assert (bool(ran.plan.layout.window), ran.numpy_steps) == (has_window, 0)


@pytest.mark.parametrize("format", [NARROW, WIDE])
def test_data_may_just_fill_the_window_or_just_not_fit(bench, format, monkeypatch):
    monkeypatch.setattr("fixloop.engine.pacing._FIRST_SECONDS", 1e3)
    batch, columns = 4096, 5
    bench.result = bench.t.cast(format, bench.rows((batch, columns)))
    (room,) = bench.run(x=numbered(1, columns)).plan.layout.window.values()
    for rows in (room - batch, room - batch + 1, room + 40):
        assert not bench.run(x=numbered(rows, columns), first_row=rows - 1, steps=11).numpy_steps


def test_rows_beyond_a_batch_count_no_overflow_and_join_no_sum(bench):
    """The lanes that pad a batch see the window's next rows."""
    x = bench.t.cast(word(8, 8), bench.rows((13, 2)))
    bench.result = bench.t.mac(word(20, 20), x.T, x)
    data = numbered(40, 2)
    data[13:16] = -1e300
    ran = bench.run(x=data, steps=12)
    assert ran.plan.layout.window
    assert (ran.numpy_steps, ran.overflows) == (0, 4 * 3 * 2)
