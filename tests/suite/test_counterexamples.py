"""A failure shrinks to a call of a line or two, which still shows the fault when it is pasted."""

from types import SimpleNamespace

import numpy as np
import pytest

from fixloop_conformance.core import test_backpass, test_datapath, test_edges, test_program
from fixloop_conformance.harness import for_all, profiles, program_cases
from fixloop_conformance.harness.agreement import check_trace
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.coverage import Coverage, judged
from fixloop_conformance.harness.edges import SITES, edge_call, terms_adding_to
from fixloop_conformance.harness.laws import THROTTLE, controllers
from fixloop_conformance.harness.reference import expect, loop_of
from fixloop_conformance.harness.subjects import load_subject
from fixloop_conformance.harness.words import EVERY, MODE_PAIRS, word
from fixloop_conformance.wrong import catalogue
from fixloop_oracle.formats import parse_format

TWO_LINES = 240
FORGETS_ROUNDING = "the_bound_on_a_sum_forgets_that_products_round_up"
TRAINS_DEFAULTS = {
    "bias": True,
    "loss": "mse",
    "batch": 1,
    "precision": "float",
    "controller": "none",
}


def wrong_subject(name):
    return next(entry for entry in catalogue() if entry.name == name).subject()


def pasted(text):
    def train(**given):
        return call(**TRAINS_DEFAULTS | given)

    return eval(text, {"fixloop": SimpleNamespace(train=train)})


def counterexample(test, subject, seed, **parameters) -> str:
    seen, profile = Coverage(), profiles.Profile(scale=1, seed=seed)
    with pytest.raises(AssertionError), profiles.using(profile), judged(seen):
        test(subject=subject, **parameters)
    return seen.counterexample


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.nightly) for seed in range(1, 6))]
)
@pytest.mark.parametrize(
    ("name", "test", "tensor"),
    [
        ("saturating_only_the_final_sum", test_datapath.test_multiply_accumulate, "accumulator"),
        ("relu_mask_at_zero", test_backpass.test_hidden_gradient, "delta"),
        ("missing_two_over_m", test_backpass.test_output_gradient, "delta"),
    ],
)
def test_a_counterexample_is_short_and_still_fails(name, test, tensor, seed):
    subject = wrong_subject(name)
    text = counterexample(test, subject, seed)
    assert len(text) <= TWO_LINES, text
    check_trace(load_subject("oracle"), pasted(text), tensor)
    with pytest.raises(AssertionError, match=tensor):
        check_trace(subject, pasted(text), tensor)


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("name", "op"),
    [("a_mac_is_always_fused", "mac"), ("the_leading_one_counts_from_one", "leading_one")],
)
def test_a_program_shrinks_to_a_few_nodes_and_still_fails(name, op):
    subject, test = wrong_subject(name), test_program.test_each_primitive_gives_the_oracles_bits
    case = eval(counterexample(test, subject, 0, ops=(op,)), vars(program_cases))
    assert len(case.program["nodes"]) <= 6, case
    assert len(repr(case)) <= 2 * TWO_LINES, case
    with pytest.raises(AssertionError):
        program_cases.check_program(subject, case)


def test_the_short_text_of_a_call_means_the_same_run():
    @for_all(calls(regimes=EVERY, controllers=controllers("none", THROTTLE), lanes=False))
    def test(case):
        again = pasted(repr(case))
        assert loop_of(again) == loop_of(case)
        np.testing.assert_equal(*({k: it[k] for k in ("x", "y", "theta")} for it in (again, case)))

    with judged(Coverage()):
        test()


@pytest.mark.parametrize("site", [name for name, site in SITES.items() if site.is_a_sum])
def test_a_bound_that_forgets_rounding_is_caught_in_every_sum(site):
    subject = wrong_subject(FORGETS_ROUNDING)
    with pytest.raises(AssertionError, match="failed at step 0"):
        test_edges.test_eight_halves_round_up_past_the_limit_though_their_sum_fits(subject, site, 1)
    assert counterexample(test_edges.test_a_sum_at_a_limit, subject, 0, site=site)


@pytest.mark.parametrize("site", SITES)
def test_an_edge_overflows_exactly_when_it_lies_past_a_limit(site):
    for index, modes in enumerate(MODE_PAIRS[::5]):
        format, size = word(4, 2, *modes), ("smaller", "exact", "larger")[index % 3]
        least, greatest = parse_format(format).codes
        for code in (least - 1, least, greatest, greatest + 1):
            terms = terms_adding_to(code, 3 if SITES[site].is_a_sum else 1, format, size)
            overflows = expect(edge_call(site, format, terms)).learner.overflows
            assert any(overflows[SITES[site].counter]) != (least <= code <= greatest), format
