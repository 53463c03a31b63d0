"""The solver's formulas are the program, and its proofs agree with trying every case."""

from itertools import product

import numpy as np
import pytest

from firmware.check_designs import designs, each_design, trials_of
from fixloop.firmware.checking import corners
from fixloop.firmware.checking.bounds import Analysis
from fixloop.firmware.checking.climbing import Climb
from fixloop.firmware.checking.faults import Faults
from fixloop.firmware.checking.lanes import Lanes
from fixloop.firmware.checking.solving import numbers
from fixloop.firmware.checking.solving.circuit import Circuit, Element
from fixloop.firmware.checking.solving.numbers import Number
from fixloop.firmware.checking.solving.proofs import Prover
from fixloop.firmware.checking.solving.solver import Solver
from fixloop.firmware.checking.solving.terms import Formula, TooHard, any_of, choose, unequal
from fixloop.firmware.checking.solving.witnesses import Builder
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import OVERFLOWS, Format
from fixloop.formats.spellings import ALL_ROUNDINGS

AMPLE = 50_000_000
nightly = pytest.mark.nightly


def is_impossible(flag):
    return Solver().ask(flag, AMPLE).impossible


def corners_of(format):
    yield from corners.of_any_cast(format)
    yield from corners.of_partial_sums(format)
    yield from corners.of_the_word(format, format.width - 1, format.width - 1)


def mistaken(corner, values, format):
    cells, codes = corners.cells(values / format.lsb), cast_floats(values, format)[0] / format.lsb
    return np.where(corner.holds(cells), corner.mistake(cells, codes), codes) * format.lsb


@pytest.mark.parametrize(
    ("rounding", "overflow"),
    [
        pytest.param(ALL_ROUNDINGS[one], OVERFLOWS[other], marks=[nightly] * (one % 4 != other))
        for one, other in product(range(len(ALL_ROUNDINGS)), range(len(OVERFLOWS)))
    ],
)
def test_every_value_casts_as_in_the_lanes_with_each_mistake(rounding, overflow):
    format = Format(3, 2, rounding != "AP_RND_ZERO", rounding, overflow)
    codes = np.arange(-70, 70)
    formula, wrong = Formula(10**6), []
    unknown = formula.unknown("code", -70, 69)
    for corner in corners_of(format):
        expected = mistaken(corner, codes / 16, format)
        found = [numbers.cast(Number(int(it), -4), format, corner) for it in codes]
        assert [it.code * 2.0**it.exponent for it in found] == expected.tolist(), corner
    for code, value in zip(codes.tolist(), cast_floats(codes / 16, format)[0], strict=True):
        differs = numbers.cast(Number(unknown, -4), format).differs_from(Number.of(value))
        wrong.append(choose(unequal(unknown, code), 0, differs))
    assert is_impossible(any_of(*wrong))


def test_every_quotient_of_either_sign_is_right():
    formula, format = Formula(10**6), Format(5, 3, True, "AP_RND_CONV", "AP_SAT")
    top, bottom = formula.unknown("top", -9, 6), formula.unknown("bottom", -7, 7)
    found, wrong = numbers.cast(numbers.divided(Number(top), Number(bottom, 1), format), format), []
    for a, b in product(range(-9, 7), {*range(-7, 8)} - {0}):
        expected = Number.of(cast_floats(np.array(a / (2 * b)), format)[0].item())
        other_operands = any_of(unequal(top, a), unequal(bottom, b))
        wrong.append(choose(other_operands, 0, found.differs_from(expected)))
    assert is_impossible(any_of(*wrong))


def test_an_answer_has_a_value_for_each_unknown_and_for_nothing_else():
    formula = Formula(100)
    needed, unused = formula.unknown("needed", -8, 7), formula.unknown("unused", -8, 7)
    numbers.divided(Number(unused), Number(3), Format(5, 3))
    values = Solver().ask(needed * 3 < -21, AMPLE).values
    assert (values.keys(), values[needed.name]) == ({needed.name, unused.name}, -8)


class OneNode(Circuit):
    """Its operands are unknowns, and `strays` says when one has not its value in the lanes."""

    def __init__(self, model, analysis, bin, lanes):
        super().__init__(model, analysis, Formula(10**5), bin, {bin.node})
        self._node, self._lanes, self.strays = bin.node, lanes, []

    def given(self, element):
        if element.node == self._node:
            return None
        value = Number.of(self._lanes.value(element.node).array[element.row, element.column, 0])
        unknown = self.formula.unknown(element, value.code - 5, value.code + 2)
        self.strays.append(unequal(unknown, value.code))
        return Number(unknown, value.exponent)

    def stand_in(self, element):
        raise TooHard


@designs("normalised")
def test_a_node_with_its_fault_has_the_value_of_the_lanes(settings):
    trials, rng = trials_of(settings), np.random.default_rng(0)
    model, stimulus, compared = trials.model, Stimulus(trials.model, 2), 0
    analysis, open_bins = Analysis(model), [n for n, it in enumerate(trials.bins) if not it.proof]
    one_a_node = {trials.bins[it].node: it for it in rng.permutation(open_bins)}
    for at, number in one_a_node.items():
        faults = Faults(trials.bins, np.array([number]))
        with np.errstate(all="ignore"):
            *_, lanes = trials.steps(stimulus, stimulus.drawn(1, rng), faults)
        circuit = OneNode(model, analysis, trials.bins[number], lanes)
        try:
            found = circuit.value(Element(at, 0, 0, faulty=True))
        except TooHard:
            continue
        differs = found.differs_from(Number.of(lanes.value(at).array[0, 0, 0]))
        assert is_impossible(choose(any_of(*circuit.strays), 0, differs)), trials.bins[number]
        compared += 1
    assert compared > len(one_a_node) / 2


def tiny(modes, layers, batch=1, **settings):
    """Few enough bits that every case of one step can be tried."""
    bits = {"input": "2,2", "target": "2,1", "weight": "3,2", "bias": "2,2", "accumulator": "4,3"}
    bits |= {"activation": "3,3", "gradient": "4,2", "batch_accumulator": "5,3", "update": "4,1"}
    precision = {role: f"ap_fixed<{it},{modes}>" for role, it in (bits | {"rate": "5,2"}).items()}
    return {"precision": precision, "layers": layers, "batch": batch, "loss": "half_sse"} | settings


TINY = [
    (tiny("AP_RND,AP_SAT", [1, 1], learning_rate=0.625), 23),
    pytest.param(tiny("AP_RND,AP_SAT", [1, 1, 1], learning_rate=0.375), 9, marks=nightly),
    pytest.param(
        tiny("AP_TRN,AP_WRAP", [1, 2, 1], bias=False, learning_rate=0.2), 9, marks=nightly
    ),
    pytest.param(tiny("AP_RND_CONV,AP_SAT_SYM", [1, 1], 3, learning_rate=0.4), 9, marks=nightly),
    pytest.param(tiny("AP_TRN_ZERO,AP_SAT_ZERO", [2, 1], learning_rate=0.75), 9, marks=nightly),
]


@pytest.mark.parametrize(("settings", "stride"), TINY)
def test_proofs_agree_with_trying_every_case(settings, stride):
    trials = trials_of(settings, ["weight", "bias"])
    stimulus, prover = Stimulus(trials.model, 1), Prover(trials.model, Solver())
    lowest, highest = (stimulus.legal(np.full((stimulus.size, 1), it)) for it in (-99, 99))
    every_case = np.array([*product(*map(np.arange, lowest[:, 0], highest[:, 0] + 1))]).T
    open_bins = [n for n, it in enumerate(trials.bins) if not it.proof]
    outcomes = []
    for number in open_bins[::stride]:
        aims = np.full(every_case.shape[1], number)
        shows = trials.scores(stimulus, every_case, aims, Lanes).shown.any()
        proved = prover.barriers(trials.bins[number], 300_000, 2) is not None
        assert not (shows and proved), trials.bins[number]
        outcomes.append("shows" if shows else "proved" if proved else "neither")
    assert min(outcomes.count("shows"), outcomes.count("proved")) > outcomes.count("neither")


@nightly
@each_design
def test_no_bin_that_a_case_hits_is_proved(settings):
    trials, rng = trials_of(settings, ["weight", "bias"]), np.random.default_rng(0)
    open_bins = np.flatnonzero([not it.proof for it in trials.bins])
    climb = Climb(trials, Stimulus(trials.model, 2 + trials.model.latency), open_bins, {}, rng)
    for _ in range(5):
        climb.advance()
    hardest, prover = list(climb.confirmed())[-5:], Prover(trials.model, Solver())
    assert hardest
    assert [it for it in hardest if prover.barriers(trials.bins[it], 100_000, 1) is not None] == []


@nightly
def test_the_solver_finds_the_few_factors_whose_product_carries():
    precision = dict.fromkeys(trials_of({}).model.design.loop.roles, "ap_fixed<16,5,AP_RND,AP_SAT>")
    trials = trials_of({"layers": [1, 1], "batch": 1, "precision": precision}, ["weight"])
    number = next(
        number
        for number, it in enumerate(trials.bins)
        if it.part == "product" and "past the upper" in it.corner.name
    )
    builder = Builder(trials, Solver(), np.random.default_rng(0))
    assert any(builder.case_for(number, 2_000_000) for _ in range(30))
