"""The oracle in the engine's place: the same interface, and whole studies."""

import numpy as np
import pytest
from click.testing import CliRunner

import fixloop
from fixloop.cli import main
from fixloop.diffing.oracle_engine import OracleLearner
from fixloop.engine.learner import Learner
from fixloop.storage.validation import validate


@pytest.mark.parametrize("steps", [0, 5])
def test_it_answers_as_the_engine_does(small_study, steps):
    plan = small_study(precision="tight", controller="margin_throttle").cell().plan()
    engine, oracle = (
        kind(plan.loop, plan.theta, "full", 2, 4) for kind in (Learner, OracleLearner)
    )
    x, y = 9 * plan.probe.x[:7], plan.probe.y[:7]
    wanted, found = (learner.advance(x, y, steps) for learner in (engine, oracle))
    assert set(found) == set(wanted)
    for field, column in wanted.items():
        np.testing.assert_allclose(found[field], column, rtol=1e-9, atol=1e-12, strict=True)
    for name in ("theta", "state", "overflows", "lost_updates", "controller", "steps_done"):
        np.testing.assert_equal(getattr(oracle, name), getattr(engine, name))
    np.testing.assert_equal(oracle.predict(x), engine.predict(x))
    every, named = (learner.step(x[:3], y[:3]) | {"log": None} for learner in (engine, oracle))
    np.testing.assert_equal(named, {name: every[name] for name in named})


def test_what_the_oracle_refuses_is_bad_input(small_study):
    plan = small_study().cell().plan()
    with pytest.raises(fixloop.InputError, match="finite"):
        OracleLearner(plan.loop, plan.theta).advance([[np.nan] * 3], [[0, 0]], 1)


def run(study, out, engine):
    result = CliRunner().invoke(main, ["run", study, "--out", str(out), "--engine", engine])
    assert result.exit_code == 0, result.output
    assert validate(out).passed
    return fixloop.load(out / "my_study-seed1")


def test_a_study_gives_the_engines_bits(study_file, tmp_path):
    study = study_file(log={"hessian_every": 5})
    engine, oracle = (run(study, tmp_path / name, name) for name in ("compiled", "oracle"))
    np.testing.assert_equal(oracle.theta, engine.theta)
    np.testing.assert_equal(oracle.log["loss"], engine.log["loss"])
    assert (oracle.verdict, oracle.evidence) == (engine.verdict, engine.evidence)


def test_a_study_in_wide_words_comes_as_close_to_real_math_as_float64_can_show(
    study_file, tmp_path
):
    study = study_file(precision="ap_fixed<120,20,AP_RND,AP_SAT>", controller="none")
    wide, real = (run(study, tmp_path / name, name) for name in ("oracle", "oracle-real"))
    assert wide.steps == 12
    np.testing.assert_equal(wide.theta, real.theta)
