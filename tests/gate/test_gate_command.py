"""`fixloop gate` and its two subcommands."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from fixloop.cli import main
from fixloop.gate import checkpoint, training
from fixloop.storage.validation import validate

UNSET = dict.fromkeys(("EIGS_OBS_SCALE_OFF", "EIGS_OBS_ENTROPY_ONLY", "EIGS_OBS_DRIFT_EPS"))
VERDICTS = ["stable", "released", "oscillating", "diverging", "moving"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_pages(monkeypatch):
    """Drawing takes most of a short run's time, and other tests look at the pages."""
    monkeypatch.setattr("fixloop.gate.report._run_figures", lambda *arguments: [])


def gate(*arguments, status=0, **variables):
    result = CliRunner().invoke(main, ["gate", *map(str, arguments)], env=UNSET | variables)
    assert result.exit_code == status, result.output or result.exception
    return result


def record(folder):
    return json.loads(Path(folder, "run.json").read_text())


@pytest.mark.nightly
def test_the_default_ab_reproduces_the_published_finding():
    arms = json.loads(gate("--json").stdout)["arms"]
    assert list(arms) == ["off", "entropy_only", "two_channel"]
    for arm in arms.values():
        assert list(arm) == ["share", "loss"]
        assert list(arm["share"]) == VERDICTS
        assert sum(arm["share"].values()) == pytest.approx(1)
    assert arms["entropy_only"]["share"]["stable"] > 0.99
    assert arms["two_channel"]["share"]["released"] > 0.98
    for step in ("100", "200", "300"):
        off, entropy_only, two_channel = (arm["loss"][step] for arm in arms.values())
        assert abs(two_channel - off) < (entropy_only - off) / 10

    (folder,) = Path("results/gate").iterdir()
    checked = validate(folder)
    assert (checked.passed, checked.records, checked.rows) == (True, 4, 1200)
    assert "entropy_only held the scale 0.5" in (folder / "report.html").read_text()
    assert (folder / "loss.png").read_bytes().startswith(b"\x89PNG")
    first_losses = {
        json.loads((folder / arm / "steps.jsonl").read_text().partition("\n")[0])["loss"]
        for arm in arms
    }
    assert len(first_losses) == 1


@pytest.mark.usefixtures("no_pages")
def test_the_ab_repeats_itself_ignores_the_environment_and_keeps_seeds_apart():
    first = gate("--steps", 3, "--seed", 1)
    again = gate("--steps", 3, "--seed", 1, EIGS_OBS_SCALE_OFF="1")
    other = gate("--steps", 3, "--seed", 2)
    assert again.stdout == first.stdout != other.stdout
    assert "Ignoring EIGS_OBS_SCALE_OFF" in again.stderr
    assert len(list(Path("results/gate").iterdir())) == 2


@pytest.mark.usefixtures("no_pages")
def test_the_tables_stand_beside_the_published_ones_and_a_name_stays_text():
    Path("<b>.txt").write_text("the cat sat on the mat. " * 20)
    printed = gate("--steps", 100, "--text", "<b>.txt", "--out", "ab").stdout
    assert all(figure in printed for figure in ("1.205", "1.555", "1.238", "99.6%", *VERDICTS))
    assert "&lt;b&gt;.txt" in Path("ab/report.html").read_text()


def test_a_blow_up_is_a_result():
    result = json.loads(gate("train", "--learning-rate", 50, "--json", "--out", "hot").stdout)
    assert result["stopped"]
    assert set(result["loss"].values()) == {None}
    assert validate("hot").passed
    assert "blew up after" in Path("hot/report.html").read_text()


@pytest.mark.usefixtures("no_pages")
def test_the_log_records_what_the_environment_chose():
    variables = {"EIGS_OBS_ENTROPY_ONLY": "1", "EIGS_OBS_DRIFT_EPS": "inf"}
    gate("train", "--steps", 4, "--out", "run", EIGS_OBS_SCALE_OFF="0", **variables)
    run = record("run")
    assert run["gate"] == {"arm": "entropy_only", "drift_eps": "inf"}
    assert run["chosen_by"] == {"arm": "environment", "drift_eps": "environment"}
    assert run["environment"] == variables
    assert run["share"]["stable"] > 0
    assert validate("run").passed


@pytest.mark.usefixtures("no_pages")
def test_resuming_changes_neither_log_nor_checkpoint():
    options = ("--seed", 3, "--learning-rate", 0.05, "--drift-eps", 0.5)
    gate("train", *options, "--steps", 12, "--out", "whole")
    gate("train", *options, "--steps", 5, "--out", "first")
    gate("train", "--resume", "first", "--steps", 7, "--out", "rest")
    first, rest, whole = (Path(n, "steps.jsonl").read_text() for n in ("first", "rest", "whole"))
    assert first + rest == whole
    np.testing.assert_equal(*(checkpoint.load(Path(name)).state for name in ("rest", "whole")))
    assert record("rest")["chosen_by"] == {"arm": "checkpoint", "drift_eps": "checkpoint"}


def test_an_interrupted_run_keeps_its_log_and_its_last_checkpoint(monkeypatch):
    def interrupt(done, total):
        if done == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_EVERY", 5)
    with pytest.raises(KeyboardInterrupt):
        training.train(out="run", progress=interrupt, environment={})
    assert validate("run").rows == 7
    assert checkpoint.load(Path("run")).state["steps_done"] == 5


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["--text", "none.txt"], {}, "none.txt: No such file"),
        (["--text", "."], {}, "Is a directory"),
        (["--seed", -1], {}, "seed: "),
        (["--steps", 10**9], {}, "steps: "),
        (["--learning-rate", "nan"], {}, "learning_rate: "),
        (["--drift-eps", 0], {}, "drift_eps: "),
        (["--seed", 1, "train"], {}, "Options go after 'train'"),
        (["train", "--arm", "both"], {}, "arm: "),
        (["train"], {"EIGS_OBS_DRIFT_EPS": "tiny"}, "EIGS_OBS_DRIFT_EPS: "),
        (["train"], {"EIGS_OBS_SCALE_OFF": "maybe"}, "EIGS_OBS_SCALE_OFF: "),
        (["train", "--resume", "none"], {}, "none: no such checkpoint"),
        (["settle", "--case", "memorizing"], {}, "did you mean 'memorising'"),
        (["settle", "--seeds", 0], {}, "seeds: "),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, variables, message):
    assert message in gate(*arguments, status=2, **variables).stderr
    assert not list(Path().iterdir())


@pytest.mark.usefixtures("no_pages")
def test_resuming_refuses_what_would_lose_or_change_the_run():
    gate("train", "--steps", 2, "--out", "run")
    Path("other.txt").write_text("other words " * 10)
    saved = Path("run/checkpoint.npz").read_bytes()
    same_folder = gate("train", "--resume", "run", "--out", "run", "--overwrite", status=2)
    assert "write to another folder" in same_folder.stderr
    assert (
        "another text" in gate("train", "--resume", "run", "--text", "other.txt", status=2).stderr
    )
    assert "--overwrite" in gate("train", "--steps", 3, "--out", "run", status=2).stderr
    assert Path("run/checkpoint.npz").read_bytes() == saved


@pytest.mark.usefixtures("no_pages")
def test_a_damaged_checkpoint_is_refused_and_nothing_is_unpickled():
    gate("train", "--steps", 2, "--out", "run")
    with np.load("run/checkpoint.npz") as saved:
        arrays = dict(saved)
    Path("cut.npz").write_bytes(Path("run/checkpoint.npz").read_bytes()[:9999])
    np.savez("pickled.npz", **arrays | {"steps_done": np.array(2, object)})
    np.savez("narrow.npz", **arrays | {"weights/output": np.zeros(32)})
    np.savez("foreign.npz", x=np.zeros(3))
    for name in ("cut", "pickled", "narrow", "foreign"):
        refusal = gate("train", "--resume", f"{name}.npz", status=2).stderr
        assert f"{name}.npz: not a checkpoint of the gate" in refusal


def test_settling_tells_off_from_two_channel():
    cases = ("--case", "quiet_teacher", "--case", "noisy_teacher")
    found = json.loads(gate("settle", *cases, "--seeds", 2, "--json", "--out", "s").stdout)["cases"]
    assert [case["effect"] for case in found.values()] == ["helps", "changes nothing"]
    quiet = found["quiet_teacher"]["arms"]
    # SGD's noise floor goes as η / (2 − η·(1 + 17/16)), which is 0.473 of itself at half the rate.
    ratios = np.divide(quiet["two_channel"]["error"], quiet["off"]["error"])
    assert ratios == pytest.approx(0.473, rel=0.1)
    assert found["noisy_teacher"]["arms"]["two_channel"]["first_stable"] == [None, None]
    assert validate("s").passed


@pytest.mark.nightly
def test_the_gate_saves_a_hot_run_that_has_warmed_up():
    printed = gate("settle", "--case", "hot_checkpoint", "--seeds", 1).stdout
    assert printed.count("1 of 1 blew up") == 1
    assert "the gate helps" in printed


@pytest.mark.nightly
def test_the_whole_settling_study():
    found = json.loads(gate("settle", "--json").stdout)["cases"]
    assert {name: case["effect"] for name, case in found.items()} == {
        "quiet_teacher": "helps",
        "noisy_teacher": "changes nothing",
        "hot_checkpoint": "helps",
        "hot_start": "changes nothing",
        "memorising": "hurts",
    }
