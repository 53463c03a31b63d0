"""The compiled search for extreme eigenvalues, against LAPACK."""

import numpy as np
import pytest

from fixloop.engine.eigenvalues import extreme_eigenvalues


def matrices(size):
    draws = np.random.default_rng(size)
    full, thin = draws.normal(size=(size, size)), draws.normal(size=(size, 2))
    grades = np.logspace(0, -200, size)
    symmetric, ones = full + full.T, np.ones((size, size))
    return np.array(
        [
            *(symmetric * scale for scale in (1, 1e300, 1e-305)),
            symmetric * grades * grades[:, None],
            symmetric * grades[::-1] * grades[::-1, None],
            *(sign * it for sign in (1, -1) for it in (thin @ thin.T, ones, np.diag(thin[:, 0]))),
            np.eye(size, k=1) + np.eye(size, k=-1),
            0 * ones,
        ]
    )


@pytest.mark.parametrize("size", [1, 16, 58, 96, 97])
def test_they_are_lapacks_within_a_few_roundings(size):
    expected = np.linalg.eigvalsh(matrices(size))[:, [0, -1]]
    allowed = 4 * size * 2.0**-53 * abs(expected).max(axis=1, keepdims=True)
    assert (abs(extreme_eigenvalues(matrices(size)) - expected) <= allowed).all()


def test_no_matrix_affects_another():
    alone = np.concatenate([extreme_eigenvalues(it[None]) for it in matrices(20)])
    together = matrices(20)
    together[1, 3, 2], together[9, 0, 0] = np.nan, -np.inf
    alone[[1, 9]] = np.nan
    np.testing.assert_array_equal(extreme_eigenvalues(together), alone)
