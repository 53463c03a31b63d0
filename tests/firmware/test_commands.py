"""`fixloop export` and `fixloop verify`, as users call them."""

import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from firmware.jobs import make_job, opened_steps, trace_lines
from firmware.toolchain import simulate
from fixloop.cli import main
from fixloop.firmware.export import export, load_export
from fixloop.studies.loading import load_study
from fixloop.studies.runner import run_cell

ROOT = Path(__file__).parents[2]
STUDY = """
layers = [3, 4, 2]
batch = 5
steps = 30
precision = "wide"
controller = "loose_kappa_plus_throttle"
data.rows = 23
pretraining.steps = 50
drift = [{ kind = "ramp", step = 8, length = 6, gain = 3 }, { kind = "spike", step = 20, gain = 9 }]
"""


def fixloop(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(*arguments):
    result = fixloop(*arguments, status=2)
    (line,) = result.stderr.splitlines()
    assert not result.stdout
    return line


@pytest.fixture
def study(tmp_path):
    (tmp_path / "my study.toml").write_text(STUDY)
    return tmp_path / "my study.toml"


@pytest.fixture
def traced(tmp_path, study):
    """An export, with the trace that a sound bench would write."""
    folder = tmp_path / "my bench"
    fixloop("export", study, "--out", folder)
    (folder / "trace").mkdir(exist_ok=True)
    (folder / "trace" / "trace.txt").write_text("\n".join(trace_lines(load_export(folder))))
    return folder


@pytest.mark.nightly
def test_the_default_export_verifies_and_is_told_from_an_earlier_or_edited_one(tmp_path):
    told = fixloop("export", "--out", tmp_path, "--steps", 120).stdout
    assert "exp002-wide-dynamic_global_throttle" in told
    assert "has not been through Vitis" in told
    trace = simulate(tmp_path, as_documented=True)
    assert re.match(r"Passed: [\d,]+ values", fixloop("verify", tmp_path).stdout)
    assert "120 of the" in fixloop("verify", "exp002", "--trace", trace).stdout
    fixloop("validate", tmp_path)

    earlier = trace.read_bytes()
    fixloop("export", "--out", tmp_path, "--steps", 120, "--set", "drift.gain=2", "--overwrite")
    assert "rebuild and run the bench" in refusal("verify", tmp_path)
    assert trace.read_bytes() == earlier
    subprocess.run(["./sim"], cwd=tmp_path, check=True, capture_output=True)
    assert "rebuild and run the bench" in refusal("verify", tmp_path)
    fixloop("export", "--out", tmp_path, "--steps", 120, "--overwrite")
    config = tmp_path / "config.h"
    config.write_text(re.sub("LEARNING_RATE = .*;", "LEARNING_RATE = 0.037;", config.read_text()))
    simulate(tmp_path)
    told = fixloop("verify", tmp_path, status=1).stdout
    assert "failed at step 0" in told
    assert "Likely cause: the learning rate is 0.037, not " in told


def test_a_run_taken_from_several_is_pointed_out(tmp_path, study, traced):
    assert not fixloop("export", study, "--out", traced).stderr
    study.write_text(f"seeds = 3{STUDY}")
    for command in (("export", "--out", tmp_path / "out"), ("verify", "--trace", traced)):
        told = fixloop(*command, study, "--json")
        assert "Took my_study-seed1, one of 3 runs. Choose another with --run" in told.stderr
        assert json.loads(told.stdout)["run"] == "my_study-seed1"
        assert "Took" not in fixloop(*command, study, "--run", "*seed1").stderr


def test_an_export_replays_the_run_of_its_study(study, traced):
    *_, last = opened_steps(load_export(traced))
    theta = [part for pair in zip(last["weight"], last["bias"], strict=True) for part in pair]
    run = run_cell(load_study(study).cell())
    np.testing.assert_array_equal(np.concatenate(theta, axis=None), run.theta)


def test_a_changed_setting_reaches_the_export_and_the_check(tmp_path, study):
    change, folder, trace = ("--set", "precision=tight"), tmp_path / "bench", tmp_path / "trace.txt"
    fixloop("export", study, "--out", folder, *change)
    trace.write_text("\n".join(trace_lines(load_export(folder))))
    fixloop("verify", study, "--trace", trace, *change)
    fixloop("verify", study, "--trace", trace, "--no-explain", status=1)
    assert "an export is one run" in refusal("verify", folder, "--trace", trace, *change)


@pytest.mark.parametrize("against", ["engine", "oracle"])
def test_a_folder_and_its_study_give_one_answer(study, traced, against):
    options = "--against", against, "--json"
    answer = json.loads(fixloop("verify", traced, *options).stdout)
    assert answer == json.loads(fixloop("verify", study, "--trace", traced, *options).stdout)
    count = 30 * {"engine": 289, "oracle": 223}[against]  # the oracle keeps no inner sums
    assert (answer["passed"], answer["reference"], answer["values"]) == (True, against, count)


def test_a_mismatch_exits_with_1_and_json_stays_json():
    vitis = ROOT / "examples" / "vitis"
    arguments = "verify", vitis / "study.toml", "--trace", vitis / "training"
    assert "Likely cause: input_t: hls4ml's default" in fixloop(*arguments, status=1).stdout
    answer = json.loads(fixloop(*arguments, "--json", "--no-explain", status=1).stdout)
    assert (answer["passed"], answer["explanation"]) == (False, None)
    assert (answer["mismatch"]["step"], answer["mismatch"]["found"]) == (10, 0.877808)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"wide"', '"float"', "the role 'input' of layer 0 is float"),
        (
            '"wide"',
            '{ preset = "wide", layers.1.weight = "float" }',
            "'weight' of layer 1 is float",
        ),
        ('"wide"', '"ap_fixed<49,8>"', "words up to 48 bits"),
        ("steps = 30", "steps = 1000000", "trace every Nth with --every"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(tmp_path, study, old, new, message):
    study.write_text(STUDY.replace(old, new))
    assert message in refusal("export", study, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_without_a_name_the_first_run_that_has_a_bench_is_exported(tmp_path):
    answer = fixloop("export", "exp001", "--out", tmp_path, "--steps", 2, "--json").stdout
    assert json.loads(answer)["run"].startswith("exp001-wide-")


def test_edited_sources_and_other_exports_are_not_overwritten(study, traced):
    fixloop("export", study, "--out", traced)
    assert "--overwrite" in refusal("export", study, "--out", traced, "--steps", 5)
    (traced / "config.h").write_text("// mine")
    assert "config.h" in refusal("export", study, "--out", traced)
    assert (traced / "config.h").read_text() == "// mine"
    fixloop("export", study, "--out", traced, "--overwrite")
    assert (traced / "config.h.edited").read_text() == "// mine"
    fixloop("verify", traced)


def set_times(folder, *names):
    """Make these files the newest, the last of them most of all."""
    newest = max(path.stat().st_mtime for path in folder.rglob("*"))
    for later, name in enumerate(names, 1):
        os.utime(folder / name, (newest + later, newest + later))


@pytest.mark.parametrize("name", ["training.h", "mine.cpp", "inputs.txt"])
def test_a_trace_older_than_an_edit_is_refused(study, traced, name):
    with (traced / name).open("a") as source:
        source.write("\n")
    set_times(traced, name)
    for arguments in ([traced], [study, "--trace", traced / "trace" / "trace.txt"]):
        assert f"older than the edited {traced / name}" in refusal("verify", *arguments)
    set_times(traced, "trace/trace.txt")
    fixloop("verify", traced)


def test_a_new_trace_from_a_program_built_before_the_edit_is_refused(traced):
    (traced / "sim").touch(0o755)
    (traced / "training.h").write_text("// edited")
    set_times(traced, "sim", "training.h", "trace/trace.txt")
    assert "sim: is older than the edited" in refusal("verify", traced)
    set_times(traced, "sim", "trace/trace.txt")
    fixloop("verify", traced)


def test_an_edit_that_keeps_an_old_date_is_refused(traced):
    """As after `mv` or `cp -p` from a backup."""
    trace = traced / "trace" / "trace.txt"
    trace.write_bytes(trace.read_bytes())
    time.sleep(0.02)  # a tick of the file system's clock
    (traced / "training.h").write_text("// an older version")
    os.utime(traced / "training.h", (0, 0))
    assert "trace.txt: is older than the edited" in refusal("verify", traced)


def test_a_copy_of_an_edited_folder_that_keeps_its_dates_passes(traced, tmp_path_factory):
    (traced / "training.h").write_text("// edited")
    set_times(traced, "trace/trace.txt")
    copy = shutil.copytree(traced, tmp_path_factory.mktemp("copies") / "copy")
    shutil.copy2(traced / "training.h", copy)  # so it arrives after the trace
    fixloop("verify", copy)


def test_sources_that_were_only_copied_or_exported_again_are_no_edit(traced):
    set_times(traced, "training.h", "config.h", "inputs.txt")
    fixloop("verify", traced)


@pytest.mark.parametrize(
    ("name", "message"), [("trace/rtl.txt", "unchecked, in rtl.txt"), ("trace.txt", "two traces")]
)
def test_a_folder_with_a_second_trace_passes_only_by_naming_one(traced, name, message):
    shutil.copy(traced / "trace" / "trace.txt", traced / name)
    assert message in refusal("verify", traced)
    fixloop("verify", traced, "--trace", traced / name)


def test_a_name_stays_inside_its_comment(tmp_path):
    hostile = 'é */ "\n#error no\r??/\\'
    export(make_job(), tmp_path / "plain")
    export(replace(make_job(), name=hostile), tmp_path / "named")
    plain, named = ((tmp_path / it / "config.h").read_text("ascii") for it in ("plain", "named"))
    assert named.splitlines()[1:] == plain.splitlines()[1:]
    assert re.fullmatch(r"//.*\.", named.splitlines()[0])
    assert load_export(tmp_path / "named").name == hostile


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("trace/trace.txt", None, "run the test bench first"),
        ("trace/trace.txt", "", "trace.txt: is empty"),
        ("inputs.txt", "1 2 3", "inputs.txt: holds 3 codes"),
        ("weights.txt", "1 0.5", "weights.txt: expected only integer codes"),
        ("targets.txt", None, "targets.txt: No such file"),
        ("export.json", "{", "export.json"),
        ("export.json", None, "is no folder that `fixloop export` wrote"),
    ],
)
def test_a_damaged_export_is_refused(traced, name, text, message):
    (traced / name).unlink()
    if text is not None:
        (traced / name).write_text(text)
    assert message in refusal("verify", traced)


def test_options_that_do_not_apply_are_refused(study, traced):
    assert "--trace PATH" in refusal("verify", study)
    assert "no such trace" in refusal("verify", study, "--trace", traced / "missing")
    assert "leave out --run" in refusal("verify", traced, "--run", "other")
    assert "only for ENABOL" in refusal("verify", traced, "--loss-format", "ap_fixed<32,16>")


@pytest.mark.skipif(not shutil.which("iverilog"), reason="needs Icarus Verilog")
def test_the_verilog_of_the_manual_prints_a_trace_that_passes(tmp_path):
    (verilog,) = re.findall(
        r"```verilog\n(.*?)```", (ROOT / "docs/verify.md").read_text("utf-8"), re.S
    )
    (tmp_path / "bench.v").write_text(verilog)
    fixloop("export", "--out", tmp_path / "bench", "--steps", 10)
    subprocess.run(["iverilog", "-o", "rtl", "../bench.v"], cwd=tmp_path / "bench", check=True)
    subprocess.run(["vvp", "rtl"], cwd=tmp_path / "bench", check=True)
    told = fixloop("verify", tmp_path / "bench", "--trace", tmp_path / "bench" / "rtl.txt").stdout
    assert told.startswith("Passed: 1,280 values")
