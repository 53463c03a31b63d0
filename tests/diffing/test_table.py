"""A comparison knows a step only through the table that it is given."""

import pytest

from fixloop_compare.comparison import Comparison
from fixloop_compare.table import Entry
from fixloop_oracle.loop import Loop

LOOP = Loop.build(layers=[1, 1], learning_rate=1)
TABLE = [
    Entry("output", 0, "ap_fixed<8,4>", "OTHER-1"),
    Entry("error_sum", None, "ap_fixed<8,6>", "OTHER-2"),
    Entry("scaled_error", 0, "ap_fixed<8,2>", "OTHER-3"),
]


def opened(value, **fields):
    log = {"step": 4, **fields, "error_sum": value}
    return {"scaled_error": [[value]], "output": [[value]], "log": log}


@pytest.mark.parametrize("table", [TABLE, TABLE[::-1]])
def test_order_format_and_clause_come_from_the_table(table):
    found = list(Comparison(LOOP, table).steps(opened(1.0), opened(1.25)))
    assert [Entry(it.tensor, it.layer, it.format, it.clause) for it in found] == table
    assert {it.clause: it.lsbs for it in found} == {"OTHER-1": 4, "OTHER-2": 1, "OTHER-3": 16}


@pytest.mark.parametrize("counter", ["loss", "gain", "gradient_norm", "cosine"])
@pytest.mark.parametrize("size", [1.0, 1e200])
def test_a_counter_is_exact_whatever_it_is_called(counter, size):
    field = f"overflow_{counter}"
    expected, found = (opened(size, **{field: [count]}) for count in (2**52, 2**52 + 1))
    (mismatch,) = Comparison(LOOP, TABLE).steps(expected, found)
    assert (mismatch.tensor, mismatch.clause, mismatch.bound) == (field, "LOG-1", None)
