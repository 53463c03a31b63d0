"""datapath.md and backpass.md: one role in fixed point, fed by floats of every size.

Each cast must see its exact operand, however far above or below its format that lies.
"""

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, example, for_all
from fixloop_conformance.harness.agreement import check_trace
from fixloop_conformance.harness.calls import call
from fixloop_conformance.harness.choices import Choices
from fixloop_conformance.harness.trimming import trimmed
from fixloop_conformance.harness.words import MODE_PAIRS, WIDEST, word


@st.composite
def lone_roles(draw, role):
    choose = Choices(draw)
    outputs, batch = choose.one_of([(9, 1), (7, 3), (3, 17), (2, 49)])
    width, modes = choose.one_of([12, WIDEST, WIDEST]), choose.one_of(MODE_PAIRS)
    exponents = [0, 0, 0, 0, 0, 0, 1, -width, -width - 55, 6, 55, 110]

    def values(*shape):
        """Mostly as large as the format, so that a result fills its word."""
        options = choose.one_of([exponents[:1], exponents])
        sizes = [2.0 ** choose.one_of(options) for _ in range(np.prod(shape))]
        return choose.values(shape) / 2 * np.reshape(sizes, shape)

    case = call(
        values(batch, 1), values(batch, outputs), layers=[1, outputs], theta=values(2 * outputs)
    )
    roles = case["precision"] | {role: word(width, 1, *modes)}
    case = case.but(bias=True, loss="mse", learning_rate=0.7, precision=roles)
    return case.but(**trimmed(choose, case))


@pytest.mark.parametrize(
    ("role", "tensor"),
    [
        pytest.param("accumulator", "accumulator", marks=clause("DATAPATH-3")),
        pytest.param("gradient", "delta", marks=clause("BACKPASS-1")),
        pytest.param("gradient", "weight_gradient", marks=clause("BACKPASS-4")),
        pytest.param("batch_accumulator", "bias_gradient", marks=clause("BACKPASS-4")),
        pytest.param("update", "raw_weight_update", marks=clause("DATAPATH-6")),
        pytest.param("weight", "weight", marks=clause("DATAPATH-8")),
    ],
)
@for_all(lambda role, tensor: lone_roles(role), examples=30)
def test_a_lone_fixed_point_role(subject, role, tensor, case):
    check_trace(subject, case, tensor)


@clause("DATAPATH-3")
@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_product_beyond_binary64_is_still_cast(subject, size):
    case = call([[size]], [[0, 0, 0]], layers=[1, 3], theta=[size, -size, 0])
    for modes in MODE_PAIRS:
        roles = case["precision"] | {"accumulator": word(10, 4, *modes), "gradient": word(8, 4)}
        with example():
            check_trace(subject, case.but(precision=roles), "accumulator")


@clause("BACKPASS-4")
@pytest.mark.parametrize("batch", [3, 49])
def test_a_mean_that_fills_48_bits_is_divided_exactly(subject, batch):
    generator = np.random.default_rng(batch)
    for modes in MODE_PAIRS[1::4]:
        # Only the first sample has an error, so the mean of δ·a is one long float over B.
        x, y = np.zeros((batch, 8)), np.zeros((batch, 4))
        x[0], y[0] = generator.uniform(0.5, 1, 8) * batch, [1, -0.9, 0.8, -0.7]
        case = call(x, y, layers=[8, 4], theta=np.zeros(32))
        roles = case["precision"] | {"gradient": word(WIDEST, 1, *modes)}
        with example():
            check_trace(subject, case.but(precision=roles), "weight_gradient")
