"""The deep profile, every test marked `nightly`, the wrong implementations, and Cosmic Ray."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from fixloop.cli.console import progress
from fixloop.conformance.report import PAGE, build_report, previous_report, write_report
from fixloop.conformance.session import Request, Session, run_pytest, run_suite
from fixloop.conformance.summary import summary_lines
from fixloop.cores import available_cores
from fixloop.errors import InputError

ROOT = Path(__file__).parents[2]
LEAST_KILLED = 0.9
_SECONDS_A_DAY = 86_400
_SUITE, _WRONG = "tests/fixloop_conformance", "tests/suite/test_wrong_implementations.py"
_ON_EVERY_CORE = ("-n", str(available_cores()), "--dist", "worksteal")


@click.command(help=__doc__)
@click.option("--report", "folder", type=click.Path(path_type=Path), default=ROOT / "reports")
@click.option("--seed", type=click.IntRange(0), help="[default: the number of the day]")
@click.option("--profile", type=click.Choice(["quick", "default", "deep"]), default="deep")
@click.option(
    "--leave-out",
    multiple=True,
    metavar="TESTS",
    help="A folder, a file or the start of a test's id, to list as not tested.",
)
@click.option(
    "--mutants",
    type=click.IntRange(0),
    help="Try at most this many. With 0 the last report's result is kept, under its own date.",
)
@click.option(
    "--minutes",
    type=float,
    default=240,
    help="Start no further mutant this long after the night began.",
)
def main(folder, seed, profile, leave_out, mutants, minutes):
    began = time.time()
    request = Request("builtin", profile, int(began // _SECONDS_A_DAY) if seed is None else seed)
    try:
        previous = previous_report(folder)
        session = run_tests(request, leave_out)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    mutation = previous and previous["mutation"]
    if mutants != 0:
        mutation = try_mutants(request.seed, mutants, began + 60 * minutes, session.problems)
        session.problems.extend(shortfalls(mutation) if mutation else [])
    report = build_report(request, session, previous, mutation)
    write_report(folder, report)
    click.echo("\n".join([*summary_lines(report), f"Report: {folder / PAGE}"]))
    raise SystemExit(0 if report["passed"] else 1)


@contextmanager
def stage(name: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    click.echo(f"{name}: {(time.monotonic() - began) / 60:.1f} minutes", err=True)


def run_tests(request: Request, leave_out: tuple[str, ...]) -> Session:
    with stage("The suite"):
        suite = run_suite(request, ["-m", "", "-p", "xdist", *_ON_EVERY_CORE])
    with stage("Other tests marked nightly"):
        others = [f"--ignore={ROOT / path}" for path in (_SUITE, _WRONG)]
        others += [f"--deselect={tests}" for tests in leave_out]
        marked = run_pytest(
            request, [str(ROOT / "tests"), "-m", "nightly", *others, *_ON_EVERY_CORE]
        )
    with stage("Wrong implementations"):  # they must be caught by a user's plain `fixloop conform`
        wrong = run_pytest(Request(), [str(ROOT / _WRONG), "-m", "", *_ON_EVERY_CORE])
    left_out = [
        {"test": tests, "status": "not_tested", "reason": "left out of this run"}
        for tests in leave_out
    ]
    untested = [clause["id"] for clause in suite.clauses if clause["status"] == "not_tested"]
    problems = suite.problems + marked.problems + wrong.problems
    if untested:
        problems.append(f"the built-in subject owes every clause, but missed {', '.join(untested)}")
    # Workers finish in any order, and two reports should differ only where their results do.
    ran = sorted(marked.other_tests + wrong.other_tests, key=lambda entry: entry["test"])
    return Session(suite.clauses, ran + left_out, problems)


def try_mutants(seed: int, most: int | None, deadline: float, problems: list[str]) -> dict | None:
    try:
        from nightly.mutation import run_mutants

        with stage("Mutants"), progress("Mutants") as report:
            return run_mutants(ROOT, seed, most, deadline, report)
    except Exception as error:  # a failing night still writes its report
        problems.append(f"Cosmic Ray did not run: {error}")
        return None


def shortfalls(mutation: dict) -> list[str]:
    killed, tried = mutation["killed"], mutation["tried"]
    if killed < LEAST_KILLED * tried:
        return [f"{killed} of {tried} mutants were killed, which is under {LEAST_KILLED:.0%}"]
    return []


if __name__ == "__main__":
    main()
