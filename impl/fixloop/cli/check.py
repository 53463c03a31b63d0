"""`fixloop check`: aimed cases, run on the user's own firmware."""

from pathlib import Path

import click

from fixloop.cli.console import exit_unless, print_json, print_report_path, print_table, progress
from fixloop.cli.options import PATH, json_option

DEFAULT_OUT = Path("fixloop-check")


@click.command("check", short_help="Test firmware on cases aimed at every corner of its design.")
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("device", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    default=DEFAULT_OUT,
    show_default=True,
    help="The folder for the report, and for failing cases.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option("--effort", default=1.0, show_default=True, help="Scales the search's work.")
@click.option("--timeout", default=60.0, show_default=True, help="Seconds that one case may take.")
@json_option
def command(
    folder: Path,
    device: tuple[str, ...],
    out: Path,
    seed: int,
    effort: float,
    timeout: float,
    as_json: bool,
) -> None:
    """Test COMMAND against the design that `fixloop export` wrote to DIR.

    For each case, COMMAND runs in a scratch folder that holds inputs.txt, targets.txt, weights.txt,
    counts.txt and export.json, and must write trace/trace.txt there. Exits with 1 if a value
    differs, or if COMMAND crashes, hangs or traces too little, and with 0 even if bins were missed.
    """
    from fixloop.firmware.checking.checking import check
    from fixloop.firmware.checking.report import KIND, STATUSES
    from fixloop.reports.pages import REPORT
    from fixloop.storage.reading import read_run

    report = check(
        folder, device, out=out, seed=seed, effort=effort, timeout=timeout, stage=progress
    )
    if as_json:
        print_json(read_run(out, KIND))
    else:
        if report.passed:  # so every case was run
            header = ["site", *STATUSES.values()]
            print_table("Bins", header[:-1], (row[:-1] for row in report.rows()))
        click.echo(report)
        print_report_path(out / REPORT)
    exit_unless(report.passed)
