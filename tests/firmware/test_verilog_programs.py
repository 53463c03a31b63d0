"""Programs as Verilog under Icarus, against the oracle's exact evaluator (clause PROGRAM-15)."""

from itertools import product

import pytest

from firmware.drawing import examples_of
from firmware.verilog_tools import check_against_oracle, circuit_of
from fixloop.errors import InputError
from fixloop.formats.fixed import OVERFLOWS, parse_format
from fixloop_conformance.harness.program_cases import node
from fixloop_conformance.harness.programs import OPS, Case, programs
from fixloop_oracle.formats import ROUNDINGS

FIXED_MOODS = ("roomy", "cramped", "long", "far")
FIXED_OPS = sorted(set(OPS) - {"lsb", "function", "singular_value"})
ROOMY = "ap_fixed<24,12>"


class Writer:
    """A program, written node by node."""

    def __init__(self, steps=1):
        self.case = Case({"nodes": [], "tensors": []}, [], steps=steps, seed=2**40 + 3)

    def __call__(self, op, *operands, format=None, shape=None, **options):
        nodes = self.case.program["nodes"]
        if format:
            options["word"] = len(self.case.formats)
            self.case.formats.append(format)
        shapes = [nodes[it]["shape"] for it in operands] or [(1, 1)]
        shape = shape or [max(sizes) for sizes in zip(*shapes, strict=True)]
        nodes.append(node(op, *operands, shape=shape, **options))
        return len(nodes) - 1

    def state(self, format, rows):
        at = len(self.case.program["nodes"])
        self.case.state[at] = rows
        return self("state", format=format, shape=(len(rows), len(rows[0])), next=at)

    def every_value(self, format, column=False, keep=lambda value: True):
        own = parse_format(format)
        values = [code * own.lsb for code in range(own.codes[0], own.codes[1] + 1)]
        values = list(filter(keep, values))
        return self.state(format, [[it] for it in values] if column else [values])

    def constant(self, *values):
        return self("constant", shape=(1, len(values)), values=list(values), floating=False)

    def expressions(self):
        return " ".join(wire.expression for wire in circuit_of(self.case)[0].wires)


def check_random_programs(folder, examples, last_ops):
    compared = set()
    for case in examples_of(programs(last_ops, FIXED_MOODS), examples, seed=0):
        try:
            compared.update(check_against_oracle(case, folder))
        except InputError as error:  # settings that make every step void
            if "not finite in every step" not in str(error):
                raise
    return compared


def test_a_few_random_programs_give_the_oracles_bits(tmp_path):
    assert len(check_random_programs(tmp_path, 10, FIXED_OPS)) >= 8


@pytest.mark.nightly
@pytest.mark.parametrize("op", FIXED_OPS)
def test_many_random_programs_give_the_oracles_bits(op, tmp_path):
    assert op in check_random_programs(tmp_path, 30, [op])


def casts_of(sources, geometries):
    t = Writer()
    for source in map(t.every_value, sources):
        for name, size, *modes in product(("fixed", "ufixed"), geometries, ROUNDINGS, OVERFLOWS):
            t("cast", source, format=f"ap_{name}<{size},{','.join(modes)}>")
    return t.case


def test_every_value_is_cast_in_every_mode(tmp_path):
    assert check_against_oracle(casts_of(["ap_fixed<5,3>"], ["2,2"]), tmp_path)


@pytest.mark.nightly
@pytest.mark.parametrize("source", ["ap_fixed<6,3>", "ap_ufixed<5,3>", "ap_fixed<1,1>"])
def test_every_value_is_cast_however_the_formats_overlap(source, tmp_path):
    geometries = ["1,1", "3,1", "4,2", "3,3", "8,2", "2,5", "2,6", "2,-3", "3,-5", "9,5"]
    assert check_against_oracle(casts_of([source], geometries), tmp_path)


@pytest.mark.parametrize(
    "rounding",
    [
        it if it in ("AP_RND_CONV", "AP_TRN") else pytest.param(it, marks=pytest.mark.nightly)
        for it in ROUNDINGS
    ],
)
def test_every_small_quotient_and_root_is_exact(rounding, tmp_path):
    t = Writer()
    above = t.every_value("ap_fixed<4,3>", column=True)
    variable = t.every_value("ap_fixed<3,2>", keep=bool)
    square = t.every_value("ap_fixed<6,3>", keep=lambda value: value >= 0)
    for size in ("5,4", "2,4", "9,3"):
        format = f"ap_fixed<{size},{rounding},AP_SAT>"
        for below in (variable, t.constant(3, -1.5, 0.25, 7, 0.1, 1000)):
            t("divide", above, below, format=format)
        t("square_root", square, format=format)
    assert check_against_oracle(t.case, tmp_path) >= {"divide", "square_root"}


def test_every_small_pair_is_combined_compared_and_shifted(tmp_path):
    t = Writer()
    a = t.every_value("ap_fixed<3,2>", column=True)
    for b in (t.every_value("ap_ufixed<2,3>"), t.constant(-2, -1, -0.5, 0, 0.25, 1, 1.5)):
        for pair in (a, b), (b, a):
            for op in ("add", "subtract", "multiply"):
                t("leading_one", t(op, *pair), zero=-9)
            for relation in ("at_most", "equal", "less"):
                flag = t("compare", *pair, relation=relation)
            t("select", flag, *pair)
            t("select", flag, *pair[::-1])
            t("shift", *pair, least=-1, most=3)
    assert check_against_oracle(t.case, tmp_path)


def test_tables_are_read_at_every_index(tmp_path):
    t = Writer()
    values = [3, -1.5, 0, 0.25, 7, -8, 2]
    indices = [t.every_value(it) for it in ("ap_fixed<5,4>", "ap_ufixed<2,3>")]
    indices.append(t("add", indices[1], t.constant(3)))
    for table, index in product((t.constant(*values), t.state(ROOMY, [values])), indices):
        t("lookup", table, index, shape=t.case.program["nodes"][index]["shape"])
    assert "lookup" in check_against_oracle(t.case, tmp_path)


def test_random_bits_follow_the_seed_stream_step_and_element(tmp_path):
    t = Writer(steps=3)
    for stream, bits in (0, 32), (7, 5), (1, 1):
        t("random", shape=(2, 3), stream=stream, bits=bits)
    assert "random" in check_against_oracle(t.case, tmp_path)


def test_values_of_hundreds_of_bits_are_exact(tmp_path):
    t = Writer()
    long = "ap_fixed<48,24,AP_RND,AP_WRAP>"
    value = t.state(long, [[-(2.0**23), 2.0**23 - 2.0**-24, 1234567.890625, -(2.0**-24)]])
    square = t("multiply", value, value)
    fifth = t("multiply", t("multiply", square, square), value)
    t("divide", fifth, t("multiply", square, square), format=long)
    t("divide", fifth, t.constant(3), format=long)
    t("square_root", t("absolute", fifth), format=long)
    assert check_against_oracle(t.case, tmp_path) >= {"divide", "square_root"}


@pytest.mark.parametrize("op", ["divide", "square_root"])
def test_a_void_step_is_reported(op, tmp_path):
    t = Writer(steps=4)
    falling = t("subtract", t.constant(2 if op == "divide" else 1), t("step"))
    t(op, *[falling] * (1 + (op == "divide")), format=ROOMY)
    assert op in check_against_oracle(t.case, tmp_path)
    assert "end" not in (tmp_path / "trace" / "trace.txt").read_text()


def test_a_cast_that_cannot_round_or_overflow_has_no_logic():
    t = Writer()
    t("cast", t.state("ap_fixed<8,4>", [[1]]), format="ap_fixed<8,4,AP_RND_CONV,AP_SAT>")
    narrow = t.state("ap_ufixed<3,1>", [[1]])
    t("cast", t("add", narrow, narrow), format="ap_fixed<12,4,AP_RND,AP_SAT_SYM>")
    assert t.expressions().count("+ ") == 1
    assert not set("?>&|") & set(t.expressions())


def test_scaling_by_a_power_of_two_takes_no_multiplier(tmp_path):
    t = Writer()
    value, amount = t.every_value("ap_fixed<3,2>", column=True), t.every_value("ap_fixed<3,3>")
    power = t("shift", t.constant(1), amount, least=-3, most=0)
    alpha = t("cast", t("select", amount, power, t.constant(0.5)), format=ROOMY)
    t("multiply", t("multiply", alpha, value), t.constant(-0.25))
    assert "*" not in t.expressions()
    assert "multiply" in check_against_oracle(t.case, tmp_path)


def test_a_value_past_the_limit_of_width_is_refused():
    t = Writer()
    value = t.state(ROOMY, [[1]])
    for _ in range(8):
        value = t("multiply", value, value)
    with pytest.raises(InputError, match="bits, over the limit of 4,096"):
        t.expressions()
