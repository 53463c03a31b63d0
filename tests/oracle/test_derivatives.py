"""The oracle's calculus against mpmath's numerical derivatives of a loss written afresh."""

import random
from fractions import Fraction
from itertools import combinations_with_replacement, pairwise

import mpmath
import pytest

from fixloop_oracle import hessian, rails
from fixloop_oracle.arithmetic import BINARY64, REAL, exact, flatten
from fixloop_oracle.learner import Learner
from fixloop_oracle.loop import Loop, pack

BATCH = 3
# The oracle keeps 60 digits, and the spec asks for 50.
FIFTY_DIGITS = 1e-50

NETWORKS = pytest.mark.parametrize(
    ("layers", "bias", "loss"),
    [
        ([3, 2], True, "mse"),
        ([3, 3], False, "half_sse"),
        ([2, 3, 3], True, "mse"),
        ([2, 3, 2], False, "half_sse"),
        ([2, 3, 2, 1], True, "mse"),
    ],
)


@pytest.fixture(autouse=True)
def _seventy_digits():
    with mpmath.workdps(70):
        yield


def problem(layers, bias, loss):
    loop = Loop.build(
        layers=layers, bias=bias, loss=loss, learning_rate=0.1, batch=BATCH, real=True
    )
    draw = random.Random(0).uniform
    theta = [draw(-0.7, 1) for _ in range(loop.parameter_count)]
    x, y = (
        [[draw(-1, 1) for _ in range(n)] for _ in range(BATCH)] for n in (layers[0], layers[-1])
    )
    return loop, theta, x, y


def real_loss(loop, theta, x, y):
    values, a = iter(theta), mpmath.matrix(x).T
    for number, (inputs, outputs) in enumerate(pairwise(loop.layers)):
        weight = mpmath.matrix([[next(values) for _ in range(inputs)] for _ in range(outputs)])
        bias = mpmath.matrix([next(values) if loop.bias else 0 for _ in range(outputs)])
        a = a.apply(lambda z: max(z, 0)) if number else a
        a = weight * a + bias * mpmath.ones(1, BATCH)
    sse = mpmath.fsum(a - mpmath.matrix(y).T, squared=True)
    return sse / (BATCH * (loop.layers[-1] if loop.loss == "mse" else 2))


def derivative(function, point, *variables):
    orders = [variables.count(n) for n in range(len(point))]
    return mpmath.diff(lambda *values: function(values), point, orders)


def assert_close(found, wanted):
    errors = [abs(exact(a) - exact(b)) for a, b in zip(found, wanted, strict=True)]
    assert max(errors) < FIFTY_DIGITS
    assert sum(abs(value) > 1e-6 for value in wanted) > len(wanted) / 4


@NETWORKS
def test_loss_and_parameter_gradient(layers, bias, loss):
    loop, theta, x, y = problem(layers, bias, loss)
    learner = Learner(loop, theta)
    opened = learner.step(x, y)
    assert_close([opened["log"]["loss"]], [real_loss(loop, theta, x, y)])
    slopes = [derivative(lambda t: real_loss(loop, t, x, y), theta, n) for n in range(len(theta))]
    assert_close(learner.state["previous_gradient"], slopes)


@NETWORKS
def test_input_gradient_is_that_of_each_samples_own_loss(layers, bias, loss):
    loop, theta, x, y = problem(layers, bias, loss)
    found = flatten(Learner(loop, theta).step(x, y)["input_gradient"])
    inputs, width = flatten(x), layers[0]

    def summed_loss(values):
        rows = [list(values[start : start + width]) for start in range(0, len(values), width)]
        return BATCH * real_loss(loop, theta, rows, y)

    assert_close(found, [derivative(summed_loss, inputs, n) for n in range(len(inputs))])


@NETWORKS
def test_hessian(layers, bias, loss):
    loop, theta, x, y = problem(layers, bias, loss)
    found = hessian.hessian(loop, theta, x, y)
    pairs = list(combinations_with_replacement(range(len(theta)), 2))
    wanted = [derivative(lambda t: real_loss(loop, t, x, y), theta, *pair) for pair in pairs]
    assert_close([found[i][j] for i, j in pairs], wanted)
    assert_close([found[j][i] for i, j in pairs], wanted)


def test_the_networks_above_have_both_live_and_masked_units():
    loop, theta, x, y = problem([2, 3, 2, 1], True, "mse")
    hidden = Learner(loop, theta).step(x, y)["activation"][:-1]
    assert {z > 0 for layer in hidden for row in layer for z in row} == {True, False}


def test_eigenvalues_have_the_trace_and_determinant_of_an_indefinite_hessian():
    loop, theta, x, y = problem([1, 2, 2], False, "mse")
    matrix = hessian.hessian(loop, theta, x, y)
    spectrum = hessian.eigenvalues(matrix, REAL)
    assert spectrum[0] < 0 < spectrum[-1]
    shifted = mpmath.matrix([REAL.numbers(row) for row in matrix]) + mpmath.eye(len(matrix))
    assert_close(
        [sum(spectrum), mpmath.fprod(value + 1 for value in spectrum)],
        [sum(row[n] for n, row in enumerate(matrix)), mpmath.det(shifted)],
    )
    assert hessian.eigenvalues(matrix, BINARY64) == pytest.approx(spectrum, abs=1e-14)


@pytest.mark.parametrize("layers", [[4, 3], [2, 5], [1, 3]])
def test_jacobi_finds_the_largest_singular_value(layers):
    loop, theta, _, _ = problem(layers, False, "mse")
    parts = loop.unpack(list(map(exact, theta)))
    assert pack(parts) == theta
    weight = parts[0].weight
    wanted = max(mpmath.svd_r(mpmath.matrix(list(map(REAL.numbers, weight))), compute_uv=False))
    assert_close([rails.spectral(weight, REAL)], [wanted])
    assert rails.spectral(weight, BINARY64) == pytest.approx(float(wanted), rel=1e-14)


def test_eigenvalues_of_very_different_sizes_are_found_in_binary64():
    tiny = Fraction(1, 10**320)
    matrix = [[tiny * (1 + i * j) for j in range(4)] for i in range(4)]
    matrix[0][0] = Fraction(3)
    assert hessian.eigenvalues(matrix, BINARY64) == pytest.approx([0, 0, 0, 3], abs=1e-14)
