import ctypes

import numpy as np
import pytest

from fixloop.engine.ranking import Ranker

CALL = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)


@pytest.mark.parametrize("size", [2, 7, 33, 300, 4099])
@pytest.mark.parametrize("levels", [1, 2, 9, 10**9])
def test_ranks_are_those_of_sorting(size, levels):
    groups = np.random.default_rng(size).integers(0, levels, (40, size)) - levels / 3
    groups[0].sort()
    groups[1, ::2] = 0
    ranks = [0, size // 20, (size - 1) // 2, size - 2]
    ranker, found = Ranker([size] * 40, [ranks] * 40), np.empty((40, len(ranks), 2))
    ranker.pool[: groups.size] = groups.ravel()
    CALL(ranker.function)(*(it.ctypes.data for it in (ranker.pool, found, ranker.table)))
    np.testing.assert_equal(found, np.sort(groups)[:, np.add.outer(ranks, [0, 1])])
