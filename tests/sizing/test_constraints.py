"""Pinned roles and allowed widths."""

import json
import tomllib

import pytest
from click.testing import CliRunner

import fixloop
from fixloop.cli import main
from fixloop.formats.fixed import parse_format

ADC = "ap_fixed<12,4,AP_TRN,AP_SAT>"
STUDY = f"""
layers = [2, 1]
batch = 1
steps = 200
learning_rate = 0.125
controller = "shift_throttle"
pretraining.steps = 100
drift = {{ step = 10, gain = 2 }}

[size]
pin.input = "{ADC}"
widths = [8, 12, 16, 24]
"""
QUICK = ["--seeds", "2", "--fresh", "3", "--workers", "1"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("constraints") / "adc.toml"
    path.write_text(STUDY)
    return str(path)


def size(study, *options):
    return CliRunner().invoke(main, ["size", study, *QUICK, *options])


@pytest.fixture(scope="module")
def sized(study):
    return json.loads(
        size(study, "--pin", "target=11", "--widths", "weight=13,18", "--json").stdout
    )


def test_the_design_keeps_the_pins_and_has_only_allowed_widths(sized):
    widths = {role: parse_format(word).width for role, word in sized["precision"].items()}
    assert (sized["precision"]["input"], sized["pinned"]) == (ADC, ["input"])
    assert widths.pop("target") == 11
    assert widths.pop("weight") in (13, 18)
    assert set(widths.values()) <= {8, 12, 16, 24}
    assert "stiffness" in widths
    assert sized["cost"]["sized"]["total"] < sized["cost"]["wide"]["total"]


def test_no_register_of_the_controller_overflows(sized):
    (run,) = fixloop.sweep(tomllib.loads(STUDY) | {"precision": sized["precision"]})
    for register in ("input_energy", "delta_energy", "delta_ratio", "stiffness"):
        assert not any(run.overflows[register]), register


def test_a_controller_that_the_study_does_not_need_is_pointed_out(sized):
    assert "in this design it may not act" in " ".join(sized["remarks"])


def test_the_design_exports_as_verilog_as_it_is_printed(study, sized, tmp_path):
    options = ["--language", "verilog", "--set", sized["setting"], "--steps", "20"]
    ended = CliRunner().invoke(main, ["export", study, *options, "--out", str(tmp_path / "rtl")])
    assert ended.exit_code == 0, ended.output
    assert sized["precision"]["weight"] in (tmp_path / "rtl" / "learner.v").read_text()


def test_too_narrow_a_width_is_named(study):
    sizing = fixloop.size(study, seeds=1, fresh=1, workers=1, pin={"target": 2})
    assert (sizing.status, sizing.precision) == ("no_design", None)
    assert "target needs" in sizing.message
    assert "may have 2" in sizing.message


def test_a_pin_that_no_design_can_make_up_for_is_named(study):
    sizing = fixloop.size(study, seeds=1, workers=1, pin={"target": "ap_fixed<1,-3>"})
    assert sizing.status == "no_design"
    assert "pinned input, target" in sizing.message
    assert "The pinned target word is" in " ".join(sizing.remarks)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pin", "inptu=8"], "did you mean 'input'"),
        (["--pin", "input"], "ROLE=FORMAT"),
        (["--pin", "input=float"], "fixed-point"),
        (["--pin", "input=ap_fixed<64,4>"], "from 1 to 48"),
        (["--pin", "rate=ap_fixed<3,2>"], "rounds to zero"),
        (["--widths", "8,0"], "from 1 to 48"),
        (["--widths", "eight"], "list of widths"),
        (["--widths", "wieght=8"], "did you mean 'weight'"),
        (["--set", "size.pins=3"], "did you mean 'pin'"),
    ],
)
def test_bad_constraints_get_one_line(study, options, cause):
    ended = size(study, *options)
    assert (ended.exit_code, len(ended.stderr.splitlines())) == (2, 1)
    assert cause in ended.stderr
