"""`fixloop conform`, aimed at a user's module in the current folder."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from click.testing import CliRunner

import fixloop
from fixloop.cli import main
from fixloop.storage.schemas import schema
from fixloop_conformance.harness.subjects import Subject

MODULE = """
import os
import numpy as np
import fixloop

class Casts:
    def quantize(self, values, format):
        return fixloop.quantize(values, format)

class TiesToEven:
    def quantize(self, values, format):
        return fixloop.quantize(values, format.replace("AP_RND,", "AP_RND_CONV,"))

class Crashes:
    def quantize(self, values, format):
        os._exit(9)

class DeclinesAll:
    def quantize(self, values, format):
        raise NotImplementedError("<b>later</b>")

class OnlyRounds:
    def quantize(self, values, format):
        if "AP_RND," not in format:
            raise NotImplementedError(format)
        return fixloop.quantize(values, format)

class CastsAndGate(Casts):
    def gate(self, *arguments, **keywords):
        raise NotImplementedError

def nothing():
    return object()
"""


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MODULE)
    # Neither of these is the suite's business.
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    (tmp_path / "conftest.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)


def conform(*arguments):
    return CliRunner().invoke(main, ["conform", *arguments])


def statuses(report):
    return {clause["id"]: clause["status"] for clause in report["clauses"]}


def test_a_partial_subject_passes_its_part_and_a_later_fault_shows_as_a_change():
    chosen = [
        "--clause",
        "FORMAT-2",
        "--clause",
        "backpass",
        "--profile",
        "quick",
        "--report",
        "out",
    ]
    good = conform("--impl", "mine:Casts", *chosen, "--json")
    assert good.exit_code == 0
    found = statuses(json.loads(good.stdout))
    assert found.pop("FORMAT-2") == "passed"
    assert set(found.values()) == {"not_tested"}
    assert len(found) >= 40

    bad = conform("--impl", "mine:TiesToEven", *chosen)
    assert bad.exit_code == 1
    assert "LSB low" in bad.stdout
    assert "--clause=FORMAT-2 --clause=backpass" in bad.stdout
    assert "replay: fixloop.quantize([" in bad.stdout
    report = json.loads(Path("out/invariants.json").read_text())
    jsonschema.validate(report, schema("invariants", "run"))
    assert {"id": "FORMAT-2", "before": "passed", "after": "failed"} in report["previous"][
        "changes"
    ]
    page = Path("out/invariants.html").read_text()
    assert "ap_fixed&lt;" in page
    assert "seed 0" in page


@pytest.mark.parametrize(
    ("arguments", "topics"),
    [
        (["--impl", "mine:Casts"], {"FORMAT"}),
        (["--impl", "mine:CastsAndGate"], {"FORMAT", "GATE"}),
        (["--impl", "mine:Casts", "--clause", "DRIFT-1"], {"FORMAT", "DRIFT"}),
        (["--group", "core"], {"FORMAT"}),
    ],
)
def test_a_subject_meets_only_the_groups_that_it_serves_or_is_asked_for(arguments, topics):
    report = json.loads(conform(*arguments, "--clause", "FORMAT-9", "--json").stdout)
    met = {name.partition("-")[0] for name in statuses(report)}
    assert met & {"FORMAT", "DRIFT", "GATE"} == topics


def test_a_crash_still_writes_a_failing_report():
    result = conform("--impl", "mine:Crashes", "--clause", "FORMAT-1", "--report", "out", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"]) == (1, False)
    assert "status 9" in report["problems"][0]
    assert set(statuses(json.loads(Path("out/invariants.json").read_text())).values()) == {
        "not_tested"
    }


def test_a_subject_that_covers_nothing_does_not_pass():
    result = conform("--impl", "mine:DeclinesAll", "--clause", "FORMAT-10", "--report", "out")
    assert result.exit_code == 1
    assert "&lt;b&gt;later" in Path("out/invariants.html").read_text()


def test_a_subject_that_never_learns_does_not_pass_by_declining(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)
    chosen = ("--clause", "FORMAT-2", "--clause", "DATAPATH-5", "--profile", "quick")
    result = conform("--impl", "never_learns:factory", *chosen)
    assert result.exit_code == 1
    assert "Problem: no clause passed" in result.stdout


@pytest.mark.parametrize(
    ("impl", "cause"),
    [
        ("mine", "package.module:factory"),
        ("mine.py:Casts", "drop .py, as in mine:Casts"),
        ("yours:factory", "No module named 'yours'"),
        ("mine:nothing", "has none of quantize"),
    ],
)
def test_a_bad_impl_is_bad_input(impl, cause):
    result = conform("--impl", impl, "--report", "out")
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["invariants.json", "invariants.html"])
def test_a_file_that_is_no_report_is_left_alone(name):
    Path(name).write_text("my notes")
    assert conform("--report", ".").exit_code == 2
    assert conform("--report", name).exit_code == 2
    assert Path(name).read_text() == "my notes"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("fixloop.conformance.session.find_spec", lambda name: None)
    result = conform()
    assert result.exit_code == 2
    assert "in a clone of fixloop, pip install '.[conformance]'" in result.stderr


@pytest.mark.nightly
def test_the_apytypes_adapter_passes_every_clause_on_casts():
    pytest.importorskip("apytypes")
    impl = "fixloop_conformance.examples.apytypes_casts:factory"
    result = conform("--impl", impl, "--clause", "FORMAT", "--profile", "quick", "--json")
    found = statuses(json.loads(result.stdout))
    assert {status for name, status in found.items() if name.startswith("FORMAT")} == {"passed"}


def test_chosen_clauses_are_summed_up_alone_and_partial_cover_is_told():
    result = conform("--impl", "mine:OnlyRounds", "--clause", "format-2", "--profile", "quick")
    told = result.stdout
    assert result.exit_code == 1
    assert "no clause passed: the subject declined" in told
    assert re.search(r"FORMAT-2\n  [1-9][\d,]* examples agreed, .* declined [1-9]", told)
    assert "chosen clauses 0 passed, 0 failed, 1 not tested in full" in told
    assert "DATAPATH" not in told


@pytest.mark.parametrize(
    ("result", "cause"), [([0.5], "not list"), (None, "not NoneType"), ({"w": 1}, "has only 'w'")]
)
def test_a_result_of_train_without_theta_gets_a_sentence(result, cause):
    subject = Subject("mine", SimpleNamespace(train=lambda: result))
    with pytest.raises(AssertionError, match=rf"train\(\) must return .*'theta'.*{cause}"):
        subject.train()


def test_train_may_return_a_run():
    call = {"x": [[1.0]], "y": [[2.0]], "layers": [1, 1], "theta": [0, 0], "batch": 1, "steps": 3}
    result = Subject("mine", fixloop).train(**call)
    assert result["theta"].tolist() == fixloop.train(**call).theta.tolist()
    assert len(result["log"]["loss"]) == 3
