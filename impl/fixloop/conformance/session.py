"""One pytest session, in a process of its own: a subject may crash, and the report must not."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import orjson

from fixloop.errors import InputError

_STANDARD_ERROR = 2
_FINISHED = (0, 1)  # pytest's exit statuses when every test has run
_USAGE_ERROR = "ERROR: "


class Request(NamedTuple):
    subject: str = "builtin"
    profile: str = "default"
    seed: int = 0


class Session(NamedTuple):
    clauses: list[dict[str, Any]]
    other_tests: list[dict[str, Any]]
    problems: list[str]


def run_suite(request: Request, arguments: Sequence[str] = ()) -> Session:
    """Run the installed suite, untouched by any pytest settings or plugins that lie about."""
    if not (find_spec("pytest") and find_spec("hypothesis") and find_spec("jsonschema")):
        raise InputError(
            "the suite needs an extra: in a clone of fixloop, pip install '.[conformance]'"
        )
    package = find_spec("fixloop_conformance")
    assert package is not None
    suite = Path(str(package.origin)).parent
    isolation = ["-c", os.devnull, f"--rootdir={suite}", "--noconftest", "--import-mode=importlib"]
    plugins = ["-p", "fixloop_conformance.plugin", "-p", "no:cacheprovider"]
    environment = {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
        "PYTEST_PLUGINS": "",
    }
    selection = [str(suite), "-m", "not nightly", *arguments]
    return run_pytest(request, [*isolation, *plugins, *selection], environment)


def run_pytest(
    request: Request, arguments: Sequence[str], environment: Mapping[str, str] | None = None
) -> Session:
    """pytest's own progress goes to standard error."""
    with TemporaryDirectory(prefix="fixloop-conform-") as scratch:
        outcomes = Path(scratch, "outcomes.json")
        options = [
            f"--impl={request.subject}",
            f"--conform-profile={request.profile}",
            f"--conform-seed={request.seed}",
            f"--conform-outcomes={outcomes}",
        ]
        ended = subprocess.run(
            [sys.executable, "-P", "-m", "pytest", "-q", "--tb=no", "-rN", *options, *arguments],
            env={**os.environ, "HYPOTHESIS_STORAGE_DIRECTORY": scratch, **(environment or {})},
            stdout=_STANDARD_ERROR,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            check=False,
        )
        if not outcomes.exists():
            raise InputError(_why_it_did_not_start(request, ended))
        found = orjson.loads(outcomes.read_bytes())
    problems = found["problems"]
    if ended.returncode not in _FINISHED or not found["finished"]:
        problems.append(
            f"pytest ended early, with status {ended.returncode}\n{ended.stderr[:2000]}"
        )
    return Session(found["clauses"], found["other_tests"], [text.strip() for text in problems])


def _why_it_did_not_start(request: Request, ended: subprocess.CompletedProcess[str]) -> str:
    lines = ended.stderr.strip().splitlines() or [f"exit status {ended.returncode}"]
    if _USAGE_ERROR in lines[-1]:
        return click.unstyle(lines[-1]).removeprefix(_USAGE_ERROR)
    return f"--impl {request.subject}: the suite did not start: {lines[-1]}"
