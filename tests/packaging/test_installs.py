"""fixloop as strangers install it: outside the checkout, read-only, on the newest dependencies.

Each install compiles the engine afresh, so these tests have their own target, `make test-installs`.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import uv

ROOT = Path(__file__).parents[2]
PACKAGES = (
    "impl/fixloop",
    "oracle/fixloop_compare",
    "oracle/fixloop_oracle",
    "spec/fixloop_spec",
    "tests/fixloop_conformance",
)


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(uv.find_uv_bin(), "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def install(folder, python, requirement):
    """Install into a new, read-only environment, and return a way to call `fixloop` there."""
    environment, work = folder / "environment", folder / "my work"
    call(uv.find_uv_bin(), "venv", "--python", python, environment)
    into = ("--python", environment / "bin/python", "--link-mode", "copy")
    call(uv.find_uv_bin(), "pip", "install", *into, requirement)
    call("chmod", "-R", "a-w", environment)
    work.mkdir()
    # Root writes anywhere, unless it gives up that privilege.
    drop = "-dac_override"
    user = ("setpriv", f"--inh-caps={drop}", f"--bounding-set={drop}") if not os.geteuid() else ()
    assert subprocess.run([*user, "touch", environment / "x"], capture_output=True).returncode
    variables = {"PATH": str(environment / "bin"), "HOME": str(folder / "home")}
    prefix = (shutil.which(user[0]), *user[1:]) if user else ()

    def fixloop(*arguments):
        command = (*prefix, environment / "bin/fixloop", *arguments, "--json")
        return json.loads(call(*command, cwd=work, env=variables))

    return fixloop, work


def check_commands(fixloop, work):
    fixloop("run", "--out", "results")
    runs = list((work / "results").glob("*/steps.jsonl"))
    assert len(runs) >= 144
    assert len((work / "results/summary.csv").read_text().splitlines()) == 1 + len(runs)
    assert (work / "results/report.html").stat().st_size
    assert fixloop("validate", "results")["passed"]
    assert fixloop("diff")["passed"]
    fixloop("conform", "--profile", "quick", "--report", "report")
    clauses = json.loads((work / "report/invariants.json").read_text())["clauses"]
    assert len(clauses) >= 40
    assert {clause["status"] for clause in clauses} == {"passed"}


def test_the_wheel_holds_every_tracked_file_and_no_pytest_plugin(wheel):
    tracked = call("git", "ls-files", *PACKAGES, cwd=ROOT).splitlines()
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        entry_points = archive.read(next(n for n in names if n.endswith("entry_points.txt")))
    assert {path.partition("/")[2] for path in tracked} <= set(names)
    assert b"pytest11" not in entry_points


def test_from_a_wheel(wheel, tmp_path):
    check_commands(*install(tmp_path, sys.executable, f"{wheel}[conformance]"))


def test_from_a_git_url_on_python_3_13(tmp_path):
    python = shutil.which("python3.13")
    if not python and not os.environ.get("CI"):
        pytest.skip("python3.13 is not on the PATH")
    requirement = f"fixloop[conformance] @ git+{ROOT.as_uri()}"
    check_commands(*install(tmp_path, python, requirement))
