"""`check` on a hand-written learner, whose faults were chosen without sight of the search."""

import subprocess
from pathlib import Path

import pytest

import fixloop

pytestmark = pytest.mark.nightly
SOURCES = Path(__file__).parent / "own_firmware"
FAULTS = [
    "product wrap",
    "hidden wrap_below",
    "miss wrap",
    "weight0 wrap",
    "bias1 wrap",
    "sum late_saturation",
    "dot late_saturation",
    "back late_saturation",
    "out carry_wraps",
    "change carry_wraps",
    "product carry_wraps",
    "weight0 carry_wraps",
    "product negative_ties",
    "back negative_ties",
    "weight0 positive_ties",
    "sum symmetric",
    "dot symmetric",
    "miss symmetric",
    "bias0 symmetric",
    "flip wrap",
    "flip bit_more",
    "mask or_equal",
    "dot bit_more",
    "back bit_fewer",
    "delta bit_more",
]
