"""Programs as C++ on ap_fixed, against the oracle's exact evaluator (clause PROGRAM-15)."""

from itertools import product

import pytest

from firmware.cpp_programs import check_against_oracle, design_of, expected_steps
from firmware.drawing import examples_of
from fixloop.errors import InputError
from fixloop.firmware.cpp.sources import check_widths
from fixloop.formats.fixed import OVERFLOWS, parse_format
from fixloop.formats.spellings import ALL_ROUNDINGS
from fixloop.program.primitives import PRIMITIVES
from fixloop_conformance.harness.program_cases import node
from fixloop_conformance.harness.programs import OPS, Case, programs

# Folding leaves no setting and no LSB.
WRITTEN_OPS = set(PRIMITIVES) - {"input", "lsb"}


def drawn(strategy, count, number):
    """Those of `count` cases whose first step is not void."""
    return [case for case in examples_of(strategy, count, number) if expected_steps(case)]


def test_a_few_random_programs_give_the_oracles_bits(tmp_path):
    assert len(check_against_oracle(drawn(programs(), 3, 0), tmp_path)) >= 8


@pytest.mark.nightly
@pytest.mark.parametrize("number", range(1, 9))
def test_many_random_programs_give_the_oracles_bits(tmp_path, number):
    assert len(check_against_oracle(drawn(programs(most_nodes=21), 25, number), tmp_path)) >= 20


@pytest.mark.nightly
@pytest.mark.parametrize("op", sorted(WRITTEN_OPS.intersection(OPS)))
def test_each_primitive_gives_the_oracles_bits(tmp_path, op):
    assert op in check_against_oracle(drawn(programs([op], most_nodes=0), 20, 0), tmp_path)


def pairing(values, source, formats, results):
    """Nodes 0 and 1 are `values` as a column and a row. `results` follow for each format."""
    size = len(values)
    nodes = [node("state", shape=(size, 1), word=0, next=0), node("transpose", 0, shape=(1, size))]
    for word in range(1, len(formats) + 1):
        for op, *operands in results:
            operands = [len(nodes) + it if it < 0 else it for it in operands]
            casts = {"word": word} if op in ("cast", "divide", "square_root") else {}
            shape = [max(nodes[it]["shape"][axis] for it in operands) for axis in (0, 1)]
            nodes.append(node(op, *operands, shape=shape, **casts))
    named = [at for at, it in enumerate(nodes) if at and "word" in it]
    tensors = [{"name": f"node{at}", "layer": None, "node": at} for at in named]
    return Case(
        {"nodes": nodes, "tensors": tensors}, [source, *formats], {0: [[it] for it in values]}
    )


RESULTS = [
    *(it for op in ("add", "subtract", "multiply") for it in ((op, 0, 1), ("cast", -1))),
    ("divide", 0, 1),
    *(("add", 0, 1), ("divide", -1, 1)),
    *(("absolute", 0), ("square_root", -1)),
]


@pytest.mark.nightly
@pytest.mark.parametrize("rounding", ALL_ROUNDINGS)
def test_every_small_word_is_combined_and_cast_in_every_mode(tmp_path, rounding):
    values = [code / 4 for code in range(-16, 16) if code]
    types = ["ap_fixed<3,3", "ap_ufixed<4,2", "ap_fixed<1,1", "ap_fixed<2,9"]
    formats = [f"{it},{rounding},{overflow}>" for it, overflow in product(types, OVERFLOWS)]
    case = pairing(values, "ap_fixed<5,3>", formats, RESULTS)
    assert expected_steps(case)
    check_against_oracle([case], tmp_path)


@pytest.mark.nightly
@pytest.mark.parametrize("rounding", ALL_ROUNDINGS)
def test_binary64_results_are_cast_unrounded_at_any_size(tmp_path, rounding):
    sizes = [5e-324, 2.0**-600, 2.0**-54, 0.125, 0.375, 1 - 2.0**-53, 1, 1 + 2.0**-52, 2.25, 3]
    sizes += [2.0**53 + 2, 1e150, 1.7e308]
    formats = [
        f"ap_fixed<{it},{rounding},{overflow}>"
        for it in ("6,4", "48,2")
        for overflow in OVERFLOWS[:2]
    ]
    case = pairing([*sizes, *(-it for it in sizes)], "float", formats, RESULTS)
    assert expected_steps(case)
    check_against_oracle([case], tmp_path)


def long_words(first, second):
    """The ends of two formats and the values round zero, in every operation on two operands."""
    states = {}
    for at, text in enumerate((first, second)):
        own = parse_format(text)
        values = [own.lowest, -own.lsb * own.signed, 0, own.lsb, own.highest]
        states[at] = [values] if at else [[it] for it in values]
    nodes = [
        node("state", shape=shape, word=at, next=at) for at, shape in enumerate([(5, 1), (1, 5)])
    ]
    for pair in ((0, 1), (1, 0)):
        for relation in ("less", "at_most", "equal"):
            nodes.append(node("compare", *pair, shape=(5, 5), relation=relation))
        nodes.append(node("select", len(nodes) - 3, *pair, shape=(5, 5)))
        nodes += [node(op, *pair, shape=(5, 5)) for op in ("add", "subtract", "multiply")]
        nodes.append(node("negate", pair[0], shape=nodes[pair[0]]["shape"]))
        nodes.append(node("maximum", len(nodes) - 3, shape=(5, 1), by_row=True))
    results = range(2, len(nodes))
    nodes += [node("cast", it, shape=nodes[it]["shape"], word=2) for it in results]
    tensors = [
        {"name": f"node{at}", "layer": None, "node": at} for at in range(results.stop, len(nodes))
    ]
    formats = [first, second, "ap_fixed<48,12,AP_TRN,AP_SAT>"]
    return Case({"nodes": nodes, "tensors": tensors}, formats, states)


@pytest.mark.parametrize(
    "widths",
    [
        [(1, 32)],
        pytest.param(
            [*product((1, 16, 31, 32, 33, 48), (16, 32, 33, 48))], marks=pytest.mark.nightly
        ),
    ],
    ids=["one pair", "many"],
)
def test_signed_and_unsigned_words_mix_at_any_length(tmp_path, widths):
    """From 32 bits on, the headers compare such a pair as if both were unsigned."""
    cases = [long_words(f"ap_ufixed<{a},1>", f"ap_fixed<{b},1>") for a, b in widths]
    assert "compare" in check_against_oracle(cases, tmp_path)


def test_an_exact_value_too_wide_for_the_headers_is_refused():
    nodes = [
        node("state", shape=(1, 1), word=0, next=0),
        node("shift", 0, 0, shape=(1, 1), least=-1000, most=0),
        node("cast", 1, shape=(1, 1), word=0),
    ]
    case = Case({"nodes": nodes, "tensors": [{"name": "t", "layer": 0, "node": 2}]}, ["ap_int<8>"])
    with pytest.raises(InputError, match="one shift needs ap_fixed<1008,8>"):
        check_widths(design_of(case))
