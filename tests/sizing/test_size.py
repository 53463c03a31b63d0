import json
import tomllib

import numpy as np
import pytest
from click.testing import CliRunner

import fixloop
from fixloop.cli import main
from fixloop.formats.fixed import parse_format
from fixloop.sizing.design import Slot

STUDY = """
seeds = 2
layers = [3, 4, 1]
learning_rate = 0.1
batch = 8
steps = 100
controller = "streaming_throttle"
drift = { step = 10, gain = 2 }
data = { rows = 256, held_out = 64, teacher_layers = [3, 1] }
pretraining = { rows = 256, steps = 500 }
"""
KEYS = tomllib.loads(STUDY)


def cli(tmp_path, text, *options):
    (tmp_path / "my study.toml").write_text(text)
    return CliRunner().invoke(main, ["size", str(tmp_path / "my study.toml"), *map(str, options)])


def verdicts(keys, seeds):
    results = fixloop.sweep(keys | {"seeds": seeds, "keep": "summaries"}, workers=1)
    return {row["seed"]: row["verdict"] for row in results.rows}


@pytest.fixture(scope="module")
def sizing():
    return fixloop.size(KEYS, seeds=2, fresh=6, rounds=8, guard=0, workers=1)


def test_the_pasted_block_recovers_on_the_search_seeds(sizing):
    assert sizing.passed
    assert {1, 2} <= set(sizing.search_seeds)
    pasted = tomllib.loads(STUDY + sizing.block)
    assert set(verdicts(pasted, sizing.search_seeds).values()) == {"recovered"}


def test_no_role_can_lose_an_integer_or_a_fraction_bit(sizing):
    assert [(it.role, it.side) for it in sizing.lost_bits] == [
        (role, side) for role in sizing.design.formats for side in ("integer", "fraction")
    ]
    for lost in sizing.lost_bits:
        slot = Slot(lost.role, lost.layer)
        word = sizing.narrowest.slots[slot]
        narrower = (
            f"ap_fixed<{word.width - 1},{word.integer - (lost.side == 'integer')},AP_RND,AP_SAT>"
        )
        precision = sizing.narrowest.precision
        if lost.layer is None:
            precision[lost.role] = narrower
        else:
            precision.setdefault("layers", {}).setdefault(str(lost.layer), {})[lost.role] = narrower
        keys = KEYS | {"precision": precision}
        if lost.cause == "refused":
            with pytest.raises(fixloop.InputError):
                verdicts(keys, [1])
        elif lost.cause != "lost data":
            assert lost.format == narrower
            assert verdicts(keys | lost.changes, [lost.seed])[lost.seed] == lost.verdict
            assert lost.verdict != "recovered" or lost.cause == "fails before the drift"


def test_every_confirmation_is_true_and_on_seeds_of_its_own(sizing):
    seen = {1, 2}
    for confirmation in sizing.confirmations:
        assert seen.isdisjoint(confirmation.seeds)
        seen.update(confirmation.seeds)
        keys = KEYS | {"precision": confirmation.precision}
        found = verdicts(keys, confirmation.seeds)
        failed = {seed for seed, verdict in found.items() if verdict != "recovered"}
        assert failed <= {*confirmation.failed_seeds, *confirmation.float_fails}
        assert confirmation.failures == len(confirmation.failed_seeds)
    *failures, last = sizing.confirmations
    assert failures, "two search seeds should be too few, so that searching again is tested"
    assert last.precision == sizing.precision
    assert set(last.seeds).isdisjoint(sizing.search_seeds)


def test_the_changes_of_a_miss_repeat_it(sizing):
    first = sizing.confirmations[0]
    keys = KEYS | {"precision": first.precision}
    found = [verdicts(keys | it.changes, [it.seed])[it.seed] for it in first.misses]
    assert set(found) - {"recovered"}
    assert {verdicts(KEYS | it.changes, [it.seed])[it.seed] for it in first.misses} == {"recovered"}


def test_the_bits_are_counted_against_wide(sizing):
    roles = dict(sizing.precision)
    layers = roles.pop("layers").values()
    widths = {role: parse_format(word).width for role, word in roles.items()}
    assert all(parse_format(it[role]).width <= widths[role] for it in layers for role in it)
    total = sum(widths.values())
    assert sizing.bits == {"sized": total, "wide": 208, "saved": 208 - total}


def test_a_failed_confirmation_is_told_and_exits_1_for_any_workers(tmp_path, sizing, monkeypatch):
    monkeypatch.setattr("fixloop.sizing.cases.Case.is_brief", False)
    ended = cli(
        tmp_path, STUDY, "--seeds", 2, "--fresh", 6, "--rounds", 1, "--guard", 0, "--workers", 3
    )
    first = sizing.confirmations[0]
    assert ended.exit_code == 1
    assert "NOT confirmed" in ended.stdout
    assert f"FAILED on seed {first.failed_seeds[0]}" in ended.stdout
    assert f"typedef {first.precision['weight']} weight_t;" in ended.stdout
    block = ended.stdout[ended.stdout.index("[precision]") :].split("\nOr, ")[0]
    assert tomllib.loads(block) == {"precision": first.precision}


def test_data_too_large_to_keep_give_the_same_design(monkeypatch):
    def sized():
        study = {"layers": [1, 1], "steps": 30, "pretraining": {"steps": 20}, "learning_rate": 0.5}
        return fixloop.size(study, seeds=2, fresh=1, rounds=1, workers=1)

    kept = sized()
    monkeypatch.setattr("fixloop.sizing.cases._KEPT_BYTES", 0)
    assert kept.precision
    assert sized() == kept


def test_it_says_so_when_even_float_fails(tmp_path):
    ended = cli(tmp_path, STUDY, "--target", 1e-12, "--json")
    result = json.loads(ended.stdout)
    assert (ended.exit_code, result["status"], result["precision"]) == (1, "float_fails", None)
    assert result["message"].startswith("Even float fails, in 2 of 2 runs")


def test_it_says_so_when_no_word_is_wide_enough():
    exact = {"layers": [2, 1], "learning_rate": 0.5, "steps": 600, "error_target": 1e-26}
    assert fixloop.size(exact, seeds=1, workers=1).status == "no_design"


def test_a_sweep_is_sized_for_one_controller_and_the_settings_that_float_can_serve():
    one_layer = {"layers": [2, 1], "bias": False, "steps": 60, "batch": 8, "learning_rate": 0.5}
    sweep = {"controller": ["none", "streaming_throttle"], "drift.gain": [2, 6, 0]}
    sizing = fixloop.size(one_layer | {"sweep": sweep}, seeds=1, fresh=1, rounds=1, workers=1)
    assert sizing.controller == "streaming_throttle"
    assert sizing.settings == ["drift.gain=2", "drift.gain=6"]
    assert "Even float fails in drift.gain=0" in " ".join(sizing.remarks)
    assert "bias" not in sizing.precision


def test_it_works_on_a_csv_in_other_modes_and_warns_when_nothing_needs_learning(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 2))
    np.savetxt(
        tmp_path / "a.csv", np.c_[x, x @ [1, -2]], delimiter=",", header="u,v,y", comments=""
    )
    study = """layers = [2, 1]
        pretraining.rows = 200
        data = { file = "a.csv", inputs = ["u", "v"], targets = ["y"] }"""
    ended = cli(tmp_path, study, "--seeds", 2, "--fresh", 2, "--rounding", "trn", "--json")
    result = json.loads(ended.stdout)
    assert (ended.exit_code, result["status"]) == (0, "confirmed")
    assert all(word.endswith("AP_TRN,AP_SAT>") for word in result["precision"].values())
    assert "without any learning" in " ".join(result["remarks"])
    assert "one recording" in " ".join(result["remarks"])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (STUDY, ["--rounding", "AP_RNDD"], "did you mean 'AP_RND'"),
        (STUDY, ["--fresh", 0], "fresh"),
        (STUDY, ["--guard", -1], "guard"),
        (STUDY, ["--seeds", 10**6], "seeds"),
        (STUDY, ["--target", -1], "error_target"),
        (STUDY, ["--run", "absent"], "unknown run"),
        (STUDY + f"sweep.batch = {list(range(1, 20))}", [], "choose some with --run"),
    ],
    ids=["mode", "fresh", "guard", "seeds", "target", "run", "too many settings"],
)
def test_bad_input_gets_one_line(tmp_path, text, options, cause):
    ended = cli(tmp_path, text, *options)
    assert ended.exit_code == 2
    assert len(ended.stderr.splitlines()) == 1
    assert cause in ended.stderr


def test_a_design_may_not_pass_by_saturating_the_drift_away():
    keys = KEYS | {"layers": [3, 1], "error_target": 0.5, "seeds": 1}
    keys["data"] = KEYS["data"] | {"range": [-1, 1]}
    keys["drift"] = {"step": 10, "gain": 4}
    sizing = fixloop.size(keys, seeds=1, fresh=1, rounds=1, workers=1)
    (row,) = fixloop.sweep(keys | {"precision": sizing.precision}).rows
    assert row["final_error"] < row["error_at_drift"]
