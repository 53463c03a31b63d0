"""What every subcommand shares: results on standard output, progress on standard error."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from fixloop.progress import Progress

_REFRESH_SECONDS = 0.1


def print_json(result: Any) -> None:
    from fixloop.storage.files import to_json

    click.echo(to_json(result, indent=True), nl=False)


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], width: int = 200
) -> None:
    """Cells are folded to fit the terminal, and `width` columns."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, overflow="fold") for name in header)
    table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, width) if console.is_terminal else width
    console.print(table)


def print_report_path(page: Path, *, err: bool = False) -> None:
    click.echo(f"Report: {click.format_filename(page)}", err=err)


def print_remark(remark: str | None) -> None:
    """What is no result goes to standard error, so that it can stand beside --json."""
    if remark:
        click.echo(remark, err=True)


def exit_unless(passed: bool) -> None:
    """A failed check ends the command with status 1."""
    if not passed:
        click.get_current_context().exit(1)


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """Show a bar, and yield the `report(done, total)` that moves it."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    columns = (*Bar.get_default_columns(), MofNCompleteColumn())
    # It would refresh itself from a thread, and that rules out forking workers.
    bar = Bar(*columns, console=Console(stderr=True), redirect_stdout=False, auto_refresh=False)
    task, due = bar.add_task(label, total=None), 0.0

    def report(done: int, total: int) -> None:
        nonlocal due
        bar.start()  # not before, so that bad input gets its one line and no empty bar
        bar.update(task, completed=done, total=total)
        if done == total or time.monotonic() >= due:
            due = time.monotonic() + _REFRESH_SECONDS
            bar.refresh()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
