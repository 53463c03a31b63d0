"""Files that could be read as other numbers without a word are read rightly, or refused."""

from pathlib import Path

import numpy as np
import pytest

from fixloop.errors import InputError
from fixloop.readers.tables import read_table
from fixloop.readers.totals import summary_row

SAMPLES = Path(__file__).parent / "samples"
NAMES = ["a", "b", "y"]
CLEAN = np.loadtxt(SAMPLES / "clean.csv", delimiter=",", skiprows=1)


def matrix(table):
    return np.hstack(list(table.columns.values()))


def as_text(rows):
    return "a,b,y\n" + "".join(",".join(f"{it:.2f}" for it in row) + "\n" for row in rows)


@pytest.mark.parametrize(("file", "names"), [("word_total.csv", NAMES), ("spaces.txt", [0, 1, 2])])
def test_samples_that_equal_the_clean_one(file, names):
    assert matrix(read_table(SAMPLES / file, names)).tolist() == CLEAN.tolist()


@pytest.mark.parametrize(
    ("file", "names", "cause"),
    [
        ("sum_row.csv", NAMES, "row 302 sums up other rows"),
        ("open_quote.csv", NAMES, "row 202 has a stray quote"),
        ("thousands.tsv", NAMES, "'1.892' may hold thousands or decimals"),
        ("ila_binary.csv", [0, 1, 2], "radix BINARY; in Vivado, set it to Signed or Unsigned"),
        ("ila_binary.csv", ["u/b[7:0]"], "radix BINARY"),
    ],
)
def test_samples_that_are_refused(file, names, cause):
    with pytest.raises(InputError, match=cause):
        read_table(SAMPLES / file, names)


TOTAL, MEAN = CLEAN.sum(axis=0), CLEAN.mean(axis=0)
CENTRED = CLEAN - np.round(MEAN, 2)
SUMMARIES = {
    "total on top": ([TOTAL, *CLEAN], 2),
    "subtotal": ([*CLEAN[:24], CLEAN[:24].sum(axis=0), *CLEAN[24:]], 26),
    "total of unrounded values": ([*CLEAN, TOTAL + 0.3], 302),
    "total of two columns": ([*CLEAN, [7, *TOTAL[1:]]], 302),
    "total of negative values": ([*-CLEAN, -TOTAL], 302),
    "total near zero": ([*CENTRED, CENTRED.sum(axis=0)], 302),
    "mean": ([*CLEAN, MEAN], 302),
    "means and a total": ([*CLEAN, [*MEAN[:2], TOTAL[2]]], 302),
    "several footers": ([*CLEAN, MEAN, TOTAL, CLEAN.min(axis=0), CLEAN.max(axis=0)], 302),
}


@pytest.mark.parametrize("kind", SUMMARIES)
def test_a_summary_row_is_known_by_its_values(read, kind):
    rows, line = SUMMARIES[kind]
    with pytest.raises(InputError, match=f"row {line} sums up"):
        read(as_text(rows), NAMES)


@pytest.mark.parametrize("kind", ["total on top", "total of negative values", "several footers"])
def test_a_total_at_either_end_is_known_from_one_column(read, kind):
    rows, line = SUMMARIES[kind]
    with pytest.raises(InputError, match=f"row {line} sums up"):
        read(as_text(rows if len(rows) == 301 else [*CLEAN, TOTAL, MEAN]), ["y"])


def test_a_total_is_found_over_gaps(read):
    text = as_text([*CLEAN, TOTAL + np.array([50, 0, 50])]).replace("\n", "\n50,,50\n", 1)
    with pytest.raises(InputError, match="row 303 sums up"):
        read(text, NAMES)


HONEST = {
    "normal": lambda draws: draws.normal(size=(60, 3)),
    "heavy tails": lambda draws: draws.standard_cauchy((60, 3)),
    "symbols": lambda draws: draws.choice([-1.0, 0.0, 1.0], (60, 2)),
    "counts": lambda draws: draws.poisson(0.7, (60, 3)).astype(float),
    "random walks": lambda draws: draws.normal(size=(60, 3)).cumsum(axis=0),
    "doubling": lambda draws: np.outer(2.0 ** np.arange(60), draws.random(2)),
    "constant": lambda draws: np.tile(draws.integers(0, 2, 3), (60, 1)).astype(float),
    "a spike at the end": lambda draws: np.vstack([draws.random((60, 3)), [1000] * 3]),
}


@pytest.mark.parametrize("kind", HONEST)
@pytest.mark.parametrize("columns", [1, 3])
def test_samples_are_not_taken_for_summaries(kind, columns):
    tables = (HONEST[kind](np.random.default_rng(seed)) for seed in range(100))
    assert {summary_row(list(table.T[:columns])) for table in tables} == {None}


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("second", [3, 4, 200])
def test_two_ditto_marks_swallow_no_rows(read, separator, place, second):
    rows = [["a", "b"], *([str(at), "7"] for at in range(1, 300))]
    for at, row in enumerate(rows):
        row.insert(place, '"' if at in (2, second) else "note")
    with pytest.raises(InputError, match="row 3 has a stray quote"):
        read("\n".join(map(separator.join, rows)))


def test_two_ditto_marks_in_one_row_shift_no_cells(read):
    with pytest.raises(InputError, match=r"row 3 has 4 cells.*ditto"):
        read('site,tool,a,b,c\nx,y,1,2,3\n",",4,5,6\n')


@pytest.mark.parametrize(
    "text", ["a\tb\n1.892\t7\n652\t8\n", "a b\n1.892 7\n652 8\n", 'a,b,T\n1.892,7,"21,5"\n']
)
def test_points_that_may_group_thousands_need_a_setting(read, text):
    with pytest.raises(InputError, match="may hold thousands or decimals"):
        read(text)
    assert matrix(read(text, decimal=","))[0, 0] == 1892
    assert matrix(read(text, decimal="."))[0, 0] == 1.892


def test_three_decimals_beside_a_counter_are_decimals(read):
    assert matrix(read("a\tb\n1\t20.125\n2\t21.000\n")).tolist() == [[1, 20.125], [2, 21]]


CAPTURE = """Sample in Buffer,Sample in Window,TRIGGER,x[7:0],valid,y[7:0]
Radix - UNSIGNED,UNSIGNED,UNSIGNED,SIGNED,HEX,HEX
0,0,1,-44,1,10
1,1,0,26,0,27
"""


@pytest.mark.parametrize("names", [["Sample in Buffer", "x[7:0]", "valid"], [0, 3, 4]])
def test_a_capture_is_read_where_its_radix_is_decimal(read, names):
    table = read(CAPTURE, names)
    assert (matrix(table).tolist(), table.dropped) == ([[0, -44, 1], [1, 26, 0]], 0)
    with pytest.raises(InputError, match="radix HEX"):
        read(CAPTURE, [*names, 5])


def test_bits_without_a_radix_row_are_no_decimals(read):
    with pytest.raises(InputError, match="column 1 holds bits, as in 0011"):
        read("1 1010\n2 0011\n3 1111\n", [0, 1])
    assert matrix(read("1010\n1000\n1111\n", [0])).ravel().tolist() == [1010, 1000, 1111]


def test_a_label_is_one_class_however_its_accents_are_encoded(read):
    table = read("a,b\n1,caf\u00e9\n2,cafe\u0301\n3,tea\n", label_column="b")
    assert (table.labels, table.columns["b"].ravel().tolist()) == (["café", "tea"], [0, 0, 1])
