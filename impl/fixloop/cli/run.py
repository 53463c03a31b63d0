"""`fixloop run`: run a study, and say what it shows."""

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixloop.cli.console import (
    exit_unless,
    print_json,
    print_remark,
    print_report_path,
    print_table,
    progress,
)
from fixloop.cli.options import (
    changes,
    json_option,
    out_option,
    overwrite_option,
    study_options,
    workers_option,
)

if TYPE_CHECKING:
    from fixloop.results.study import Results
    from fixloop.studies.results import Finding
    from fixloop.studies.trials import Engine


@click.command("run")
@click.argument("study", required=False)
@out_option("results/STUDY")
@click.option("--run", metavar="NAME", help="Only this run, with full logs; * matches any text.")
@study_options
@workers_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option(
    "--engine",
    type=click.Choice(["compiled", "oracle", "oracle-real"]),
    default="compiled",
    show_default=True,
    help="The oracle is slow: bit-exact at any word length, or real-valued.",
)
@click.option("--list", "list_only", is_flag=True, help="Check the study and name its runs.")
@overwrite_option
@json_option
def command(
    study: str | None,
    pairs: tuple[str, ...],
    out: Path | None,
    data: Path | None,
    engine: str,
    list_only: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a study, and write summary.csv, report.html and the runs' logs.

    STUDY is a TOML file, or builtin (the default), exp001 or exp002. Give the same command again
    to resume after a stop. Exit status is 1 if a run could not be made; a bad verdict is a result.
    """
    from fixloop.studies.loading import load_study
    from fixloop.sweeps.sweep import sweep

    loaded = load_study(study, changes(pairs), data)
    if list_only:
        _list(loaded.select(options["run"] or "*").names, as_json)
        return
    out = out or Path("results", Path(loaded.source).stem)
    options |= {"out": out, "engine": _engine(engine), "on_resume": _tell_resumed}
    try:
        with progress("Running") as report:
            results = sweep(loaded, progress=report, **options)
    except KeyboardInterrupt as stop:
        stop.add_note(_how_to_go_on(out, options))
        raise
    if as_json:
        _show_json(results, out)
    else:
        _show(results, out)
    exit_unless(all(row["verdict"] for row in results.rows))


def _tell_resumed(done: int, total: int) -> None:
    print_remark(f"Resuming: {done:,} of {total:,} runs were already done.")


def _how_to_go_on(out: Path, options: dict[str, Any]) -> str:
    kept = f"Finished runs are kept in {click.format_filename(out)}"
    if options["run"]:
        return f"{kept}; --run always does its runs afresh."
    return f"{kept}; the same command{' without --overwrite' * options['overwrite']} resumes."


def _list(names: list[str], as_json: bool) -> None:
    if as_json:
        print_json(names)
    else:
        click.echo("\n".join(names))


def _engine(name: str) -> "Engine":
    if name == "compiled":
        from fixloop.engine.learner import Learner

        return Learner
    from fixloop.diffing.oracle_engine import OracleLearner, RealLearner

    return OracleLearner if name == "oracle" else RealLearner


def _show_json(results: "Results", out: Path) -> None:
    found = [asdict(finding) for finding in results.findings]
    print_json({"study": results.title, "out": str(out), "findings": found, "runs": results.rows})


def _show(results: "Results", out: Path) -> None:
    from fixloop.reports.pages import REPORT
    from fixloop.studies.results import ANSWER

    if not results.runs:
        click.echo("\nOnly summaries were kept; --run NAME repeats one run with its full log.")
    # The answer goes last, where it stays on the screen.
    for finding in sorted(results.findings, key=lambda it: it.question == ANSWER):
        _show_finding(finding)
    click.echo()
    print_report_path(out / REPORT)
    click.echo(f"Summary: {click.format_filename(out / 'summary.csv')}")


def _show_finding(finding: "Finding") -> None:
    click.secho(f"\n{finding.question}", bold=True)
    wrapper = textwrap.TextWrapper(100, break_on_hyphens=False, break_long_words=False)
    for line in finding.answer.split("\n"):
        click.echo(wrapper.fill(line))
        wrapper.initial_indent, wrapper.subsequent_indent = "- ", "  "
    if finding.rows:
        print_table("", finding.header, finding.rows)
