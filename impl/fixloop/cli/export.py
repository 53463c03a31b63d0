"""`fixloop export`: one fixed-point run as C++ or Verilog, with a test bench."""

import shlex
from pathlib import Path

import click

from fixloop.cli.console import print_json, print_remark
from fixloop.cli.options import (
    PATH,
    changes,
    json_option,
    overwrite_option,
    study_options,
)

# For each language: what to say of its learner, and the commands that build and run its bench.
_ADVICE = {
    "cpp": (
        "The top function for HLS is `learner` in training.cpp. It has not been through Vitis.\n"
        "With AP_TYPES the folder that holds ap_fixed.h, run:",
        "g++ -I AP_TYPES *.cpp -o sim && ./sim",
    ),
    "verilog": (
        "The top module is `learner` in learner.v. With Icarus Verilog, run:",
        "iverilog -g2012 -o sim *.v && vvp sim",
    ),
}


@click.command("export", short_help="Write one run as C++ or Verilog, with a test bench.")
@click.argument("source", metavar="[STUDY]", required=False)
@click.option("--out", type=PATH, metavar="DIR", required=True, help="Folder to write.")
@click.option("--language", type=click.Choice([*_ADVICE]), default="cpp", show_default=True)
@click.option("--run", metavar="NAME", help="The run to export, if the study has several.")
@click.option("--steps", type=click.IntRange(min=1), help="Only the run's first steps.")
@click.option("--every", type=click.IntRange(1, 10**9), default=1, help="Trace every Nth step.")
@study_options
@overwrite_option
@json_option
def command(
    source: str | None,
    out: Path,
    language: str,
    run: str | None,
    steps: int | None,
    every: int,
    data: Path | None,
    pairs: tuple[str, ...],
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write one fixed-point run to DIR: its learner, a bench, its data as codes, and its settings.

    STUDY is a study file, or builtin, exp001 or exp002. Without it the run is Experiment 002 in the
    wide formats, with the throttle. The C++ is on ap_fixed. Verilog needs a learner that is all
    in fixed point.
    """
    from fixloop.firmware.export import check_exportable, export
    from fixloop.firmware.origin import Origin, choice_remark, choose_cell
    from fixloop.studies.loading import load_study

    study = load_study(source, changes(pairs), data)
    plan = choose_cell(study, run).plan()
    check_exportable(plan.name, plan.loop, min(steps or plan.steps, plan.steps), every)
    job = Origin.of_plan(plan, steps).job
    files = export(job, out, language=language, every=every, overwrite=overwrite)
    print_remark(choice_remark(study, run, job.name))
    if as_json:
        print_json({"run": job.name, "steps": job.steps, "folder": str(out), "files": files})
        return
    advice, commands = _ADVICE[language]
    click.echo(
        f"Exported {job.steps:,} steps of {job.name}: {', '.join(files)}.\n{advice}\n"
        f"  cd {shlex.quote(str(out))} && {commands} && fixloop verify ."
    )
