"""program.md: every back end of the subject against the oracle's exact evaluator."""

import math

import mpmath
import pytest

from fixloop_conformance.harness import clause, count, for_all, premise, share
from fixloop_conformance.harness.program_cases import Case, check_program, naming_last, node
from fixloop_conformance.harness.programs import MOODS, OPS, programs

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


def row(*values, floating=False):
    return node("constant", shape=(1, len(values)), values=list(values), floating=floating)


WHOLE = "ap_fixed<4,4,AP_RND,AP_SAT>"
# Programs that drawn ones seldom are, each with the first element that it gives in WHOLE.
TELLING = {
    "a product keeps all its bits": (
        "PROGRAM-3",
        [row(2**30 + 1), node("multiply", 0, 0), row(2**60 + 2**31), node("subtract", 1, 2)],
        1,
    ),
    "a cast sees the unrounded sum": (
        "PROGRAM-4",
        [row(0.5, floating=True), row(2**-80, floating=True), node("subtract", 0, 1)],
        0,
    ),
    "a saturating sum follows its order": (
        "PROGRAM-5",
        [
            *(row(7, 7, -7), row(1, 1, 1), node("transpose", 1, shape=(3, 1)), row(0), row(1)),
            node("mac", 0, 2, 3, 4, word=0, fused=False, order=[0, 2, 1]),
        ],
        7,
    ),
    "a saturating sum goes along the rows": (
        "PROGRAM-6",
        [row(7, 7, -7, 0) | {"shape": [2, 2]}, row(0), node("sum", 0, 1, word=0)],
        0,
    ),
    "a negative condition holds": ("PROGRAM-7", [row(-1), row(2), node("select", 0, 0, 1)], -1),
    "a root rounds": ("PROGRAM-10", [row(3), node("square_root", 0, word=0)], 2),
    "columns come as listed": (
        "PROGRAM-12",
        [row(1, 2), node("take", 0, shape=(1, 2), columns=[1, 0])],
        2,
    ),
    "floor goes down": ("PROGRAM-13", [row(-0.5), node("function", 0, name="floor")], -1),
}


@pytest.mark.parametrize(
    ("nodes", "first"),
    [pytest.param(*case, marks=clause(cited), id=name) for name, (cited, *case) in TELLING.items()],
)
def test_a_program_that_tells_near_misses_apart(subject, nodes, first):
    last = node("cast", len(nodes) - 1, shape=nodes[-1]["shape"], word=0)
    (step,) = check_program(subject, Case(naming_last(*nodes, last), [WHOLE]))
    assert step["tensors"][len(nodes)][0][0] == first


@clause("PROGRAM-2")
def test_states_move_on_together(subject):
    first, second = (node("state", shape=(1, 3), word=0, next=other) for other in (1, 0))
    program = naming_last(first, second, node("cast", 0, shape=(1, 3), word=0))
    steps = check_program(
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
    steps = check_program(subject, Case(program, ["float", format], {0: [[2.0**100]]}, steps=6))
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
    (step,) = check_program(
        subject, Case(program, formats, {0: [[sign / 2] * terms], 1: [[1]] * terms})
    )
    assert bool(step["overflows"][4]) == (terms > 7 + (sign < 0))
    count()


@pytest.mark.parametrize(
    "ops", [pytest.param(ops, marks=clause(name), id=name) for name, ops in PRIMITIVES.items()]
)
@for_all(lambda ops: programs(ops, most_nodes=3), examples=6)
def test_each_primitive_gives_the_oracles_bits(subject, ops, case):
    premise(check_program(subject, case))


@clause("PROGRAM-2", "PROGRAM-15")
@pytest.mark.parametrize("mood", MOODS)
@for_all(lambda mood: programs(moods=[mood]), examples=6)
def test_every_back_end_agrees_on_random_programs(subject, mood, case):
    premise(check_program(subject, case))


@clause("PROGRAM-15")
@pytest.mark.nightly
@for_all(programs(), examples=150, exercised=0.8)
def test_every_back_end_agrees_on_many_programs_that_use_every_primitive(subject, case):
    for op in set(OPS):
        share(
            f"programs with {op}",
            any(it["op"] == op for it in case.program["nodes"]),
            at_least=0.02,
        )
    premise(check_program(subject, case))
