"""The nightly command, with its long parts replaced by their results."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from fixloop.conformance.session import Session
from fixloop_conformance.harness.statuses import judge_clauses
from nightly import __main__ as nightly
from nightly.killers import EVERY_KILLER, PLACES, killers

MUTATION = {"date": "then", "seed": 1, "possible": 50, "tried": 10, "killed": 9, "survivors": []}


@pytest.fixture
def night(tmp_path, monkeypatch):
    def run(*arguments, other="passed", mutation=MUTATION):
        clauses = [entry | {"status": "passed", "examples": 1} for entry in judge_clauses([])]
        tests = [{"test": "tests/x.py::test_x", "status": other, "reason": None}]
        monkeypatch.setattr(nightly, "run_suite", lambda *_: Session(clauses, [], []))
        monkeypatch.setattr(nightly, "run_pytest", lambda *_: Session([], tests, []))
        monkeypatch.setattr(nightly, "try_mutants", lambda *_: mutation)
        result = CliRunner().invoke(nightly.main, ["--report", str(tmp_path), *arguments])
        return result.exit_code, json.loads((tmp_path / "invariants.json").read_text())

    return run


def test_a_failing_night_writes_its_report_and_exits_1(night, tmp_path):
    status, report = night(other="failed")
    assert (status, report["passed"]) == (1, False)
    assert "test_x" in (tmp_path / "invariants.html").read_text()


def test_too_many_survivors_fail_the_night(night):
    status, report = night(mutation=MUTATION | {"killed": 8})
    assert status == 1
    assert report["problems"] == ["8 of 10 mutants were killed, which is under 90%"]


def test_a_night_without_mutants_keeps_the_last_result_and_lists_what_it_left_out(night):
    assert night()[0] == 0
    status, report = night("--mutants", "0", "--leave-out", "tests/feedback", mutation=None)
    assert (status, report["mutation"]) == (0, MUTATION)
    assert report["other_tests"][-1]["status"] == "not_tested"


def test_every_killer_exists():
    files = [Path(nightly.ROOT, killer.split()[0]) for killer in EVERY_KILLER]
    assert [file for file in files if not file.is_file()] == []


def test_every_row_is_for_a_module_or_package_that_exists():
    paths = [Path(nightly.ROOT, "impl/fixloop", place) for place in PLACES]
    assert [it for it in paths if not (it.is_dir() or it.with_suffix(".py").is_file())] == []


def test_a_module_meets_its_own_tests_and_then_those_of_its_packages():
    own, package = killers(Path("engine/ranking.py")), killers(Path("engine/new.py"))
    assert own == ["tests/engine/test_ranking.py", *package]
    assert package


@pytest.mark.nightly
def test_only_a_bar_between_types_is_left_unmutated(tmp_path):
    pytest.importorskip("cosmic_ray")
    from nightly.mutants import mutants_of

    module = tmp_path / "module.py"
    module.write_text(
        "def f(a: int | None, b: Annotated[int, Field(ge=7)]) -> int | str:\n a | b\n"
    )
    assert {it.start_pos for it in mutants_of(module)} == {(1, 48), (2, 3)}
