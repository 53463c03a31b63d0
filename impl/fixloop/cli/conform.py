"""`fixloop conform`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixloop.cli.check import DEFAULT_OUT
from fixloop.cli.console import exit_unless, print_json, print_report_path, progress
from fixloop.cli.options import (
    PATH,
    json_option,
)
from fixloop.errors import InputError

if TYPE_CHECKING:
    from fixloop.conformance.session import Request, Session

_EFFORTS = {"quick": 0.3, "default": 1.0, "deep": 6.0}


@click.command("conform", short_help="Hold an implementation to the specification.")
@click.option(
    "--impl",
    default="builtin",
    show_default=True,
    metavar="builtin|oracle|package.module:factory",
    help="The subject. A module in the current folder is found.",
)
@click.option(
    "--report",
    "folder",
    metavar="DIR",
    type=PATH,
    help="Write invariants.json and invariants.html there, in place of the last ones.",
)
@click.option(
    "--profile",
    type=click.Choice(["quick", "default", "deep"]),
    default="default",
    show_default=True,
    help="How many examples to try.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option(
    "--clause",
    "clauses",
    multiple=True,
    metavar="ID",
    help="Test only this clause (FORMAT-2) or topic (FORMAT). May be repeated.",
)
@click.option(
    "--group",
    "groups",
    multiple=True,
    type=click.Choice(["core", "studies", "experiments"]),
    help="Test only this group. May be repeated.  [default: those that the subject serves]",
)
@click.option(
    "--design",
    metavar="DIR",
    type=PATH,
    help="Test COMMAND on the one design of this exported folder, as `fixloop check` does.",
)
@click.argument("device", metavar="[-- COMMAND...]", nargs=-1)
@json_option
def command(
    impl: str,
    folder: Path | None,
    profile: str,
    seed: int,
    clauses: tuple[str, ...],
    groups: tuple[str, ...],
    design: Path | None,
    device: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run the conformance suite through pytest, and give each clause a status.

    A clause that the subject does not cover is reported as not tested, never as passed. The exit
    status is 1 if a clause failed, or if none passed.
    """
    from fixloop.conformance.report import PAGE, build_report, previous_report, write_report
    from fixloop.conformance.session import Request, run_suite
    from fixloop.conformance.summary import summary_lines

    if (design or device) and (not (design and device) or impl != "builtin" or clauses or groups):
        raise InputError(
            "--design DIR goes with -- COMMAND, and with no --impl, --clause or --group"
        )
    request = Request(shlex.join(device) if design else impl, profile, seed)
    previous = previous_report(folder) if folder else None
    if design:
        session, replay = _checked(
            design, device, request, folder / "check" if folder else DEFAULT_OUT
        )
    else:
        chosen = [f"--clause={name}" for name in clauses]
        session = run_suite(request, [*chosen, *(f"--conform-group={name}" for name in groups)])
        replay = ""
    report = build_report(request, session, previous)
    if folder:
        write_report(folder, report, replay)
    if as_json:
        print_json(report)
    else:
        click.echo("\n".join(summary_lines(report, clauses, replay)))
        if folder:
            print_report_path(folder / PAGE)
    exit_unless(report["passed"])


def _checked(
    design: Path, device: Sequence[str], request: "Request", out: Path
) -> tuple["Session", str]:
    """The outcome of `check` by clause, and the command that repeats it."""
    from fixloop.conformance.design import session_of
    from fixloop.firmware.checking.checking import check
    from fixloop.reports.pages import REPORT

    effort = _EFFORTS[request.profile]
    report = check(design, device, out=out, seed=request.seed, effort=effort, stage=progress)
    click.echo(
        "\n".join([*report.coverage_lines(), f"Bins and failing cases: {out / REPORT}"]), err=True
    )
    options = [f"--design={design}", f"--profile={request.profile}", f"--seed={request.seed}"]
    replay = shlex.join(["fixloop", "conform", *options, "--", *device])
    return session_of(report.record, "\n".join(report.failure_lines())), replay
