"""Faults planted in the exported C++ are located, and explained where a setting can."""

import pytest

from firmware.faults import FAULTS, examine, is_explained


@pytest.mark.nightly
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_planted_fault(tmp_path, fault):
    outcome = examine(fault, tmp_path)
    assert (outcome.located, outcome.first[1]) == (True, fault.tensor)
    assert is_explained(fault, outcome.causes) if fault.cause else outcome.causes == []
