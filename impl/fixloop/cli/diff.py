"""`fixloop diff`: the engine against the oracle, or against real-valued math."""

from collections.abc import Sequence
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
    from fixloop.diffing.lockstep import RunDiff
    from fixloop.diffing.sampling import Sample
    from fixloop.diffing.study import StudyDiff
    from fixloop.studies.study import Study

_RUNS_TOLD = 5


@click.command()
@click.argument("source", metavar="[STUDY]", required=False)
@click.option("--run", metavar="NAME", help="Only this run; * stands for any text.")
@click.option("--step", type=click.IntRange(min=0), help="Only this step, from the engine's state.")
@click.option("--all", "everything", is_flag=True, help="Every step, however long it takes.")
@click.option("--real", is_flag=True, help="Measure one run against real-valued math instead.")
@study_options
@workers_option
@json_option
def command(
    source: str | None,
    run: str | None,
    step: int | None,
    everything: bool,
    real: bool,
    data: Path | None,
    pairs: tuple[str, ...],
    workers: int | None,
    as_json: bool,
) -> None:
    """Compare the engine with the oracle, step by step.

    STUDY is a study file, or builtin (the default), exp001 or exp002. A study too large to compare
    in about a minute is sampled. Exits with 1 if anything differs.
    """
    from fixloop.studies.loading import load_study

    if everything and step is not None:
        raise InputError("give --step or --all, not both")
    study = load_study(source, changes(pairs), data)
    if real:
        study = study.select(study.cell(run).name)
        _measure(_samples(study, step, everything, real)[0], as_json)
    else:
        study = study.select(run) if run else study
        options = ["--data", str(data)] if data else []
        options += [f"--set={pair}" for pair in pairs]
        _compare(study, _samples(study, step, everything, real), options, workers, as_json)


def _samples(study: "Study", step: int | None, everything: bool, real: bool) -> list["Sample"]:
    from fixloop.diffing import sampling
    from fixloop.diffing.precision_loss import REAL_SLOWDOWN

    if step is not None:
        return sampling.one_step(study, step)
    if everything:
        return sampling.every_step(study)
    return sampling.within_budget(study, sampling.BUDGET / (REAL_SLOWDOWN if real else 1))


def _compare(
    study: "Study",
    samples: Sequence["Sample"],
    options: list[str],
    workers: int | None,
    as_json: bool,
) -> None:
    from fixloop.diffing.study import diff_study
    from fixloop.sweeps.workers import worker_count

    with progress("Comparing steps") as report:
        result = diff_study(
            study, samples, options=options, workers=worker_count(workers), progress=report
        )
    if as_json:
        print_json(result.as_dict())
    else:
        _tell(result)
    exit_unless(result.passed)


def _tell(result: "StudyDiff") -> None:
    failed = [run for run in result.runs if run.first]
    for run in failed[:_RUNS_TOLD]:
        click.echo(f"{run.name}\n{run.first}\n{_extent(run)}\n")
    if len(failed) > _RUNS_TOLD:
        click.echo(f"{len(failed) - _RUNS_TOLD:,} more differ; --json lists them all.")
    compared = result.compared
    click.echo(
        "Compared {runs:,} of {of_runs:,} runs and {steps:,} of their {of_steps:,} steps, from "
        "shared state and free-running (values: {values:,}, Hessians: {hessians:,}).".format(
            **compared
        )
    )
    steps_by = (f"{name} {steps:,}" for name, steps in sorted(compared["steps_by"].items()))
    click.echo(f"Steps by each evaluator of the engine: {', '.join(steps_by) or 'none'}.")
    if stopped := compared["stopped_runs"]:
        click.echo(f"Runs that end early, on a value that is not finite: {stopped:,}.")
    if not (failed or compared["complete"]):
        click.echo("This is a sample; --all compares every step of every run.")
    click.echo(f"Runs that differ: {len(failed):,}." if failed else "Engine and oracle agree.")


def _extent(run: "RunDiff") -> str:
    shared = f"{run.differing_steps:,} of {run.steps:,} steps differ"
    free = f"first differs at step {run.free.step}" if run.free else "no difference"
    later = dict.fromkeys(mismatch.tensor for mismatch in run.shared[1:])
    also = f"\n  also in step {run.shared[0].step}: {', '.join(later)}" if later else ""
    names = ", ".join(run.differing_evaluators)
    where = f"\n  evaluators that differ there: {names}" if names else ""
    return f"  from shared state: {shared}; free-running: {free}{also}{where}"


def _measure(sample: "Sample", as_json: bool) -> None:
    from fixloop.diffing.precision_loss import measure_run
    from fixloop.diffing.study import ticker

    with progress("Measuring steps") as report:
        loss = measure_run(sample, ticker([sample], report))
    if as_json:
        print_json(loss.as_dict())
    else:
        _tell_loss(loss.as_dict())


def _tell_loss(loss: dict[str, Any]) -> None:
    click.echo("{name}: {steps:,} of {of_steps:,} steps against real-valued math\n".format(**loss))
    print_table(
        "Each tensor, with all the error it inherits",
        ("tensor", "layer", "format", "max error", "relative", "zeroed"),
        map(_tensor_row, loss["tensors"]),
    )
    if loss["formats"]:
        print_table(
            "Each format cast alone, worst first",
            ("role", "layer", "format", "error in the change of θ"),
            ([*_place(row, "role"), f"{row['step_error']:.2e}"] for row in loss["formats"]),
        )
    overflows = [f"{name} {sum(it):,}" for name, it in loss["overflows"].items() if any(it)]
    click.echo(f"Overflows in these steps: {', '.join(overflows) or 'none'}.")


def _place(row: dict[str, Any], name: str) -> list[object]:
    return [row[name], "" if row["layer"] is None else row["layer"], row["format"]]


def _tensor_row(row: dict[str, Any]) -> list[object]:
    lsbs = row["max_error_lsbs"]
    return [
        *_place(row, "tensor"),
        f"{row['max_error']:.3g}" if lsbs is None else f"{lsbs:,.1f} LSB",
        f"{row['relative_error']:.2e}",
        f"{row['zeroed_share']:.0%}",
    ]
