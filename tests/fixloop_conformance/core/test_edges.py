"""datapath.md and backpass.md at the limits of formats, where a skipped range check would show."""

import pytest

from fixloop_conformance.harness import clause, count, for_all, share
from fixloop_conformance.harness.agreement import check_run, check_trace
from fixloop_conformance.harness.edges import SITES, edge_call, edge_calls, with_tight_operands
from fixloop_conformance.harness.words import word

SUMS = [
    pytest.param("forward sum", marks=clause("DATAPATH-3")),
    pytest.param("backward sum", marks=clause("BACKPASS-2")),
    pytest.param("batch sum", marks=clause("BACKPASS-4")),
]
CASTS = [
    pytest.param("input", marks=clause("DATAPATH-2")),
    pytest.param("target", marks=clause("DATAPATH-2")),
    pytest.param("activation", marks=clause("DATAPATH-4")),
    pytest.param("delta", marks=clause("BACKPASS-1")),
    pytest.param("gradient", marks=clause("BACKPASS-4")),
    pytest.param("update", marks=clause("DATAPATH-6")),
    pytest.param("weight", marks=clause("DATAPATH-8")),
    pytest.param("bias", marks=clause("DATAPATH-8")),
]


@pytest.mark.parametrize("site", SUMS)
@pytest.mark.parametrize("sign", [1, -1])
def test_eight_halves_round_up_past_the_limit_though_their_sum_fits(subject, site, sign):
    # Each product of 0.5 is cast to 1. The sum saturates at 7; left unchecked it would be 8.
    case = edge_call(site, "ap_fixed<4,4,AP_RND,AP_SAT>", [0.5] * 8, sign)
    for variant in (case, with_tight_operands(case, SITES[site].role)):
        expected = check_trace(subject, variant, SITES[site].tensor)
        assert expected.total(f"overflow_{SITES[site].counter}") == 1


@pytest.mark.parametrize("site", CASTS)
def test_a_value_under_an_lsb_from_a_limit_rounds_past_it(subject, site):
    for rounding, value in (("AP_RND", 7.5), ("AP_TRN", -8.125)):
        case = edge_call(site, word(4, 4, rounding), [value])
        expected = check_trace(subject, case, SITES[site].tensor)
        assert expected.total(f"overflow_{SITES[site].counter}") == 1
        count()


def check_edge(subject, site, case):
    expected = check_trace(subject, case, SITES[site].tensor)
    overflowed = expected.total(f"overflow_{SITES[site].counter}") > 0
    share("runs one LSB past a limit", overflowed, at_least=0.1)
    share("runs on a limit or one LSB inside", not overflowed, at_least=0.1)


@pytest.mark.parametrize("site", SUMS)
@for_all(edge_calls, examples=40)
def test_a_sum_at_a_limit(subject, site, case):
    check_edge(subject, site, case)


@pytest.mark.parametrize("site", CASTS)
@for_all(edge_calls, examples=20)
def test_a_cast_at_a_limit(subject, site, case):
    check_edge(subject, site, case)


@clause("LOG-1")
@pytest.mark.parametrize("site", list(SITES))
@for_all(edge_calls, examples=6)
def test_only_what_passes_a_limit_is_counted(subject, site, case):
    check_run(subject, case, "overflows", f"overflow_{SITES[site].counter}")
