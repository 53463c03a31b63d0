"""The local fits (FEEDBACK-6, FEEDBACK-7, FEEDBACK-9 and FEEDBACK-10).

Each is a function of stored observations alone, in float64.
"""

from typing import NamedTuple

import numpy as np

from fixloop.feedback.product import Array

READOUT_RIDGE = 1e-6
DIAGONAL_RIDGE = 1e-3
FULL_RIDGE = 10.0
NORM_FLOOR = 0.01
OVERSHOOT = 2  # a unit step grows the error along any eigenvalue above this
EVIDENCE_EXPONENTS = np.linspace(-4, 3, 29)


class EdgeSums(NamedTuple):
    """An edge's normal equations: its best kernel solves gram·Q_i = moment_i for each input i."""

    gram: Array  # its diagonal is d
    moment: Array  # Σ Corr(q − s, c), shaped like the kernel


def readout_fit(features: Array, targets: Array) -> Array:
    """Ridge regression, with 1e-6 of the Gram matrix's mean diagonal as the ridge."""
    gram = features.T @ features
    return _solve_shrunk(gram, READOUT_RIDGE, features.T @ targets)


def diagonal_fit(kernel: Array, sums: EdgeSums) -> Array:
    """V6's one step, Q + b/(d + 1e-3·mean d), with b = Corr(q − t, c) = moment − gram·Q."""
    residual = _by_input(sums.moment) - sums.gram @ _by_input(kernel)
    return kernel + _as_kernel(residual / _damped_diagonal(sums.gram)[:, None])


def ridge_fit(sums: EdgeSums) -> Array:
    return _as_kernel(_solve_shrunk(sums.gram, FULL_RIDGE, _by_input(sums.moment)))


def whitened_eigenvalue(gram: Array) -> float:
    """The top eigenvalue of the Gram matrix as V6 scales it."""
    scale = _damped_diagonal(gram) ** -0.5
    return float(np.linalg.eigvalsh(gram * np.outer(scale, scale))[-1])


def evidence_fit(products: Array, responses: Array) -> tuple[Array, float]:
    """From ΦΦᵀ (its lower triangle) and y, the rows' weights in the fit, and the chosen ridge.

    The ridge is relative to the rows' mean square norm, after they are evened out.
    """
    norms = np.sqrt(products.diagonal())
    if not (norms.any() and responses.any()):
        return np.zeros_like(responses), float(10 ** EVIDENCE_EXPONENTS[0])
    scale = 1 / (norms + NORM_FLOOR * norms.mean())
    evened = products * np.outer(scale, scale)
    eigenvalues, vectors = np.linalg.eigh(evened, UPLO="L")
    projected = (responses * scale) @ vectors
    ridges = 10**EVIDENCE_EXPONENTS
    spectra = eigenvalues + evened.diagonal().mean() * ridges[:, None]
    costs = len(responses) * np.log((projected**2 / spectra).sum(1)) + np.log(spectra).sum(1)
    best = costs.argmin()
    return scale * (vectors @ (projected / spectra[best])), float(ridges[best])


def _solve_shrunk(gram: Array, ridge: float, moments: Array) -> Array:
    shrinkage = ridge * _mean_diagonal(gram)
    return np.linalg.solve(gram + shrinkage * np.eye(len(gram)), moments)


def _damped_diagonal(gram: Array) -> Array:
    return gram.diagonal() + DIAGONAL_RIDGE * _mean_diagonal(gram)


def _mean_diagonal(gram: Array) -> float:
    """Where nothing was observed the moments are zero too, and any positive scale serves."""
    return float(gram.diagonal().mean()) or 1.0


def _by_input(kernel: Array) -> Array:
    return np.moveaxis(kernel, 1, -1).reshape(-1, kernel.shape[1])


def _as_kernel(by_input: Array) -> Array:
    return np.moveaxis(by_input.reshape(-1, 3, 3, by_input.shape[1]), -1, 1)
