"""The suite can fail: it catches every wrong implementation of the catalogue."""

import pytest

from fixloop_conformance.wrong import catalogue


@pytest.mark.parametrize("entry", catalogue(), ids=lambda entry: entry.name)
def test_the_suite_catches(entry):
    assert entry.catch(), f"no test of {entry.caught_by} fails"


def test_the_catalogue_is_large_and_its_names_are_distinct():
    assert len({entry.name for entry in catalogue()}) == len(catalogue()) >= 30
