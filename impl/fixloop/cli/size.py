"""`fixloop size`: find the word lengths that a study needs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixloop.cli.console import exit_unless, print_json, print_table, progress
from fixloop.cli.options import (
    changes,
    json_option,
    study_options,
    workers_option,
)

if TYPE_CHECKING:
    from fixloop.sizing.causes import LostBit
    from fixloop.sizing.result import Confirmation, Sizing


@click.command("size", context_settings={"show_default": True})
@click.argument("study")
@click.option("--run", metavar="NAME", help="Only the settings of these runs; * matches any text.")
@study_options
@click.option("--target", type=float, help="Replaces error_target, a share of the variance.")
@click.option("--seeds", type=int, help="Top the study's seeds up to this.  [default: 5 to 40]")
@click.option("--fresh", type=int, help="Seeds for each confirmation.  [default: 5 to 20]")
@click.option("--rounds", default=4, help="Most confirmations; a failed one restarts the search.")
@click.option("--rounding", default="AP_RND", help="Rounding mode of every word.")
@click.option("--overflow", default="AP_SAT", help="Overflow mode of every word.")
@workers_option
@json_option
def command(
    study: str,
    pairs: tuple[str, ...],
    data: Path | None,
    target: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find narrow formats with which a study still recovers.

    STUDY is a TOML file, or exp001 or exp002. Its own precision is ignored. Exit status is 1 if no
    formats were found, or if they failed on fresh seeds.
    """
    from fixloop.sizing.rounds import size
    from fixloop.studies.study import load_study

    goal = {} if target is None else {"error_target": target}
    loaded = load_study(study, changes(pairs) | goal, data)
    with progress("Sizing") as report:
        sizing = size(loaded, progress=report, **options)
    if as_json:
        print_json(sizing.as_dict())
    else:
        _show(sizing)
    exit_unless(sizing.passed)


def _show(sizing: "Sizing") -> None:
    click.echo(f"Controller {sizing.controller}, for {'; '.join(sizing.settings)}.")
    click.echo(f"Goal: a final error under {sizing.error_target:g} of the target's variance.\n")
    if sizing.bits:
        _show_design(sizing, sizing.bits)
    for remark in sizing.remarks:
        click.echo(click.wrap_text(remark, 100, "Note: ", "      "))
    click.secho(click.wrap_text(sizing.message, 100), bold=True)


def _show_design(sizing: "Sizing", bits: dict[str, int]) -> None:
    print_table(
        "What goes wrong if one role loses one bit",
        ("role", "bit", "on seed", "error", "cause"),
        map(_row, sizing.lost_bits),
    )
    click.echo("\n".join(sizing.typedefs))
    click.echo("\n# Delete the study's `precision` line or sweep, and paste this at its end.")
    click.echo(sizing.block)
    click.echo(
        f"Bits over all roles: {bits['sized']} against {bits['wide']} in wide, "
        f"{bits['saved']} saved ({bits['saved'] / bits['wide']:.0%})."
    )
    click.echo(
        f"Worst error on the {len(sizing.search_seeds)} search seeds: {sizing.worst_error:.4g}."
    )
    for number, confirmation in enumerate(sizing.confirmations, 1):
        click.echo(f"Round {number}: {_outcome(confirmation)}.")


def _row(lost: "LostBit") -> tuple[object, ...]:
    error = "-" if lost.error is None else f"{lost.error:.4g}"
    seed = "all" if lost.cause == "refused" else lost.seed
    return lost.role, lost.side, seed, error, f"{lost.cause}: {lost.detail}"


def _outcome(confirmation: "Confirmation") -> str:
    seeds, failed = confirmation.seeds, ", ".join(map(str, confirmation.failed_seeds))
    tried = f"{confirmation.bits} bits on the fresh seeds {seeds[0]} to {seeds[-1]}"
    return f"{tried}: " + ("passed" if confirmation.passed else f"FAILED on {failed or 'all'}")
