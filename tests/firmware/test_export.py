"""The hardware view of a run, and the files of an export that no language changes."""

import json
import re

import pytest

from firmware.jobs import make_job
from fixloop.errors import InputError
from fixloop.firmware.export import export, load_export
from fixloop.firmware.hardware.design import Design
from fixloop.firmware.origin import Origin
from fixloop.studies.loading import load_study

PLAIN = {"batch": 1, "controller": "none"}


def traced(design):
    return {tensor.name for tensor in design.program.tensors}


def test_monitors_stay_only_where_the_controller_reads_them():
    plain, throttled = (Design.of_loop(make_job(**it).loop) for it in (PLAIN, {}))
    assert traced(plain) >= {"loss", "curvature", "instability", "alpha"}
    assert not traced(plain.without_monitors()) & {"loss", "curvature", "instability"}
    assert traced(throttled) - traced(throttled.without_monitors()) == {"loss"}
    assert (plain.is_all_fixed, throttled.is_all_fixed) == (True, False)


def test_only_a_setting_itself_gives_its_name_to_a_constant(tmp_path):
    export(make_job(datapath="enabol", batch=2, controller="enabol_table"), tmp_path)
    config = (tmp_path / "config.h").read_text()
    assert " LEARNING_RATE = 0.04998779296875;  // learning_rate" in config
    assert " FROM_CHI = 2.25;  // controller.chi" in config


@pytest.mark.parametrize(("width", "all_fixed"), [(24, True), (26, False)])
def test_a_cast_to_binary32_is_dropped_only_if_it_cannot_round(width, all_fixed):
    precision = {"preset": "wide", "input": f"ap_fixed<{width},8>"}
    loop = make_job(**PLAIN, datapath="enabol", precision=precision).loop
    assert Design.of_loop(loop).is_all_fixed == all_fixed


def scaling_first(t, x, y):
    w = t.weight()
    output = t.mac("accumulator", t.cast("input", x * 0.3), w.T)
    t.output(output)
    t.assign(w, w - t.cast("target", y))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"datapath": "eclair"}, "'target' of layer 1 is float.*--set 'precision.target="),
        ({"precision": {"preset": "wide", "bias": "float"}}, "'bias' of layer 0 is float"),
        ({"datapath": scaling_first, "layers": [3, 1], "bias": False}, "must cast x once"),
    ],
)
def test_what_has_no_codes_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        export(make_job(**PLAIN | settings), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected STEPS EVERY"),
        ("20 1 17", "expected STEPS EVERY"),
        ("20 1\n0 20", "expected STEPS EVERY"),
        ("20 1\n17 10\n17 9", "declares 20 steps, but its phases have 19"),
        ("20 1\n17 2e1", "expected only integer"),
        ("20 1\n17 20", "inputs.txt: holds 102 codes, but the run has 51"),
    ],
)
def test_damaged_counts_are_refused(tmp_path, text, message):
    export(make_job(**PLAIN), tmp_path)
    (tmp_path / "counts.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        load_export(tmp_path)


@pytest.mark.parametrize(("language", "file"), [("cpp", "config.h"), ("verilog", "learner.v")])
def test_a_classifiers_export_names_the_class_of_each_output(tmp_path, language, file):
    labels = ["walk", "idle ??/", 'café "2"\\']
    rows = (f"{row % 7},{row % 5},{labels[row % 3]}" for row in range(60))
    (tmp_path / "rows.csv").write_text("\n".join(["a,b,what", *rows]), "utf-8")
    data = {"file": str(tmp_path / "rows.csv"), "inputs": ["a", "b"], "targets": ["what"]}
    study = {"layers": [2, 3], "loss": "cross_entropy", "batch": 1, "precision": "wide"}
    study |= {"data": data | {"classes": labels}, "pretraining": {"rows": 0}}
    job = Origin.of_plan(load_study(study).cell().plan()).job
    export(job, tmp_path / "out", language=language)
    assert json.loads((tmp_path / "out" / "export.json").read_bytes())["classes"] == labels
    listed = re.findall(r"//   output \d: (.*)", (tmp_path / "out" / file).read_text("ascii"))
    assert list(map(json.loads, listed)) == labels
