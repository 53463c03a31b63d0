"""`fixloop size`: find the word lengths that a study needs."""

import shlex
from collections.abc import Iterable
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
from fixloop.errors import InputError

if TYPE_CHECKING:
    from fixloop.sizing.causes import LostBit
    from fixloop.sizing.confirmation import Confirmation
    from fixloop.sizing.result import Sizing

_SHOWN = 3


@click.command("size", context_settings={"show_default": True})
@click.argument("study")
@click.option("--run", metavar="NAME", help="Only the settings of these runs; * matches any text.")
@study_options
@click.option("--target", type=float, help="Replaces error_target, a share of the variance.")
@click.option("--accuracy", type=float, help="Replaces a classifier's accuracy_target, as in 0.9.")
@click.option("--seeds", type=int, help="Top the study's seeds up to this.  [default: 10 to 40]")
@click.option("--fresh", type=int, help="Seeds for each confirmation.  [default: 10 to 125]")
@click.option(
    "--rounds", default=4, help="Most confirmations; a failed one leads to a safer design."
)
@click.option("--guard", default=1, help="Guard bits.")
@click.option("--rounding", default="AP_RND", help="Rounding mode of every word.")
@click.option("--overflow", default="AP_SAT", help="Overflow mode of every word.")
@click.option(
    "--pin", "pins", multiple=True, metavar="ROLE=FORMAT", help="Fixes a role's format or width."
)
@click.option(
    "--widths", multiple=True, metavar="[ROLE=]N,N", help="The widths allowed, as in 8,12,16."
)
@workers_option
@json_option
def command(
    study: str,
    pairs: tuple[str, ...],
    data: Path | None,
    target: float | None,
    accuracy: float | None,
    pins: tuple[str, ...],
    widths: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Find cheap formats that are safe for a study.

    STUDY is a TOML file, or exp001 or exp002. Its own precision is ignored. Exit status is 1 if no
    formats were found, or if they failed their confirmation.
    """
    from fixloop.sizing.rounds import size
    from fixloop.studies.loading import load_study

    goal: dict[str, Any] = {} if accuracy is None else {"accuracy_target": accuracy}
    goal |= {} if target is None else {"error_target": target}
    loaded = load_study(study, changes(pairs) | goal, data)
    if target is not None and any(cell.recipe.accuracy_target for cell in loaded.samples()):
        raise InputError(
            f"{study}: has an accuracy_target; replace it with --accuracy, not --target"
        )
    with progress("Sizing") as report:
        sizing = size(loaded, pin=_pins(pins), widths=_widths(widths), progress=report, **options)
    if as_json:
        print_json(sizing.as_dict())
    else:
        _show(sizing)
    exit_unless(sizing.passed)


def _pins(pairs: Iterable[str]) -> dict[str, Any]:
    return changes(pairs, "--pin takes ROLE=FORMAT or ROLE=WIDTH, such as input=12")


def _widths(lists: Iterable[str]) -> dict[str, Any]:
    from fixloop.studies.size_keys import OTHER_ROLES

    parts = (text.rpartition("=") for text in lists)
    return changes(f"{role or OTHER_ROLES}=[{widths}]" for role, _, widths in parts)


def _show(sizing: "Sizing") -> None:
    from fixloop.sizing.conditions import LONGEST, STRONGEST

    click.echo(f"Controller {sizing.controller}, for {'; '.join(sizing.settings)}.")
    click.echo(
        f"Goal: {_goal(sizing)},\n"
        f"before the drift, at 0 to {STRONGEST:.0%} of it, and over up to {LONGEST}× the steps.\n"
    )
    if sizing.bits:
        _show_design(sizing, sizing.bits)
    for remark in sizing.remarks:
        click.echo(click.wrap_text(remark, 100, "Note: ", "      "))
    click.secho(click.wrap_text(sizing.message, 100), bold=True)


def _goal(sizing: "Sizing") -> str:
    if sizing.accuracy_target is None:
        return f"a final error under {sizing.error_target:g} of the target's variance"
    return f"a final accuracy over {sizing.accuracy_target:.1%}"


def _show_design(sizing: "Sizing", bits: dict[str, int]) -> None:
    guards = sizing.guard_bits or {}
    print_table(
        "What goes wrong if a role loses its guard bits and one more",
        ("role", "side", "guard\nbits", "on seed", "error", "cause"),
        (_row(lost, guards[lost.role][lost.side]) for lost in sizing.lost_bits),
        width=100,
    )
    click.echo("\n".join(sizing.typedefs))
    click.echo("\n# Delete the study's `precision` line or sweep, and paste this at its end.")
    click.echo(sizing.block)
    click.echo(f"Or, for run and export: --set {shlex.quote(sizing.setting or '')}\n")
    _show_hardware(sizing)
    click.echo(
        f"Bits over all roles: {bits['sized']} against {bits['wide']} in wide, "
        f"{bits['saved']} saved ({bits['saved'] / bits['wide']:.0%}). "
        f"{sum(sum(sides.values()) for sides in guards.values())} of them are guard bits."
    )
    accuracy = "" if sizing.worst_accuracy is None else f" (accuracy {sizing.worst_accuracy:.1%})"
    click.echo(f"Worst error on the search's whole runs: {sizing.worst_error:.4g}{accuracy}.")
    for number, confirmation in enumerate(sizing.confirmations, 1):
        click.echo(f"Round {number}: {_outcome(confirmation)}.")


def _show_hardware(sizing: "Sizing") -> None:
    assert sizing.costs
    sized, wide = sizing.costs
    click.echo(
        f"Estimated cost: {sized.total:,} against {wide.total:,} in wide. That is "
        f"{sized.stored_bits:,} stored bits, {sized.multiplier_bits:,} in multipliers and "
        f"{sized.adder_bits:,} in adders."
    )
    safe = ", ".join(sizing.cannot_overflow) or "none"
    click.echo(click.wrap_text(f"Tensors that cannot overflow, whatever the data: {safe}.", 100))


def _row(lost: "LostBit", guard_bits: int) -> tuple[object, ...]:
    error = "-" if lost.error is None else f"{lost.error:.4g}"
    is_general = lost.cause in ("refused", "lost data")
    seed = "all" if is_general else f"{lost.seed} ({lost.variation})"
    role = lost.role if lost.layer is None else f"{lost.role}.{lost.layer}"
    return role, lost.side, guard_bits, seed, error, f"{lost.cause}: {lost.detail}"


def _outcome(confirmation: "Confirmation") -> str:
    counts = f"{confirmation.recovered} of {confirmation.trials} {confirmation.unit}"
    tried = f"{confirmation.bits} bits passed on {counts}"
    failed = [f"seed {it.seed} ({it.variation})" for it in confirmation.misses if not it.near]
    more = f" and {len(failed) - _SHOWN} more" * (len(failed) > _SHOWN)
    word = "failed" if confirmation.passed else "FAILED"
    return f"{tried}; {word} on {', '.join(failed[:_SHOWN])}{more}" if failed else tried
