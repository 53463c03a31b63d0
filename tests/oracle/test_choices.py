"""The oracle's activations, losses, optimisers and filters against definitions written afresh."""

import random
from fractions import Fraction
from itertools import pairwise, product

import mpmath
import pytest

from fixloop_oracle import activations, rounding, terms
from fixloop_oracle.arithmetic import exact
from fixloop_oracle.formats import ROUNDINGS, Fixed, Quantizer
from fixloop_oracle.learner import Learner, train
from fixloop_oracle.loop import Loop

LAYERS, BATCH, RATE = [2, 3, 2, 3], 2, 0.125
FUNCTIONS = {
    None: lambda z: z,
    "linear": lambda z: z,
    "relu": lambda z: max(z, 0),
    "leaky_relu": lambda z: max(z, 0.01 * z),
    "tanh": mpmath.tanh,
    "sigmoid": mpmath.sigmoid,
}
draw = random.Random(0).uniform
THETA = [draw(-0.7, 1) for _ in range(26)]
X = [[draw(-2, 2) for _ in range(2)] for _ in range(BATCH)]
Y = [[0.25, 0, 0.75], [0, 1, 0]]


@pytest.fixture(autouse=True)
def _seventy_digits():
    with mpmath.workdps(70):
        yield


def sample_loss(theta, x, y, activation="relu", output_activation=None, loss="mse"):
    values, a = iter(theta), x
    for (inputs, outputs), name in zip(
        pairwise(LAYERS), [activation, activation, output_activation], strict=True
    ):
        rows = [[next(values) for _ in range(inputs)] for _ in range(outputs)]
        a = [FUNCTIONS[name](mpmath.fdot(row, a) + next(values)) for row in rows]
    if loss == "cross_entropy":
        total = mpmath.fsum(map(mpmath.exp, a))
        return -mpmath.fdot(y, [mpmath.log(mpmath.exp(z) / total) for z in a])
    errors = [output - target for output, target in zip(a, y, strict=True)]
    return mpmath.fsum(errors, squared=True) / (len(a) if loss == "mse" else 2)


def batch_loss(theta, **network):
    return (
        mpmath.fsum(sample_loss(theta, *row, **network) for row in zip(X, Y, strict=True)) / BATCH
    )


def slopes(theta, **network):
    def along(n):
        return lambda value: batch_loss([*theta[:n], value, *theta[n + 1 :]], **network)

    return [mpmath.diff(along(n), theta[n]) for n in range(len(theta))]


def learner(theta=THETA, **settings):
    return Learner(
        Loop.build(layers=LAYERS, learning_rate=RATE, batch=BATCH, **settings), theta, "basic"
    )


def gap(found, wanted):
    return max(abs(exact(a) - exact(b)) for a, b in zip(found, wanted, strict=True))


@pytest.mark.parametrize(
    "network",
    [
        {"activation": "leaky_relu", "output_activation": "leaky_relu"},
        {"activation": "tanh", "output_activation": "sigmoid", "loss": "half_sse"},
        {"activation": "sigmoid", "output_activation": "tanh"},
        {"activation": "linear", "output_activation": "relu"},
        {"activation": "tanh", "loss": "cross_entropy"},
        {"loss": "cross_entropy"},
    ],
    ids=str,
)
def test_loss_and_gradient_against_numerical_derivatives(network):
    wanted = [batch_loss(THETA, **network), *slopes(THETA, **network)]
    assert sum(abs(value) > 1e-6 for value in wanted) > len(wanted) / 3
    for real, limit in ((True, 1e-50), (False, 1e-14)):
        run = learner(real=real, **network)
        loss = run.step(X, Y)["log"]["loss"]
        assert gap([loss, *run.state["previous_gradient"]], wanted) < limit


@pytest.mark.parametrize(("frozen", "places"), [([0], [*range(9, 26)]), ([1, 2], [*range(9)])])
def test_the_layers_that_learn_keep_their_true_gradients(frozen, places):
    run, wanted = (
        learner(real=True, activation="tanh", frozen=frozen),
        slopes(THETA, activation="tanh"),
    )
    run.step(X, Y)
    moved = [THETA[n] - RATE * wanted[n] * (n in places) for n in range(len(THETA))]
    assert gap(run.theta, moved) < 1e-50


def documented_step(
    state, theta, g, t, name, weight_decay=0, beta=0.9, beta1=0.9, beta2=0.999, epsilon=1e-8
):
    """One parameter's step t, from 1, as PyTorch documents `SGD` and `Adam`."""
    g, beta1, beta2 = g + weight_decay * theta, mpmath.mpf(beta1), mpmath.mpf(beta2)
    if name == "momentum":
        g = state["buffer"] = beta * state["buffer"] + g if t > 1 else g
    if name == "adam":
        m = state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * g
        v = state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * g**2
        g = (m / (1 - beta1**t)) / (mpmath.sqrt(v / (1 - beta2**t)) + epsilon)
    return theta - RATE * g


def real_gradient(theta):
    run = learner(theta, real=True, activation="tanh")
    run.step(X, Y)
    return [mpmath.mpf(g.numerator) / g.denominator for g in run.state["previous_gradient"]]


@pytest.mark.parametrize(
    "optimizer",
    [
        {"name": "sgd", "weight_decay": 0.1},
        {"name": "momentum"},
        {"name": "momentum", "beta": 0.5, "weight_decay": 0.01},
        {"name": "adam"},
        {"name": "adam", "beta1": 0.5, "beta2": 0.9, "epsilon": 0.01, "weight_decay": 0.1},
    ],
    ids=str,
)
def test_optimisers_against_pytorchs_definitions(optimizer):
    theta, states = list(map(mpmath.mpf, THETA)), [{} for _ in THETA]
    for t in range(1, 7):
        each = zip(states, theta, real_gradient(theta), strict=True)
        theta = [documented_step(*one, t, **optimizer) for one in each]
    for real, limit in ((True, 1e-50), (False, 1e-12)):
        run = learner(real=real, activation="tanh", optimizer=optimizer)
        run.advance(X, Y, 6)
        assert gap(run.theta, theta) < limit


def test_a_full_normalised_step_leaves_no_error():
    x, y, settings = [[3, -4]], [[2]], {"name": "lms", "normalised": True, "epsilon": 1e-55}
    run = train(
        x, y, layers=[2, 1], theta=[1, 1, 1], steps=2, learning_rate=1, datapath=settings, real=True
    )
    assert run.log["loss"][0] == 2
    assert run.log["loss"][1] < 1e-100


@pytest.mark.parametrize(("name", "reach"), activations.TABLE_REACH.items())
def test_a_tables_entries_are_the_function_to_within_binary32(name, reach):
    found = [activations.table_entry(name, 64, index) for index in range(64)]
    assert (
        gap(found, [FUNCTIONS[name](mpmath.mpf(reach) * (i - 32) / 32) for i in range(64)]) < 2**-22
    )


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_stochastic_rounding_is_unbiased_for_every_sum_in_range(mode):
    word = Quantizer(Fixed(3, 2, True, mode, "AP_SAT"))
    for bits in (1, 2, 3):
        for code in range(-4 << bits, (3 << bits) + 1):
            moved = terms.fixed(Fraction(code, 2 << bits))
            outcomes = [rounding.stochastic(moved, r, bits, word) for r in range(2**bits)]
            assert sum(outcomes) / 2**bits == moved.value
    assert word.overflows == 0


@pytest.mark.parametrize(
    ("optimizer", "weight_rounding"),
    list(product(["momentum", "adam"], ["stochastic", "residual"])),
)
def test_a_run_carries_on_from_its_state(optimizer, weight_rounding):
    settings = {
        "optimizer": optimizer,
        "weight_rounding": weight_rounding,
        "schedule": {"name": "step", "steps": 2},
        "datapath": {"name": "default", "delay": 1},
        "frozen": [1],
        "precision": "tight",
    }
    first, second = learner(**settings), learner(**settings)
    first.advance(X, Y, 3)
    second.state = first.state
    assert second.advance(X, Y, 3) == first.advance(X, Y, 3)
    assert second.state == first.state
