"""`fixloop run`: run a study, and say what it shows."""

import textwrap
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixloop.cli.console import json_option, print_json, print_table, progress
from fixloop.errors import InputError

if TYPE_CHECKING:
    from fixloop.ablation.results import Results
    from fixloop.ablation.runner import Engine

_PATH = click.Path(path_type=Path)


@click.command("run")
@click.argument("study", required=False)
@click.option("--out", type=_PATH, help="Folder to write.  [default: results/STUDY]")
@click.option("--run", metavar="NAME", help="Only this run, with full logs; * matches any text.")
@click.option("--data", type=_PATH, metavar="FILE", help="Replaces the study's data.file.")
@click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Replaces a setting.")
@click.option("--workers", type=int, help="Runs at once.  [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option(
    "--engine",
    type=click.Choice(["compiled", "oracle", "oracle-real"]),
    default="compiled",
    show_default=True,
    help="The oracle is slow: bit-exact at any word length, or real-valued.",
)
@click.option("--list", "list_only", is_flag=True, help="Check the study and name its runs.")
@click.option("--overwrite", is_flag=True, help="Replace other results in the folder.")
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
    from fixloop.ablation.study import load_study
    from fixloop.ablation.sweep import sweep

    loaded = load_study(study, dict(map(setting, pairs)), data)
    if list_only:
        names = loaded.select(options["run"] or "*").names
        return print_json(names) if as_json else click.echo("\n".join(names))
    out = out or Path("results", Path(loaded.source).stem)
    with progress("Running") as report:
        results = sweep(loaded, out=out, engine=_engine(engine), progress=report, **options)
    (_show_json if as_json else _show)(results, out)
    if not all(row["verdict"] for row in results.rows):
        raise SystemExit(1)
    return None


def setting(pair: str) -> tuple[str, Any]:
    """The value is TOML, or else plain text."""
    key, equals, text = (part.strip() for part in pair.partition("="))
    if not (key and equals):
        raise InputError(f"--set takes KEY=VALUE, such as drift.gain=2, not {pair!r}")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text


def _engine(name: str) -> "Engine":
    if name == "compiled":
        from fixloop.engine.learner import Learner

        return Learner
    from fixloop.diffing.learner import OracleLearner, RealLearner

    return OracleLearner if name == "oracle" else RealLearner


def _show_json(results: "Results", out: Path) -> None:
    found = [asdict(finding) for finding in results.findings]
    print_json({"study": results.title, "out": str(out), "findings": found, "runs": results.rows})


def _show(results: "Results", out: Path) -> None:
    for finding in results.findings:
        click.secho(f"\n{finding.question}", bold=True)
        click.echo(
            textwrap.fill(finding.answer, 100, break_on_hyphens=False, break_long_words=False)
        )
        if finding.rows:
            print_table("", finding.header, finding.rows)
    if not results.runs:
        click.echo("\nOnly summaries were kept; --run NAME repeats one run with its full log.")
    click.echo(f"\nReport: {out / 'report.html'}\nSummary: {out / 'summary.csv'}")
