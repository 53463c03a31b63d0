import pytest

from fixloop.readers.tables import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, names=("a", "b"), name="my data #1.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, names, **options)

    return read
