"""The deep profile, every test marked `nightly`, the wrong implementations, and Cosmic Ray."""

import time
from pathlib import Path

import click

from fixloop.cli.console import progress
from fixloop.conformance.report import PAGE, build_report, previous_report, write_report
from fixloop.conformance.session import Request, Session, run_pytest, run_suite
from fixloop.conformance.summary import summary_lines
from fixloop.errors import InputError

ROOT = Path(__file__).parents[2]
LEAST_KILLED = 0.9
_SECONDS_A_DAY = 86_400


@click.command(help=__doc__)
@click.option("--report", "folder", type=click.Path(path_type=Path), default=ROOT / "reports")
@click.option("--seed", type=click.IntRange(0), help="[default: the number of the day]")
@click.option("--profile", type=click.Choice(["quick", "default", "deep"]), default="deep")
@click.option("--leave-out", multiple=True, metavar="PATH", help="Tests to list as not tested.")
@click.option(
    "--mutants",
    type=click.IntRange(0),
    help="Try at most this many. With 0 the last report's result is kept, under its own date.",
)
@click.option("--minutes", type=float, default=180, help="Start no mutant after this long.")
def main(folder, seed, profile, leave_out, mutants, minutes):
    request = Request(
        "builtin", profile, int(time.time() // _SECONDS_A_DAY) if seed is None else seed
    )
    try:
        previous = previous_report(folder)
        session = run_tests(request, leave_out)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    mutation = previous and previous["mutation"]
    if mutants != 0:
        mutation = try_mutants(request.seed, mutants, minutes, session.problems)
        if mutation and mutation["killed"] < LEAST_KILLED * mutation["tried"]:
            killed = f"{mutation['killed']} of {mutation['tried']} mutants were killed"
            session.problems.append(f"{killed}, which is under {LEAST_KILLED:.0%}")
    report = build_report(request, session, previous, mutation)
    write_report(folder, report)
    click.echo("\n".join([*summary_lines(report), f"Report: {folder / PAGE}"]))
    raise SystemExit(0 if report["passed"] else 1)


def run_tests(request: Request, leave_out: tuple[str, ...]) -> Session:
    suite = run_suite(request, ["-m", "", "-p", "xdist", "-n", "auto", "--dist", "worksteal"])
    # These run one at a time, as some of them use every core themselves.
    ignored = [f"--ignore={ROOT / path}" for path in ("tests/fixloop_conformance", *leave_out)]
    marked = run_pytest(request, [str(ROOT / "tests"), "-m", "nightly", *ignored])
    wrong = run_pytest(Request(), [str(ROOT / "tests/suite/test_wrong_implementations.py")])
    left_out = [
        {"test": path, "status": "not_tested", "reason": "left out of this run"}
        for path in leave_out
    ]
    others = marked.other_tests + wrong.other_tests + left_out
    untested = [clause["id"] for clause in suite.clauses if clause["status"] == "not_tested"]
    problems = suite.problems + marked.problems + wrong.problems
    if untested:
        problems.append(f"the built-in subject owes every clause, but missed {', '.join(untested)}")
    return Session(suite.clauses, others, problems)


def try_mutants(seed: int, most: int | None, minutes: float, problems: list[str]) -> dict | None:
    try:
        from nightly.mutation import run_mutants

        with progress("Mutants") as report:
            return run_mutants(ROOT, seed, most, minutes, report)
    except Exception as error:  # a failing night still writes its report
        problems.append(f"Cosmic Ray did not run: {error}")
        return None


if __name__ == "__main__":
    main()
