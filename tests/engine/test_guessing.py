"""A tiny step that goes on with the last α gives the same values as one that waits."""

import numpy as np
import pytest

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
