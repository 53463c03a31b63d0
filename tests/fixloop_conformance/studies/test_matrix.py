"""matrix.md: one test for each cell of the built-in study."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from fixloop_compare.bounds import gamma, hessian_roundings
from fixloop_conformance.capabilities.builtin.records import built_in_run_names
from fixloop_conformance.harness import clause, count, invariants
from fixloop_conformance.harness.laws import WITH_A_RAIL
from fixloop_conformance.harness.reference import loop_of
from fixloop_conformance.harness.stored import read_stored_run
from fixloop_oracle import curvature, formats, throttle
from fixloop_oracle.controllers import full_step, laws


def cells():
    """The default run takes the first seed, less two layers on the full batch, which are slow."""
    for name in built_in_run_names():
        quick = name.endswith("seed1") and not ("exp002" in name and "-full-" in name)
        yield pytest.param(name, marks=[] if quick else [pytest.mark.nightly])


@clause("MATRIX-1")
@pytest.mark.parametrize("cell", list(cells()))
def test_a_cell_keeps_the_invariants(subject, cell):
    with TemporaryDirectory() as scratch:  # the whole matrix would hold on to over 100 MB
        subject.store_built_in_run(cell, Path(scratch, cell))
        run, log = read_stored_run(Path(scratch, cell))
    loop, controller = loop_of(run["settings"]), run["settings"]["controller"]
    np.testing.assert_array_equal(log["step"], np.arange(run["steps"]))
    count(run["steps"])
    check_totals(run, log)
    check_instability(log, controller)
    decide = laws()[controller["name"]].decide
    if decide is full_step:
        np.testing.assert_array_equal(log["alpha"], 1)
    if decide is throttle.decide:
        check_throttle(loop, log, controller)
    if controller["name"] not in WITH_A_RAIL:
        invariants.check_cosines(loop, log)
    if "k_max" in controller:
        norms = log["layer_weight_norm"] * np.sqrt(loop.layers[:-1])
        invariants.check_gain(loop, log["gain"], norms, controller["k_max"], log["step"])
    if len(loop.layers) == 2 and run["summary"]["feed"] == "full":
        for start, end in pairwise([0, *run["drift_steps"], run["steps"]]):
            check_curvature(loop, {name: log[name][start:end] for name in log}, controller)


def check_totals(run, log):
    assert run["lost_updates"] == log["lost_updates"].sum()
    for name, totals in run["overflows"].items():
        assert list(totals) == log[f"overflow_{name}"].sum(axis=0).tolist(), name


def check_instability(log, controller):
    following = curvature.instability(
        log["instability"][:-1], log["curvature"][1:], controller["ema"]
    )
    np.testing.assert_array_equal(log["instability"], [0, *following])


def check_throttle(loop, log, controller):
    beta, floor = controller["beta"], controller["alpha_min"]
    alphas = [floor, *(throttle.alpha(s, beta, floor) for s in log["instability"].tolist())]
    cast_floor, *cast = (float(formats.cast(alpha, loop.rate_format)) for alpha in alphas)
    np.testing.assert_array_equal(log["alpha"], cast)
    invariants.check_throttle(log, cast_floor)


def check_curvature(loop, log, controller):
    """One layer on one batch has one Hessian. No entry of H⁺ exceeds λ_max, so ‖H⁺‖ ≤ P·λ_max."""
    size = loop.parameter_count
    lambda_max = np.nanmax(log["lambda_max"]) * (
        1 + size * gamma(hessian_roundings(loop) + 8 * size**2)
    )
    invariants.check_curvature(loop, log, controller["epsilon"], lambda_max)
