"""A tiny step that goes on with the last α gives the same values as one that waits."""

import numpy as np
import pytest

from fixloop.engine.codegen.guessing import Guesses
from fixloop.engine.codegen.kernel import kernel_text
from fixloop_conformance.harness.words import word

SHORT = word(16, 8)


@pytest.mark.parametrize("summed", [False, True])
def test_a_guess_may_be_wrong_and_may_share_its_loop_with_a_sum(bench, summed):
    t, weight, gradient = bench.t, bench.start_from(SHORT), bench.given(SHORT)
    alpha = t.cast(word(12, 4), t.root(t.total([weight * weight])))
    update = t.cast(SHORT, alpha * gradient)
    if summed:
        t.name("size", t.total([update * update]))
    bench.result = t.assign(weight, weight - update)
    assert bench.run(0.25, np.arange(8) / 256, steps=40, every=20).plan.late_scalars


@pytest.mark.parametrize("gradient", [1 / 256, 3 / 256, -1 / 64])
def test_a_lone_bias_is_guessed_too(bench, monkeypatch, gradient):
    guessed, early = [], Guesses.early
    monkeypatch.setattr(Guesses, "early", lambda *it: guessed.append(it[1].lanes) or early(*it))
    t, bias, given = bench.t, bench.start_from(SHORT, (1, 1)), bench.given(SHORT, (1, 1))
    alpha = t.cast(word(12, 4), t.root(t.total([bias * bias])))
    bench.result = t.assign(bias, bias - t.cast(word(20, 8), alpha * given))
    plan = bench.run(0.75, gradient, steps=40, every=20).plan
    kernel_text(plan, "again")
    assert set(guessed) == {1}
