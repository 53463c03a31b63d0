"""version-1 holds an export of release 0.1.0 without its C++, and the trace of that C++."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from firmware.jobs import check, make_job
from fixloop.cli import main

EXPORT = Path(__file__).parent / "version-1"


@pytest.mark.parametrize(
    "arguments",
    [[EXPORT], [EXPORT, "--against", "oracle"], [EXPORT / "study.toml", "--trace", EXPORT]],
    ids=["engine", "oracle", "study"],
)
def test_it_still_verifies(arguments):
    result = CliRunner().invoke(main, ["verify", *map(str, arguments)], catch_exceptions=False)
    assert result.stdout.startswith("Passed: 384 values"), result.output


def test_alpha_may_be_traced_where_each_parameter_has_its_own():
    job = make_job(steps=2, controller={"name": "clip_value", "max_value": 1000})
    lines = ["fixloop-trace 1", "steps 0 0", "tensors alpha", "0 alpha 16384", "end"]
    assert check(job, lines).passed
    assert not check(job, [*lines[:3], "0 alpha 16383", "end"]).passed
