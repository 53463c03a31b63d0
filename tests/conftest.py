"""Fixtures for every test that is not shipped."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets, which are not part of the repository."""
    folder = Path(os.environ.get("FIXLOOP_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public data sets: set FIXLOOP_DATA to the folder that holds them")
    return folder
