import numpy as np
import pytest

from fixloop.engine.ranking import SLACK, neighbours_at


@pytest.mark.parametrize("size", [2, 7, 33, 300, 4099])
@pytest.mark.parametrize("levels", [1, 2, 9, 10**9])
def test_ranks_are_those_of_sorting(size, levels):
    padded = np.random.default_rng(size).integers(0, levels, (40, size + SLACK)) - levels / 3
    rows = padded[:, :size]
    rows[0].sort()
    rows[1, ::2] = 0
    before, ordered = rows.copy(), np.sort(rows)
    ranks = [0, size // 20, (size - 1) // 2, size - 2]
    np.testing.assert_equal(
        neighbours_at(rows, ranks), [ordered[:, ranks], ordered[:, 1:][:, ranks]]
    )
    assert (rows == before).all()
