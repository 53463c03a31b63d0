"""Tables as people save them give the same numbers, or a message that names the cause."""

import gzip
import io
import pickle
import time

import numpy as np
import pytest

from fixloop.errors import InputError
from fixloop.readers import columns, tables
from fixloop.readers.tables import read_table

CLEAN = "Time,Temp °C,Flow\nt1,1.5,-20\nt2,2.25,30\nt3,-0.125,4e2\n"
EXPECTED = {"Temp °C": [1.5, 2.25, -0.125], "Flow": [-20, 30, 400]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ALIGNED = """Plant 7
Time          Temp °C   Flow
-----------   -------   ----
Monday 9:00       1.5    -20
Monday 10:00     2.25     30
Monday 11:00   -0.125    4e2
"""
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "bars": CLEAN.replace(",", " | ").encode(),
    "aligned": ALIGNED.encode(),
    "aligned decimal commas": ALIGNED.replace(".", ",").encode(),
    "spaces and quotes": CLEAN.replace("Temp °C", '"Temp °C"').replace(",", " ").encode(),
    "header as a comment": "# Temp °C,Flow\n1.5,-20\n2.25,30\n-.125,400\n".encode(),
    "note of two lines": CLEAN.replace("t2", '"pump 2 off,\nthen ""on"" again"').encode(),
    "inch mark": CLEAN.replace("t2", '2" pipe').encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "decimal commas": EUROPEAN.encode(),
    "quoted decimal commas": 'Temp °C,Flow\n"1,5",-20\n"2,25",30\n"-0,125",400\n'.encode(),
    "title": f"Plant 7, March\n\n{CLEAN}".encode(),
    "padded title": f"Plant 7,,\n,,\n{CLEAN}".encode(),
    "title over decimal commas": f"Plant 7, March\nBy: A, B\n\n{EUROPEAN}".encode(),
    "empty rows and columns": (CLEAN.replace("\n", ",,\n\n") + ",,,,\n").encode(),
    "letter case and spaces": CLEAN.replace("Flow", " FLOW ").replace(",3", ", 3").encode(),
}


def values(table):
    return {name: column.ravel().tolist() for name, column in table.columns.items()}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_numbers(read, form):
    table = read(SAVED[form], list(EXPECTED))
    assert (values(table), table.dropped) == (EXPECTED, 0)


def test_rows_with_a_gap_are_dropped_and_counted(read):
    text = "a;b;c\n1,5;2;\n-200,0;3;x\n4;;x\n5;N/A;x\n6\n;;\n7;8;-200\n"
    table = read(text, missing=[-200, "n/a"])
    assert (values(table), table.dropped) == ({"a": [1.5, 7], "b": [2, 8]}, 4)


@pytest.mark.parametrize("header", ["", "a,b,c\n"])
def test_columns_by_number(read, header):
    assert values(read(f"{header}1,2,3\n4,5,6\n", [2, 0])) == {2: [3, 6], 0: [1, 4]}


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ", ", ";", "   "])
@pytest.mark.parametrize("header", ["", "a{0}b{0}c", "Run 7 of 2026\na{0}b{0}c"])
@pytest.mark.parametrize("style", ["%.18e", "%9.3f", "%g"])
def test_what_numpy_writes(read, delimiter, header, style):
    matrix, text = np.array([[1.5, -20, 300], [100, 200, 0.125]]), io.StringIO()
    np.savetxt(text, matrix, style, delimiter, header=header.format(delimiter))
    for names in [[], [0, 1, 2], *([["a", "b", "c"]] if header else [])]:
        assert list(values(read(text.getvalue(), names)).values()) == matrix.T.tolist()


@pytest.mark.parametrize(
    "text", ["1,5;2\n3;4\n", "1,5 2\n3 4\n", "Run 7 today\n\t1.5 \t2\n\t3 4\n", "1.5,2,\n3,4,\n"]
)
def test_the_numbers_tell_the_separator(read, text):
    assert values(read(text, [])) == {0: [1.5, 3], 1: [2, 4]}


def test_another_code_page_spoils_only_its_own_letters(read):
    content = EUROPEAN.encode("cp1252")
    assert list(values(read(content, [1, "Flow"])).values()) == list(EXPECTED.values())
    with pytest.raises(InputError, match="is not UTF-8, so 'Temp °C' cannot be found"):
        read(content, list(EXPECTED))


def test_time_grows_linearly_with_named_columns(read):
    def seconds(count):
        names = [f"Weight_{at}" for at in range(count)]
        text = ",".join(names).lower() + "\n" + ",".join(map(str, range(count))) + "\n"
        start = time.process_time()
        assert values(read(text, names))[names[-1]] == [count - 1]
        return time.process_time() - start

    assert seconds(8000) < 24 * seconds(1000)  # 8 if linear, and 64 if quadratic


def test_an_exact_name_beats_another_letter_case(read):
    assert values(read("t,T\n1,2\n", ["T", "t"])) == {"T": [2], "t": [1]}


def test_a_given_decimal_mark_settles_thousands(read):
    text = 'a,b\n"1,234",5\n"2,500",6\n'
    assert values(read(text, decimal="."))["a"] == [1234, 2500]
    assert values(read(text, decimal=","))["a"] == [1.234, 2.5]
    assert values(read("a;b\n1.137;2\n541;3\n", decimal=","))["a"] == [1137, 541]
    assert values(read("a,b\n1.137,2\n541,3\n"))["a"] == [1.137, 541]


@pytest.mark.parametrize(
    ("late", "cause"), [("2,5", "has a point"), ("nan", "not finite"), ("1_0", "not a number")]
)
def test_a_fault_far_down_the_file_is_found(read, late, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read("a;b\n" + "1.5;2\n" * 9000 + f"{late};2\n")
    assert "row 9002" in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,bb\n1,2\n", "unknown column 'b'; did you mean 'bb'"),
        ("a,b,B \n1,2,3\n".replace("b,", "B,"), "2 columns named 'b'"),
        ("a,b\n1,2\n3,oops\n", "row 3, column 'b': 'oops' is not a number"),
        ("a,b\n1,inf\n", "not finite"),
        ("a,b\n1,\n2,\n", "'b' lacks the most"),
        ("a,b\n1,2\n1,5,2,5\n", "row 3 has 4 cells"),
        ('a,b\n"1,234",5\n', "thousands or decimals"),
        ("a;b\n1.137;243\n541;15\n", "'1.137' may hold thousands or decimals"),
        ("a;b\n1.242,5;2\n", 'set data.decimal = ","'),
        ("a;b\n°C;hPa\n1;2\n", "holds units"),
        ("a b c\n1 2 3\n4   6\n", "row 3 has 2 cells, but the table has 3"),
        ("a,b\n1\x002,3\n", "a binary file"),
        (b"PK\x03\x04rest", "xlsx workbook"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"MATLAB 5.0 MAT-file, Platform: GLNXA64", "MATLAB .mat"),
        (pickle.dumps([1.5]), "pickle"),
        (np.linspace(1, 2, 50, dtype=np.float32).tobytes(), "a binary file"),
        (gzip.compress(b"PAR1\x15\x04", mtime=0), "Parquet"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "gzip file that is cut short"),
        pytest.param(b"a,b\n" + b"1,2\n" * 40_000 + b"\xe9,3\n", "row 40002", id="late latin-1"),
    ],
)
def test_a_bad_table_is_refused_in_one_line(read, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(content)
    assert "my data #1.csv" in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_limits(read, monkeypatch):
    monkeypatch.setattr(columns, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="keep fewer rows"):
        read("a,b\n1,2\n3,4\n5,6\n")
    monkeypatch.setattr(tables, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read(gzip.compress(b"1,2\n" * 1000))
    monkeypatch.setattr(tables, "MAX_BYTES", 4)
    with pytest.raises(InputError, match="over the limit"):
        read("a,b\n1,2\n")


def test_numpy_files(tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2)
    matrix[1, 0] = -9.99
    np.save(tmp_path / "plain.npy", matrix)
    np.save(tmp_path / "named.npy", np.rec.fromarrays(matrix.T, names="u,v"))
    np.savez(tmp_path / "both.npz", X=matrix, y=[7, np.nan, 9])

    assert values(read_table(tmp_path / "plain.npy", [1])) == {1: [1, 3, 5]}
    assert values(read_table(tmp_path / "named.npy", ["U"], [-9.99])) == {"U": [0, 4]}
    table = read_table(tmp_path / "both.npz", ["x", "y"], ["NaN"])
    assert (table.columns["x"].tolist(), table.dropped) == ([[0, 1], [4, 5]], 1)
    with pytest.raises(InputError, match=r"row 1 \(from 0\) of 'y' is nan"):
        read_table(tmp_path / "both.npz", ["y"])
    with pytest.raises(InputError, match="has no column names"):
        read_table(tmp_path / "plain.npy", ["u"])


class Trap:
    sprung = False

    def __reduce__(self):
        return setattr, (Trap, "sprung", True)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_nothing_is_unpickled(tmp_path, name, save):
    save(tmp_path / name, np.array([[Trap()]], dtype=object))
    with pytest.raises(InputError, match="objects are never loaded"):
        read_table(tmp_path / name, [0])
    assert not Trap.sprung


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b"\x93NUMPY\x01\x00v\x00{'de", b"PK\x03\x04x"]
)
def test_a_broken_numpy_file_is_refused(read, content):
    with pytest.raises(InputError, match="not a whole NumPy file"):
        read(content, [0], name="a.npz")
