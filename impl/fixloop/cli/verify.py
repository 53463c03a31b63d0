"""`fixloop verify`: a firmware trace against the engine or the oracle."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixloop.cli.console import exit_unless, print_json, print_remark, progress
from fixloop.cli.options import (
    PATH,
    changes,
    json_option,
    study_options,
)
from fixloop.errors import InputError

if TYPE_CHECKING:
    from fixloop.firmware.origin import Origin
    from fixloop.firmware.verify import Verification


@click.command("verify", short_help="Check a firmware trace, and explain a mismatch.")
@click.argument("source", metavar="DIR|STUDY")
@click.option("--trace", type=PATH, help="A trace file or folder.")
@click.option("--run", metavar="NAME", help="The run that was traced, if STUDY has several.")
@click.option("--steps", type=click.IntRange(min=1), help="Load only the first steps of STUDY.")
@study_options
@click.option(
    "--against",
    type=click.Choice(["engine", "oracle"]),
    default="engine",
    show_default=True,
    help="What gives the expected values.",
)
@click.option("--loss-format", metavar="FORMAT", help="The type that ENABOL sums its loss in.")
@click.option("--explain/--no-explain", default=True, help="Search for the cause of a mismatch.")
@json_option
def command(
    source: str,
    trace: Path | None,
    run: str | None,
    steps: int | None,
    data: Path | None,
    pairs: tuple[str, ...],
    against: str,
    loss_format: str | None,
    explain: bool,
    as_json: bool,
) -> None:
    """Check a trace value by value. On a mismatch, name the first bit that differs, and why.

    Give a DIR that `fixloop export` wrote and whose bench has run, or a STUDY and --trace. A trace
    is in fixloop's format, or is the tb_data/training folder of ENABOL's hls4ml fork. Exits with 1
    if a value differs, and with 2 if the trace is empty, cut short, out of order, older than
    its edited sources or from another export, or if part of it would go unchecked.
    """
    from fixloop.firmware.loading import load_trace
    from fixloop.firmware.verify import verify
    from fixloop.formats.fixed import parse_format

    origin, remark = _origin(source, trace, run, steps, data, pairs)
    format = parse_format(loss_format) if loss_format else None
    job, traced = load_trace(trace or Path(source), origin, format)
    print_remark(remark)
    with progress("Comparing steps") as report:
        result = verify(job, traced, against, report)
    if not as_json:
        click.echo(result.outcome())  # before the search, which can take a while
    if explain and not result.passed:
        result = _explained(result, as_json)
    if as_json:
        print_json(result.as_dict())
    exit_unless(result.passed)


def _origin(
    source: str,
    trace: Path | None,
    run: str | None,
    steps: int | None,
    data: Path | None,
    pairs: tuple[str, ...],
) -> tuple["Origin", str | None]:
    """The run, and what to say about the choice of it."""
    from fixloop.firmware.export import export_digest, is_export, load_export
    from fixloop.firmware.origin import Origin, choice_remark, choose_cell
    from fixloop.studies.loading import load_study
    from fixloop.studies.study_file import BUILT_IN

    folder = Path(source)
    if is_export(folder):
        if run or steps or data or pairs:
            raise InputError(
                f"{source}: an export is one run; leave out --run, --steps, --data and --set"
            )
        return Origin.of_job(load_export(folder), export_digest(folder)), None
    if trace is None or (folder.is_dir() and source not in BUILT_IN):
        raise InputError(
            f"{source}: is no folder that `fixloop export` wrote; "
            "for any other trace, give a study and --trace PATH"
        )
    study = load_study(source, changes(pairs), data)
    cell = choose_cell(study, run)
    return Origin.of_plan(cell.plan(), steps), choice_remark(study, run, cell.name)


def _explained(result: "Verification", as_json: bool) -> "Verification":
    from fixloop.firmware.verify import describe

    with progress("Trying changes") as report:
        result = result.explained(report)
    if result.explanation and not as_json:
        click.echo(describe(result.explanation))
    return result
