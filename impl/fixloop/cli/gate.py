"""`fixloop gate`: the two-channel learning-rate gate on a small transformer."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from fixloop.cli.console import print_json, print_report_path, print_table, progress
from fixloop.cli.options import (
    PATH,
    json_option,
    out_option,
    overwrite_option,
    together,
)

if TYPE_CHECKING:
    from fixloop.gate.tables import Account


_recipe_options = together(
    click.option("--text", type=PATH, help="Text to learn.  [default: generated sentences]"),
    click.option("--seed", type=int, help="Seeds the weights and the windows.  [default: 0]"),
    click.option("--steps", type=int, help="Windows to train on.  [default: 400]"),
    click.option("--learning-rate", type=float, help="[default: 0.03]"),
)
_common_options = together(
    click.option(
        "--drift-eps", type=float, help="Drift that releases a stable tensor.  [default: 0.001]"
    ),
    out_option("under results/gate"),
    overwrite_option,
    json_option,
)


@click.group("gate", invoke_without_command=True, subcommand_metavar="[train|settle ...]")
@_recipe_options
@_common_options
@click.pass_context
def command(context: click.Context, /, as_json: bool, **options: Any) -> None:
    """Compare the learning-rate gate's three arms on a small transformer.

    The arms off, entropy_only and two_channel start from one checkpoint and see the same windows.
    """
    if context.invoked_subcommand:
        if any(context.get_parameter_source(p) != ParameterSource.DEFAULT for p in context.params):
            raise click.UsageError(f"Options go after '{context.invoked_subcommand}'.")
        return
    from fixloop.gate import tables
    from fixloop.gate.comparison import compare

    _note_unused_variables()
    with progress("Three arms") as report:
        result = compare(**options, progress=report)
    _show(result.as_dict(), tables.of_comparison(result.arms, result.steps), result.folder, as_json)


@command.command()
@_recipe_options
@click.option("--arm", help="off, entropy_only or two_channel.  [default: two_channel]")
@click.option("--resume", type=PATH, help="A checkpoint, or a folder with one, to go on from.")
@_common_options
def train(as_json: bool, **options: Any) -> None:
    """Train with one arm, and keep a checkpoint.

    Where no option does, EIGS_OBS_SCALE_OFF=1 or EIGS_OBS_ENTROPY_ONLY=1 chooses the arm, and
    EIGS_OBS_DRIFT_EPS the threshold. A resumed run keeps every other setting of its checkpoint.
    """
    from fixloop.gate import tables, training

    with progress("Training") as report:
        run = training.train(**options, progress=report)
    _show(
        run.as_dict(), tables.of_training(run.history, run.choice, run.steps), run.folder, as_json
    )


@command.command()
@click.option(
    "--case",
    "cases",
    multiple=True,
    help="quiet_teacher, noisy_teacher, hot_checkpoint, hot_start or memorising.  [default: all]",
)
@click.option("--seed", type=int, help="The first seed.  [default: 0]")
@click.option("--seeds", type=int, help="How many seeds.  [default: 5]")
@_common_options
def settle(as_json: bool, **options: Any) -> None:
    """Find where the gate helps and where it hurts, in long and hard runs."""
    from fixloop.gate import study, tables

    _note_unused_variables()
    with progress("Settling") as report:
        result = study.settle(**options, progress=report)
    _show(result.as_dict(), tables.of_settling(result.outcomes), result.folder, as_json)


def _note_unused_variables() -> None:
    from fixloop.gate.choice import set_variables

    if names := ", ".join(set_variables(os.environ)):
        click.echo(f"Ignoring {names}: only `fixloop gate train` reads the environment.", err=True)


def _show(result: dict[str, Any], account: "Account", folder: Path, as_json: bool) -> None:
    from fixloop.reports.pages import REPORT

    if as_json:
        print_json(result)
    else:
        for table in account.tables:
            print_table(*table)
        for finding in account.findings:
            click.echo(finding)
    for flag in account.flags:
        click.echo(f"Flag: {flag}", err=as_json)
    print_report_path(folder / REPORT, err=as_json)
