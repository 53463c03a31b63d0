"""`fixloop validate`."""

from pathlib import Path

import click

from fixloop.cli.console import exit_unless, print_json, progress
from fixloop.cli.options import (
    PATH,
    json_option,
)


@click.command("validate", short_help="Check stored results against their schemas.")
@click.argument("folder", metavar="DIR", type=PATH)
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Check every result in or under DIR against the schema of its kind and version.

    Each problem is named by file, line and field. A folder with no results is an error.
    """
    from fixloop.storage.validation import UNFINISHED, validate

    with progress("Validating") as report:
        result = validate(folder, report)
    if as_json:
        print_json({"passed": result.passed, **vars(result)})
    else:
        for problem in result.problems:
            click.echo(problem)
        if unshown := result.problem_count - len(result.problems):
            click.echo(f"... and {unshown} more.")
        for study in result.unfinished:
            click.echo(f"{click.format_filename(study)}: {UNFINISHED}.")
        valid = "Valid so far" if result.unfinished else "Valid"
        outcome = valid if result.passed else f"Not valid, problems: {result.problem_count}"
        click.echo(f"{outcome}. Results checked: {result.records}; sound log rows: {result.rows}.")
    exit_unless(result.passed)
