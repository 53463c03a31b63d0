"""`fixloop feedback`, as users call it."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from fixloop.cli import main
from fixloop.feedback import capture, record
from fixloop.feedback.architecture import Architecture
from fixloop.storage.reading import read_run
from fixloop.storage.validation import validate


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def feedback(*arguments):
    return CliRunner().invoke(main, ["feedback", *arguments], catch_exceptions=False)


def write_cifar(folder, training=2560, test=64):
    folder.mkdir(parents=True, exist_ok=True)
    for name, images in (("data_batch_1.bin", training), ("test_batch.bin", test)):
        records = np.random.default_rng(images).integers(0, 256, (images, 3073), np.uint8)
        records[:, 0] %= 10
        records.tofile(folder / name)


@pytest.fixture
def small_gate(monkeypatch):
    """The gate's own path through the command, at a size that takes no time."""
    protocol = capture.Protocol(Architecture(widths=(4,), blocks=1), 2, 8, 4)
    for module in (capture, record):
        monkeypatch.setattr(module, "GATE", protocol)
    write_cifar(Path("data/cifar-10-batches-bin"), 16, 4)


def test_the_demo_is_labelled_and_leaves_a_valid_record():
    result = feedback("--demo")
    assert result.exit_code == 0
    assert "No gate result" in result.stdout
    assert "whitened eigenvalue" in result.stdout
    folder = Path("results/feedback-demo-v6-fresh-seed0")
    assert validate(folder).passed
    assert read_run(folder, "feedback")["passed"] is None
    assert "No gate result" in (folder / "report.html").read_text(encoding="utf-8")
    assert (folder / "layers.png").read_bytes().startswith(b"\x89PNG")
    with np.load(folder / "feedback.npz") as stored:
        assert np.array_equal(stored["fixed_r"], capture.DEMO.architecture.start(0)[1].readout)
        assert stored["final_q6"].shape == (32, 32, 3, 3)
        assert not np.array_equal(stored["final_q6"], stored["fixed_q6"])


def test_context_probes_learn_in_the_demo():
    result = feedback("--demo", "--method", "context_probes", "--seed", "3", "--json")
    run = json.loads(result.stdout)
    assert run["all_cosine"] > run["fixed"]["all_cosine"] + 0.2
    assert run["out"] == str(Path("results/feedback-demo-context_probes-fresh-seed3"))
    assert validate(run["out"]).passed


@pytest.mark.usefixtures("small_gate")
def test_a_failed_gate_exits_1_with_only_json_and_keeps_other_results_safe():
    result = feedback("--data", "data", "--json", "--out", "out")
    run = json.loads(result.stdout)
    assert (result.exit_code, run["passed"], run["demo"]) == (1, False, False)
    assert (run["events"], run["queries"], run["observations"]) == (6, 12, 48)
    assert {"early_cosine", "all_cosine"} <= set(run)

    stored = Path("out/run.json").read_bytes()
    refused = feedback("--data", "data", "--seed", "1", "--out", "out")
    assert refused.exit_code == 2
    assert "seed was 0 and is now 1" in refused.stderr
    assert Path("out/run.json").read_bytes() == stored

    replaced = feedback("--data", "data", "--seed", "1", "--out", "out", "--overwrite")
    assert replaced.exit_code == 1
    assert "Capture gate FAILED" in replaced.stdout
    assert read_run(Path("out"), "feedback")["seed"] == 1


def assert_refused(result, cause):
    assert result.exit_code == 2
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either --data"),
        (["--demo", "--data", "."], "either --data"),
        (["--demo", "--seed", "-1"], "seed"),
        (["--data", "nowhere"], "nowhere: does not exist"),
        (["--data", __file__], "is a file"),
        (["--data", "."], "data_batch_1.bin: no such file"),
    ],
)
def test_bad_arguments(arguments, cause):
    assert_refused(feedback(*arguments), cause)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (
            "data_batch_1.bin",
            lambda data: data[:-3073],
            "holds 2,559 images, and the run needs 2,560",
        ),
        ("test_batch.bin", lambda data: b"", "holds 0 images"),
        ("test_batch.bin", lambda data: data[:-1], "ends 3,072 bytes into image 64"),
        ("test_batch.bin", lambda data: b"\x0a" + data[1:], "image 1 has label 10"),
        ("test_batch.bin", lambda data: bytes(len(data)), "every label is 0"),
    ],
)
def test_a_wrong_or_short_file(name, spoil, cause):
    write_cifar(Path("data"))
    path = Path("data", name)
    path.write_bytes(spoil(path.read_bytes()))
    assert_refused(feedback("--data", "data"), f"{name}: {cause}")
