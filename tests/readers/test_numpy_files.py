"""A damaged NumPy file is refused. It never crashes a reader, or loses an array on the way."""

import numpy as np
import pytest

from fixloop.errors import InputError
from fixloop.models.reading import ModelFile
from fixloop.readers.tables import read_table

LAYERS = {"0.weight": np.eye(2), "1.weight": np.ones((2, 2))}


def as_table(path):
    return [column.tolist() for column in read_table(path, []).columns.values()]


def as_model(path):
    return ModelFile.of(path).read().theta.tolist()


def with_one_byte_changed(path, places):
    whole = path.read_bytes()
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        yield place


@pytest.mark.parametrize("read", [as_table, as_model])
def test_every_byte_of_an_archive(tmp_path, read):
    np.savez_compressed(path := tmp_path / "arrays.npz", **LAYERS)
    expected, refused = read(path), 0
    for place in with_one_byte_changed(path, range(path.stat().st_size)):
        try:
            assert read(path) == expected, place
        except InputError:
            refused += 1
    assert refused > 200


def test_a_header_whose_bracket_never_closes(tmp_path):
    np.save(path := tmp_path / "rows.npy", np.eye(2))
    path.write_bytes(path.read_bytes().replace(b"}", b" "))
    with pytest.raises(InputError, match=r"rows\.npy: is not a whole NumPy file"):
        as_table(path)
