"""The observer, the verdicts and the three arms."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, count, for_all, scaled, seed, share, within
from fixloop_oracle import gate as oracle
from fixloop_oracle.arithmetic import REALS

SCALES = {
    "oscillating": 0.3,
    "diverging": 0.1,
    "stable": 0.5,
    "released": 1,
    "moving": 1,
    "cold": 1,
}


class Walk(NamedTuple):
    """Tensors that wander in quiet, steady and wild phases, under gradients of any size."""

    seed: int
    sizes: list[int]
    arm: str
    drift_eps: float
    unobserved: set[int]

    def steps(self, length=24):
        rng = np.random.default_rng(self.seed)
        tensors = [self._wander(rng, size, length) for size in self.sizes]
        weights = [[tensor[step] for tensor in tensors] for step in range(length)]
        return weights, [[w * 10 ** rng.uniform(-6, 0) for w in step] for step in weights]

    @staticmethod
    def _wander(rng, size, length):
        stride = np.repeat(rng.choice([0, 1e-5, 1e-3, 0.02, 0.2, 2], length // 4), 4)[:, None]
        wobble = rng.choice([0.01, 1]) * rng.normal(size=(length, size))
        return rng.normal(size=size) + np.cumsum(stride * (1 + wobble), axis=0)

    def shown_to(self, subject, **changes):
        return subject.gate(*self.steps(), **self.settings() | changes)

    def settings(self):
        unobserved = [i for i in sorted(self.unobserved) if i < len(self.sizes)]
        return {"arm": self.arm, "drift_eps": self.drift_eps, "unobserved": unobserved}


walks = st.builds(
    Walk,
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.integers(1, 20), min_size=1, max_size=3),
    arm=st.sampled_from(["two_channel", "entropy_only", "off"]),
    drift_eps=st.sampled_from([1e-3, 1e-5, 0.1]),
    unobserved=st.sets(st.integers(1, 4), max_size=1),
)


def oracle_run(walk):
    state, verdicts = None, []
    for tensors in zip(*walk.steps(), strict=True):
        plain = ([tensor.tolist() for tensor in part] for part in tensors)
        found, state = oracle.step(walk.settings(), state, *plain, walk.unobserved)
        verdicts.append(found)
    return verdicts, oracle.flat_state(state.age, [w for tensor in state.figures for w in tensor])


def flat(steps):
    return [item for step in steps for item in step]


def after(subject, weights, *, arm="entropy_only", gradient=0.0, drift_eps=1e-3):
    """What the gate says of one tensor that takes these values in turn."""
    steps = [[np.array(tensor, float)] for tensor in weights]
    gradients = [[np.full_like(tensor, gradient)] for (tensor,) in steps]
    return subject.gate(steps, gradients, arm=arm, drift_eps=drift_eps)


def with_entropies(*weights):
    """The values of a tensor whose weights make moves of these entropies."""
    moves = np.vectorize(lambda h: float(REALS.exp(REALS.lambertw(-h, -1).real)))(weights)
    return np.cumsum([np.zeros(len(weights)), *moves.T], axis=0)


@clause("GATE-1")
def test_entropy_is_the_spelled_out_formula_and_near_the_true_one(subject):
    rng = np.random.default_rng(seed())
    root = 0.7071067811865476
    edges = [1.0, 0.5, 2.0, root, 2 * root, 1 / math.e, 2e-15]
    moves = [*10 ** rng.uniform(-15, 3, scaled(300)), *rng.uniform(0.5, 2, scaled(300)), *edges]
    moves += [math.nextafter(edge, way) for edge in edges for way in (0, 9)]
    signed = rng.choice([-1, 1], len(moves)) * moves
    entropies = after(subject, [np.zeros(len(moves)), signed])["observer"][1 : 1 + len(moves)]
    for move, found in zip(map(float, moves), entropies, strict=True):
        true = -move * REALS.log(move)
        within(abs(found - true), 10 * 2.0**-53 * abs(true), f"H({move!r})")
        assert found == -move * oracle.log(move), f"H({move!r})"
    count(len(moves))


@clause("GATE-1")
def test_a_move_of_at_most_1e_15_has_no_entropy(subject):
    moves = [0.0, 5e-324, 1e-15, math.nextafter(1e-15, 1)]
    entropies = after(subject, [[0.0] * 4, moves])["observer"][1:5]
    assert [entropy > 0 for entropy in entropies] == [False, False, False, True]


@clause("GATE-2")
def test_the_lag_is_two_updates(subject):
    weights = [[0.0], [0.5], [0.75], [0.875], [0.9375]]
    h1, h2, h3, h4 = (-move * oracle.log(move) for move in (0.5, 0.25, 0.125, 0.0625))
    assert list(after(subject, weights)["observer"]) == [4, h4, h3, h4 - h2, h3 - h1]


@clause("GATE-2")
def test_an_unobserved_tensor_only_ages(subject):
    steps = [[np.array([value])] for value in (0.0, 0.3, 0.1, 0.9)]
    found = subject.gate(steps, steps, arm="entropy_only", drift_eps=1e-3, unobserved=[0])
    assert list(found["observer"]) == [3, 0, 0, 0, 0]
    assert flat(found["verdict"]) == ["cold", "cold", "stable", "stable"]


@clause("GATE-2", "GATE-3", "GATE-4", "GATE-5")
@for_all(walks, examples=60)
def test_verdicts_and_observer_match_the_oracle(subject, walk):
    verdicts, observer = oracle_run(walk)
    found = walk.shown_to(subject)
    assert flat(found["verdict"]) == flat(verdicts)
    assert flat(found["scale"]) == [SCALES[verdict] for verdict in flat(verdicts)]
    assert list(found["observer"]) == observer
    for verdict in SCALES:
        share(verdict, flat(verdicts).count(verdict), len(flat(verdicts)), at_least=0.002)


# Each weight's entropies in turn. A third one near the first sets the sign of D_(t−1).
STILL, FLIPPING = [0.05] * 4, [0.05, 0.05, 0.045, 0.055]
ENTROPIES = {
    "one update": ("cold", [[0.2]]),
    "two updates": ("stable", [[0.005, 0.005]]),
    "change under 0.01": ("stable", [[0.05, 0.05, 0.051, 0.0599]]),
    "change over 0.01": ("moving", [[0.05, 0.05, 0.051, 0.0601]]),
    "changes that cancel": ("moving", [[0.05, 0.05, 0.051, 0.07], [0.05, 0.05, 0.049, 0.03]]),
    "entropy under 0.1": ("moving", [[0.05, 0.05, 0.051, 0.0999]]),
    "entropy over 0.1": ("diverging", [[0.05, 0.05, 0.051, 0.1001]]),
    "rise under 0.01": ("stable", [[0.2, 0.2, 0.201, 0.2099]]),
    "rise over 0.01": ("diverging", [[0.2, 0.2, 0.201, 0.2101]]),
    "fall": ("moving", [[0.2, 0.2, 0.199, 0.15]]),
    "flip under 0.001": ("stable", [[0.05, 0.05, 0.045, 0.0509]]),
    "flip over 0.001": ("oscillating", [[0.05, 0.05, 0.0499, 0.0511]]),
    "30% flip": ("stable", [FLIPPING] * 3 + [STILL] * 7),
    "31% flip": ("oscillating", [FLIPPING] * 31 + [STILL] * 69),
    "flip and rise": ("oscillating", [[0.2, 0.2, 0.19, 0.25]]),
    "blind spot: healthy start": ("diverging", [[0.2, 0.15]]),
    "blind spot: period two": ("stable", [[0.05, 0.3, 0.05, 0.3]]),
}


@clause("GATE-3")
@pytest.mark.parametrize("case", list(ENTROPIES))
def test_every_verdict_is_reached_on_its_side_of_each_threshold(subject, case):
    verdict, entropies = ENTROPIES[case]
    found = after(subject, with_entropies(*entropies))
    assert (found["verdict"][-1][0], found["scale"][-1][0]) == (verdict, SCALES[verdict])


@clause("GATE-3")
@pytest.mark.parametrize(
    ("weights", "verdict"), [([1, -1, 1, -1, 1], "stable"), ([1, -2, 4, -8, 16], "moving")]
)
def test_a_flip_flop_and_a_violent_blow_up_go_unnoticed(subject, weights, verdict):
    assert after(subject, [[w] for w in weights])["verdict"][-1][0] == verdict


@clause("GATE-4")
@pytest.mark.parametrize("weight", [0.0, 0.25, 4.0])
def test_release_needs_a_drift_above_the_threshold(subject, weight):
    drift = 0.25 / (2 * weight + 1e-8)
    for drift_eps, verdict in ((drift, "stable"), (math.nextafter(drift, 0), "released")):
        found = after(
            subject, [[weight] * 4] * 3, arm="two_channel", gradient=0.125, drift_eps=drift_eps
        )
        assert (found["verdict"][-1][0], found["scale"][-1][0]) == (verdict, SCALES[verdict])


@clause("GATE-4")
@for_all(walks, examples=25)
def test_only_stable_is_ever_released(subject, walk):
    one, two = (walk.shown_to(subject, arm=arm) for arm in ("entropy_only", "two_channel"))
    pairs = list(zip(flat(one["verdict"]), flat(two["verdict"]), strict=True))
    changed = [pair for pair in pairs if pair[0] != pair[1]]
    assert set(changed) <= {("stable", "released")}
    share("released", len(changed), len(pairs), at_least=0.02)


@clause("GATE-4")
@pytest.mark.parametrize("drift_eps", [0.0, -1e-3, math.nan, -math.inf])
def test_a_threshold_that_is_not_positive_is_refused(subject, drift_eps):
    with pytest.raises(ValueError, match=r"\w"):
        after(subject, [[1.0]], arm="two_channel", drift_eps=drift_eps)


@clause("GATE-5")
@for_all(walks, examples=15)
def test_an_infinite_threshold_equals_entropy_only(subject, walk):
    endless = walk.shown_to(subject, arm="two_channel", drift_eps=math.inf)
    single = walk.shown_to(subject, arm="entropy_only")
    assert flat(endless["verdict"]) == flat(single["verdict"])
    assert flat(endless["scale"]) == flat(single["scale"])


@clause("GATE-5")
@for_all(walks, examples=15)
def test_off_never_throttles_but_still_observes(subject, walk):
    off, gated = (walk.shown_to(subject, arm=arm) for arm in ("off", "two_channel"))
    assert set(flat(off["scale"])) == {1}
    assert list(off["observer"]) == list(gated["observer"])


@clause("GATE-6")
@for_all(st.tuples(walks, st.integers(1, 23)), examples=25)
def test_a_resumed_gate_goes_on_as_before(subject, case):
    walk, cut = case
    weights, gradients = walk.steps()
    whole = walk.shown_to(subject)
    first = subject.gate(weights[:cut], gradients[:cut], **walk.settings())
    rest = subject.gate(weights[cut:], gradients[cut:], **walk.settings(), state=first["state"])
    assert flat(first["verdict"]) + flat(rest["verdict"]) == flat(whole["verdict"])
    assert list(rest["observer"]) == list(whole["observer"])
