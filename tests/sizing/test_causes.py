"""Each cause, from a design that is plainly wrong in one role."""

from functools import partial

import pytest

from fixloop.engine.loop import Loop
from fixloop.formats.fixed import parse_format
from fixloop.sizing.bench import Bench
from fixloop.sizing.cases import Case, start_of
from fixloop.sizing.causes import explain
from fixloop.sizing.design import Design, End, Slot
from fixloop.sizing.roles import purposes
from fixloop.sizing.runner import Runner
from fixloop.studies.loading import load_study

LOOP = Loop.build(layers=[3, 1])
WIDE = Design.wide(LOOP, "AP_RND", "AP_SAT")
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
    case = Case(start_of(load_study(STUDY).cell(), 1))
    changed = WIDE.with_words({Slot(role): parse_format(f"ap_fixed<{word},AP_RND,AP_SAT>")})
    bench = Bench(partial(map, Runner()))
    bench.attempts(None, [case])
    (sound,) = bench.examined(WIDE, [case])
    (failed,) = bench.examined(changed, [case])
    assert (sound.passed, failed.passed) == (True, False)
    found = explain(End(role, side), purposes(LOOP)[role], failed, sound)
    assert found[0] == cause
    assert detail in found[1]


@pytest.mark.parametrize(("learning_rate", "is_erratic"), [(0.05, False), (0.0995, True)])
def test_a_run_on_the_edge_of_stability_is_erratic(learning_rate, is_erratic):
    """The curvature is 2·x² ≈ 20, so the edge is at η = 0.1."""
    data = {"teacher": [[1.0]], "range": [3.161, 3.163]}
    keys = {"layers": [1, 1], "bias": False, "theta": [0.999], "data": data}
    case = Case(start_of(load_study(keys | {"learning_rate": learning_rate}).cell(), 1))
    bench = Bench(partial(map, Runner()))
    assert bench.passes(None, [case])
    assert bool(bench.erratic([case])) == is_erratic
