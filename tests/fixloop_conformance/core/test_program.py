"""program.md: every back end of the subject against the oracle's exact evaluator."""

import math

import mpmath
import numpy as np
import pytest

from fixloop_conformance.capabilities.programs import Oracle
from fixloop_conformance.harness import clause, count, for_all, premise
from fixloop_conformance.harness.programs import Case, programs

PRIMITIVES = {
    "PROGRAM-1": ("step", "lsb"),
    "PROGRAM-3": ("add", "subtract", "multiply", "negate", "absolute"),
    "PROGRAM-4": ("cast",),
    "PROGRAM-5": ("mac",),
    "PROGRAM-6": ("sum", "maximum"),
    "PROGRAM-7": ("compare", "select"),
    "PROGRAM-8": ("lookup",),
    "PROGRAM-9": ("leading_one", "shift"),
    "PROGRAM-10": ("divide", "square_root"),
    "PROGRAM-11": ("random",),
    "PROGRAM-12": ("transpose", "take", "spread"),
    "PROGRAM-13": ("function", "singular_value"),
}


def node(op, *operands, shape=(1, 1), **options):
    return {"op": op, "operands": list(operands), "shape": list(shape), **options}


def naming_last(*nodes):
    return {"nodes": list(nodes), "tensors": [{"name": "t", "layer": None, "node": len(nodes) - 1}]}


def check(subject, case):
    """Returns the oracle's steps."""
    __tracebackhide__ = True
    (expected,) = Oracle().run_program(**vars(case)).values()
    for back_end, found in subject.run_program(**vars(case)).items():
        assert len(found) == len(expected), (
            f"{back_end} takes {len(found)} steps, not {len(expected)}"
        )
        for step, pair in enumerate(zip(expected, found, strict=True)):
            for part in ("tensors", "overflows", "state"):
                wanted, got = (it[part] for it in pair)
                for at in wanted:
                    place = (
                        f"{back_end}, step {step}: {part} of node {at}, {case.program['nodes'][at]}"
                    )
                    same = np.array_equal(wanted[at], got[at], equal_nan=True)
                    assert same, f"{place}\n  oracle {wanted[at]}\n  subject {got[at]}"
    return expected


@pytest.mark.parametrize(
    "ops", [pytest.param(ops, marks=clause(name), id=name) for name, ops in PRIMITIVES.items()]
)
@for_all(lambda ops: programs(ops, most_nodes=3), examples=6)
def test_each_primitive_gives_the_oracles_bits(subject, ops, case):
    premise(check(subject, case))


@clause("PROGRAM-2", "PROGRAM-15")
@for_all(programs(), examples=40)
def test_every_back_end_agrees_on_random_programs(subject, case):
    premise(check(subject, case))


@clause("PROGRAM-2")
def test_states_move_on_together(subject):
    first, second = (node("state", shape=(1, 3), word=0, next=other) for other in (1, 0))
    program = naming_last(first, second, node("cast", 0, shape=(1, 3), word=0))
    steps = check(
        subject, Case(program, ["ap_fixed<8,4>"], {0: [[1, 2, 3]], 1: [[4, 5, 6]]}, steps=3)
    )
    assert [step["tensors"][2] for step in steps] == [[[1, 2, 3]], [[4, 5, 6]], [[1, 2, 3]]]
    count()


@clause("PROGRAM-13")
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "power"])
def test_functions_lie_within_two_ulp_of_the_true_value(subject, name):
    values, shape = [0.001, 0.3, 1, 2.5, 17, 40, 700], (1, 7)
    operands = [0, 1] if name == "power" else [0]
    program = naming_last(
        node("input", shape=shape, name="v"),
        node("constant", values=[0.37], floating=True),
        node("function", *operands, shape=shape, name=name),
        node("cast", 2, shape=shape, word=0),
    )
    true = (lambda v: mpmath.power(v, 0.37)) if name == "power" else getattr(mpmath, name)
    results = subject.run_program(**vars(Case(program, ["float"], inputs={"v": [values]})))
    with mpmath.workdps(40):
        for (step,) in results.values():
            for value, found in zip(values, step["tensors"][3][0], strict=True):
                assert abs(found - true(value)) <= 2 * math.ulp(found)
                count()


@clause("PROGRAM-14")
@pytest.mark.parametrize("format", ["float", "ap_fixed<8,4,AP_RND,AP_SAT>"])
def test_a_step_is_void_from_the_first_value_that_is_not_finite(subject, format):
    program = naming_last(
        node("state", word=0, next=2),
        node("multiply", 0, 0),
        node("cast", 1, word=0),
        node("cast", 2, word=1),
    )
    steps = check(subject, Case(program, ["float", format], {0: [[2.0**100]]}, steps=6))
    assert len(steps) == 3
    count()


@clause("PROGRAM-15")
@pytest.mark.parametrize("overflow", ["AP_SAT", "AP_WRAP"])
@pytest.mark.parametrize("terms", [7, 8, 9])
@pytest.mark.parametrize("sign", [1, -1])
def test_products_that_round_up_may_overflow_a_sum_that_their_exact_total_fits(
    subject, sign, terms, overflow
):
    rounding = "AP_RND" if sign > 0 else "AP_RND_MIN_INF"
    program = naming_last(
        node("state", shape=(1, terms), word=0, next=0),
        node("state", shape=(terms, 1), word=0, next=1),
        node("constant", values=[0], floating=False),
        node("constant", values=[1], floating=False),
        node("mac", 0, 1, 2, 3, word=1, fused=False, order=None),
    )
    formats = ["ap_fixed<8,4>", f"ap_fixed<4,4,{rounding},{overflow}>"]
    (step,) = check(subject, Case(program, formats, {0: [[sign / 2] * terms], 1: [[1]] * terms}))
    assert bool(step["overflows"][4]) == (terms > 7 + (sign < 0))
    count()
