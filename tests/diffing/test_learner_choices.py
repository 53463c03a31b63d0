"""Diffs of learners that keep a state of their own, which the engine and the oracle exchange."""

import pytest

from fixloop.diffing import oracle_engine, sampling
from fixloop.diffing.study import diff_study
from fixloop.engine.loop import Loop
from fixloop_oracle import optimizers

STAGES = {"name": "step", "steps": 3}
LEARNERS = {
    "adam": {
        "activation": "tanh",
        "optimizer": {"name": "adam", "weight_decay": 0.01},
        "weight_rounding": "residual",
        "schedule": STAGES,
        "datapath": {"name": "default", "delay": 1},
    },
    "momentum": {"optimizer": "momentum", "weight_rounding": "stochastic", "frozen": [0]},
    "filter": {
        "layers": [3, 2],
        "batch": 1,
        "datapath": {"name": "lms", "normalised": True, "leak": 0.01, "delay": 1},
    },
    "absent biases": {"datapath": "enabol", "batch": 2, "bias": False, "schedule": STAGES},
}


def diff_with_a_gap(study):
    return diff_study(study, [sampling.Sample(study.cell(), (range(2), range(4, 6)))])


@pytest.mark.parametrize("name", LEARNERS)
def test_the_hand_written_oracle_agrees_across_a_gap(small_study, name):
    assert oracle_engine.is_hand_written(
        Loop.build(**{"layers": [3, 4, 2], "learning_rate": 0.25} | LEARNERS[name])
    )
    result = diff_with_a_gap(small_study(**LEARNERS[name], precision="tight"))
    assert result.mismatches == []
    assert result.compared["steps"] == 4


def test_a_difference_in_a_moment_names_its_tensor_and_clause(small_study, monkeypatch):
    right = optimizers.moment
    monkeypatch.setattr(optimizers, "moment", lambda *arguments: -right(*arguments))
    found = diff_with_a_gap(small_study(optimizer="adam")).mismatches[0]
    assert (found.tensor, found.clause, found.step) == ("weight_first_moment", "OPTIMIZER-3", 0)
