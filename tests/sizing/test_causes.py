"""Each cause, from a design that is plainly wrong in one role."""

from dataclasses import replace

import pytest

from fixloop.formats.fixed import parse_format
from fixloop.sizing.bench import Bench, Case
from fixloop.sizing.causes import explain
from fixloop.sizing.design import Design, End
from fixloop.studies.study import load_study
from fixloop.sweeps.workers import inline

WIDE = Design.wide("AP_RND", "AP_SAT", bias=True)
STUDY = {"layers": [3, 1], "learning_rate": 0.05, "steps": 400, "drift": {"step": 5, "gain": 3}}


@pytest.mark.parametrize(
    ("role", "side", "word", "cause", "detail"),
    [
        ("input", "integer", "9,1", "overflow", "input of layer 0"),
        ("gradient", "integer", "12,-7", "overflow", "delta of layer 0"),
        ("update", "fraction", "4,6", "dead updates", "0 parameter moves"),
        ("activation", "fraction", "8,8", "error floor", "up from"),
        ("rate", "fraction", "6,4", "refused", "rounds to zero"),
    ],
)
def test_the_cause_is_named(role, side, word, cause, detail):
    case = Case(load_study(STUDY).cell())
    changed = WIDE.formats | {role: parse_format(f"ap_fixed<{word},AP_RND,AP_SAT>")}
    with inline(None) as pool:
        bench = Bench(pool, 1)
        (sound,) = bench.outcomes(WIDE, [case])
        (failed,) = bench.outcomes(replace(WIDE, words=tuple(changed.items())), [case])
    assert (sound.passed, failed.passed) == (True, False)
    found = explain(End(role, side), failed, sound)
    assert found[0] == cause
    assert detail in found[1]
