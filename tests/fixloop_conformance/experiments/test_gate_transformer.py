"""The gate's transformer, its training step, and the choice of its arm."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, for_all, seed, share, within
from fixloop_oracle import gate_training, gate_transformer

VOCABULARY = 5
ROUGH_BITS = 40


class Model(NamedTuple):
    """A tiny model with no weight left at 0 or 1, where a wrong formula could hide."""

    seed: int
    layers: int
    width: int = 4
    hidden: int = 3
    length: int = 4

    def weights(self):
        rng, d = np.random.default_rng(self.seed), self.width
        layer = dict.fromkeys("qkvo", (d, d)) | {"ff1": (self.hidden, d), "ff2": (d, self.hidden)}
        layer |= {f"ln{n}_{part}": (d,) for n in "12" for part in ("gain", "bias")}
        shapes = dict.fromkeys(("embedding", "output"), (VOCABULARY, d))
        shapes |= {f"{i}.{name}": layer[name] for i in range(self.layers) for name in layer}
        return {name: rng.normal(name.endswith("gain"), 0.5, shapes[name]) for name in shapes}

    def windows(self, count):
        """Each repeats its first token, so that one embedding row gathers two gradients."""
        windows = np.random.default_rng([self.seed, 1]).integers(
            0, VOCABULARY, (count, self.length)
        )
        windows[:, -2] = windows[:, 0]
        return windows.tolist()


def assert_gradient_matches_the_oracle(subject, model):
    weights, (window,) = model.weights(), model.windows(1)
    nested = {name: tensor.tolist() for name, tensor in weights.items()}
    found, exact, rough = (
        {"loss": loss, **gradient}
        for loss, gradient in (
            subject.transformer_gradient(weights, window),
            gate_transformer.loss_and_gradient(nested, window),
            gate_transformer.loss_and_gradient(nested, window, ROUGH_BITS),
        )
    )
    assert set(found) == set(exact)
    for name in exact:
        assert np.shape(found[name]) == np.shape(exact[name]), name
        figures = [np.ravel(np.array(run[name], object)) for run in (exact, rough, found)]
        bound = max(abs(v - r) + abs(v) / 2**ROUGH_BITS for v, r, _ in zip(*figures, strict=True))
        for v, _, value in zip(*figures, strict=True):
            within(abs(v - value), bound, name)


@clause("GATE-8")
@for_all(
    st.builds(
        Model,
        seed=st.integers(0, 2**32),
        layers=st.integers(1, 2),
        width=st.sampled_from([4, 5, 6]),
        hidden=st.integers(2, 7),
        length=st.integers(3, 5),
    ),
    examples=5,
)
def test_loss_and_gradients_match_the_per_position_oracle(subject, model):
    assert_gradient_matches_the_oracle(subject, model)


@clause("GATE-8")
def test_all_42_gradients_match_the_per_position_oracle(subject):
    model = Model(seed(), layers=4, length=5)
    assert len(model.weights()) == 42
    assert_gradient_matches_the_oracle(subject, model)


@clause("GATE-8")
@pytest.mark.nightly
def test_gradients_match_over_a_whole_window(subject):
    assert_gradient_matches_the_oracle(subject, Model(seed(), 2, width=8, hidden=12, length=32))


def trained(subject, model, windows, arm, state=None):
    return subject.transformer_train(
        model.weights(), windows, learning_rate=0.05, arm=arm, drift_eps=0.05, state=state
    )


def assert_same_weights(found, expected):
    for name, tensor in expected.items():
        assert np.ravel(found[name]).tolist() == np.ravel(tensor).tolist(), name


@clause("GATE-5", "GATE-9")
def test_off_equals_plain_gradient_descent(subject):
    model = Model(seed(), layers=1)
    weights, windows = model.weights(), model.windows(6)
    for step, window in enumerate(windows):
        _, gradient = subject.transformer_gradient(weights, window)
        rate = 0.05 / math.log(math.e + step * (model.length - 1))
        for name in weights:
            part = 1 if name in ("embedding", "output") else 0.1
            weights[name] = weights[name] - part * rate * np.asarray(gradient[name])
    assert_same_weights(trained(subject, model, windows, "off")["weights"], weights)


@clause("GATE-9")
@pytest.mark.parametrize("arm", ["entropy_only", "two_channel"])
def test_each_tensor_steps_by_its_own_scale(subject, arm):
    model = Model(seed(), layers=1)
    start, windows = model.weights(), model.windows(8)
    state, scales = gate_training.State({n: w.ravel().tolist() for n, w in start.items()}), []
    for window in windows:
        weights = {name: np.reshape(state.weights[name], start[name].shape) for name in start}
        _, gradient = subject.transformer_gradient(weights, window)
        flat = {name: np.ravel(gradient[name]).tolist() for name in start}
        settings = {"arm": arm, "drift_eps": 0.05}
        step_scales, state = gate_training.step(settings, 0.05, state, flat, model.length - 1)
        scales.append(step_scales)
        share("steps with unequal scales", len(set(step_scales)) > 1, at_least=0.1)
    found = trained(subject, model, windows, arm)
    assert np.asarray(found["scale"]).tolist() == scales
    assert_same_weights(found["weights"], state.weights)


@clause("GATE-6", "GATE-9")
@pytest.mark.parametrize("cut", [1, 4])
def test_resumed_training_changes_nothing(subject, cut):
    model = Model(seed(), layers=1)
    windows = model.windows(7)
    whole = trained(subject, model, windows, "two_channel")
    first = trained(subject, model, windows[:cut], "two_channel")
    rest = trained(subject, model, windows[cut:], "two_channel", first["state"])
    assert np.vstack([first["scale"], rest["scale"]]).tolist() == np.array(whole["scale"]).tolist()
    assert_same_weights(rest["weights"], whole["weights"])


OFF, ONLY, EPS = "EIGS_OBS_SCALE_OFF", "EIGS_OBS_ENTROPY_ONLY", "EIGS_OBS_DRIFT_EPS"


@clause("GATE-10")
@pytest.mark.parametrize(
    ("option", "environment", "arm", "source"),
    [
        (None, {}, "two_channel", "default"),
        (None, {ONLY: "1"}, "entropy_only", "environment"),
        (None, {OFF: "1"}, "off", "environment"),
        (None, {OFF: "1", ONLY: "1"}, "off", "environment"),
        (None, {OFF: "0", ONLY: "1"}, "entropy_only", "environment"),
        (None, {OFF: "", ONLY: "0"}, "two_channel", "default"),
        ("two_channel", {OFF: "1"}, "two_channel", "option"),
    ],
)
def test_the_arm_comes_from_the_option_or_else_the_switches(
    subject, option, environment, arm, source
):
    found = subject.choose_arm(option, None, environment)
    assert (found["arm"], found["chosen_by"]["arm"]) == (arm, source)


@clause("GATE-10")
@pytest.mark.parametrize(
    ("option", "text", "drift_eps", "source"),
    [
        (None, "0", 1e-3, "default"),
        (None, "", 1e-3, "default"),
        (None, "5e-2", 0.05, "environment"),
        (None, "inf", math.inf, "environment"),
        (0.5, "5e-2", 0.5, "option"),
    ],
)
def test_the_threshold_comes_from_the_option_or_else_the_variable(
    subject, option, text, drift_eps, source
):
    found = subject.choose_arm(None, option, {EPS: text})
    assert (found["drift_eps"], found["chosen_by"]["drift_eps"]) == (drift_eps, source)


@clause("GATE-10")
@pytest.mark.parametrize("text", ["-1", "nan", "small", "0,001", "1e-3x"])
def test_a_bad_threshold_is_an_error(subject, text):
    with pytest.raises(ValueError, match=EPS):
        subject.choose_arm(None, None, {EPS: text})
