import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

from fixloop.engine.codegen import compiling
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


@pytest.mark.skipif(not compiling.has_avx2(), reason="needs AVX2")
def test_ranks_are_the_same_with_avx2_alone():
    code = "from engine import test_ranking as t; t.test_ranks_are_those_of_sorting(4099, 10**9)"
    paths = os.pathsep.join(sys.path)
    environment = os.environ | {"FIXLOOP_CPU": "haswell", "PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
