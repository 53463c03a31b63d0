"""The transformer's oracle, against a method that shares none of its derivative rules."""

import numpy as np

from fixloop.gate import transformer
from fixloop_oracle.arithmetic import REALS
from fixloop_oracle.gate_transformer import loss_and_gradient


def test_the_tape_agrees_with_central_differences():
    rng, window, step = np.random.default_rng(0), [1, 2, 1, 0], REALS.mpf(2) ** -55
    weights = {name: rng.normal(0, 0.5, s) for name, s in transformer.shapes(3, 3, 2, 1).items()}

    def at(name, direction):
        moved = weights | {name: weights[name] + direction}
        return loss_and_gradient({n: tensor.tolist() for n, tensor in moved.items()}, window)

    _, gradient = at("output", 0)
    for name, tensor in weights.items():
        direction = rng.normal(size=tensor.shape).astype(object)
        ahead, behind = (at(name, direction * (sign * step))[0] for sign in (1, -1))
        slope = (len(window) - 1) * (ahead - behind) / (2 * step)
        # Truncation is of order step² ≈ 1e-33, and rounding 2^−170 / step ≈ 1e-35.
        assert abs(slope - np.sum(direction * gradient[name])) < 1e-27 < 1e-6 < abs(slope), name
