"""The suite can fail: it catches every wrong implementation of the catalogue."""

import pytest

from fixloop_conformance.wrong import catalogue


def entries():
    """The default run takes the first entry of each clause's page, and the night all others."""
    pages = set()
    for entry in catalogue():
        page = entry.caught_by.partition("-")[0]
        yield pytest.param(entry, id=entry.name, marks=[pytest.mark.nightly] * (page in pages))
        pages.add(page)


@pytest.mark.parametrize("entry", list(entries()))
def test_the_suite_catches(entry):
    assert entry.catch(), f"no test of {entry.caught_by} fails"


def test_the_catalogue_is_large_and_its_names_are_distinct():
    assert len({entry.name for entry in catalogue()}) == len(catalogue()) >= 30
