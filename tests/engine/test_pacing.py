"""How long compiled calls are. The clock is made up: a step takes a microsecond."""

import pytest

from fixloop.engine.pacing import Pacing

STEP = 1e-6


def call(pacing, proved=True):
    """Its length in ms."""
    seconds = pacing.steps * STEP
    pacing.note(pacing.steps, seconds, proved)
    return 1e3 * seconds


def test_calls_grow_by_a_quarter_until_ctrl_c_would_have_to_wait():
    pacing = Pacing(5 * STEP, 100)
    lengths = [call(pacing) for _ in range(21)]
    growing = [2.25 * 1.25**n for n in range(14)]
    assert lengths == pytest.approx([1, 2, 2, 2, 2, *growing, 50, 50], rel=0.01)


def test_after_a_failure_a_call_risks_a_quarter_of_the_calm_since():
    pacing = Pacing(STEP, 100)
    for _ in range(21):
        call(pacing)
    call(pacing, proved=False)
    calls = [(pacing.is_calm, call(pacing)) for _ in range(7)]
    assert [calm for calm, _ in calls] == [False] * 4 + [True] * 3
    assert [ms for _, ms in calls] == pytest.approx([2] * 5 + [2.5, 3.125], rel=0.01)


def test_a_call_that_ends_the_work_early_says_nothing_of_the_speed():
    pacing = Pacing(STEP, 100)
    steps = pacing.steps
    pacing.note(3, 1e-4, proved=True)
    assert pacing.steps == steps


def test_a_large_state_is_not_copied_for_a_few_steps():
    pacing = Pacing(STEP, 3_000_000)
    lengths = [call(pacing, proved) for proved in (True, False, True)]
    assert lengths == pytest.approx([300] * 3, rel=0.02)
